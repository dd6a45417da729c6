"""What an estimator tells its user when a fit has not reached the optimum."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from jaxgd.descent.result import Status

_FAULTS = {
    Status.DIVERGED: (
        "The fit diverged: its steps are too long for this data. Lower learning_rate (or the "
        "optimizer's rate), set standardize=True, or give no rate and let the solver find one."
    ),
    Status.UNBOUNDED: "The loss falls without end. Check its sign and the order of its arguments.",
    Status.START_NOT_FINITE: (
        "The loss is not finite where the fit starts. Check that it is defined for these targets "
        "and for any raw score, and that float32 data does not overflow."
    ),
    Status.LOSS_NOT_FINITE: "The loss is not finite for some scores. It must take any raw score.",
    Status.GRADIENT_NOT_FINITE: (
        "The loss's gradient is not finite. The usual cause is sqrt or a power at zero, or NaN in "
        "the unused branch of jnp.where."
    ),
}
_DOUBTS = {
    Status.OUT_OF_STEPS: (
        "The fit ran out of steps before it reached the optimum. Raise max_iter or tol, or use "
        "solver='auto' with no learning_rate."
    ),
    Status.STALLED: (
        "The fit made no more progress, but could not be shown optimal. Try float64 data, "
        "solver='auto' with no learning_rate, or a smoother loss."
    ),
}


def is_usable(status: int) -> bool:
    return status in _DOUBTS


def error(status: int) -> ValueError:
    return ValueError(_FAULTS.get(Status(status), _FAULTS[Status.START_NOT_FINITE]))


def warn(status: int) -> None:
    if status in _DOUBTS:
        warnings.warn(_DOUBTS[Status(status)], ConvergenceWarning, stacklevel=3)
