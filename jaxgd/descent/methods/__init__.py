"""Ways to choose the next point, a file each. `../method.py` says what the loop asks of them."""
