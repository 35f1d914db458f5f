"""Least squares on moving windows: for a whole table at once, and live."""
