"""The table layouts of individual trackers."""
