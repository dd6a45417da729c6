"""The stages of growing a tree on binned columns. Arrays here have the rows on their last axis."""
