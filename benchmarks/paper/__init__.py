"""Support for the three commands that repeat the paper's experiments."""
