"""The weak learners, and what the loop asks of them."""
