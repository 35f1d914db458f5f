"""What a model has learned, as plain values and arrays: in files, and across versions."""
