"""Losses of one row, for any model. Each is a plain function that JAX differentiates."""

from jaxgd.losses.catalog import (
    Loss,
    absolute_error,
    gamma,
    hinge,
    huber,
    log_loss,
    poisson,
    quantile,
    squared_error,
    tweedie,
)

__all__ = [
    "Loss",
    "absolute_error",
    "gamma",
    "hinge",
    "huber",
    "log_loss",
    "poisson",
    "quantile",
    "squared_error",
    "tweedie",
]
