"""Batch against stochastic descent. Run `python -m benchmarks.linear --help` in a checkout."""
