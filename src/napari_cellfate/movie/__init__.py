"""The validated movie: detections, lineage, calibration, images and states."""
