"""`python -m benchmarks --gpu`: large jobs in float32, beside libraries that run on a GPU."""
