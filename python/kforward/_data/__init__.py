"""The caller's arrays, frames and labels, checked and in the form that the core reads."""
