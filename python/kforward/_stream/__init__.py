"""The estimators that take a raw table: an encoder in front of the core's ensemble."""
