"""Methods for the descent loop that are particular to linear models."""
