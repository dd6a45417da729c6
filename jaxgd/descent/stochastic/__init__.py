"""Descent on batches of rows."""
