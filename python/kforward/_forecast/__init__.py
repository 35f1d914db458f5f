"""`kforward.Forecaster`: from a long table to the core's series and periods, and back."""
