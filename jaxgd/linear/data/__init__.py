"""Rows of data, wherever they are held, read a block at a time."""
