"""What every layer stands on: the compiled module, errors, parameters, files and resources."""
