"""From marker images to cell states: measurement, calling and corrections."""
