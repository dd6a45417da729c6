"""What a run returns, and why it ended."""

import enum
from typing import Any, NamedTuple

import numpy as np
from jax import Array


class Status(enum.IntEnum):
    """Why a run ended. The first two are successes, and so is `COMPLETED`.

    >>> import jaxgd
    >>> result = jaxgd.minimize(lambda x: -x, 0.0)
    >>> jaxgd.Status(int(result.status))
    <Status.UNBOUNDED: 4>
    """

    CONVERGED = 0
    PRECISION_LIMIT = 1
    OUT_OF_STEPS = 2
    DIVERGED = 3
    UNBOUNDED = 4
    START_NOT_FINITE = 5
    LOSS_NOT_FINITE = 6
    GRADIENT_NOT_FINITE = 7
    STALLED = 8
    INVALID_INPUT = 9
    COMPLETED = 10


_MESSAGES = {
    Status.CONVERGED: "Converged.",
    Status.PRECISION_LIMIT: (
        "Converged as far as the floating-point precision allows. If this ran in float32, "
        "jax.enable_x64 gives more digits."
    ),
    Status.OUT_OF_STEPS: (
        "Ran out of steps. Raise maxiter or scale the parameters alike. With a fixed rate, try a "
        "larger rate or method='lbfgs'."
    ),
    Status.DIVERGED: (
        "Diverged: the steps made the loss worse than at x0, so x is the best point seen. "
        "Lower the learning rate, or scale the parameters alike."
    ),
    Status.UNBOUNDED: (
        "The loss looks unbounded: it improves without end. Check its sign, or add a penalty."
    ),
    Status.START_NOT_FINITE: (
        "The loss is not finite at x0. Start inside its domain, and check the data for NaN, "
        "infinities and empty cells."
    ),
    Status.LOSS_NOT_FINITE: (
        "The loss is not finite a step beyond x. Lower the learning rate, if there is one, or "
        "keep the parameters in the loss's domain, for example as exp(x)."
    ),
    Status.GRADIENT_NOT_FINITE: (
        "The gradient is not finite at x or a step beyond it. The usual cause is sqrt, norm or "
        "a power at zero, or NaN in the unused branch of jnp.where. Start elsewhere, or guard "
        "that operation."
    ),
    Status.STALLED: (
        "No progress is possible, yet x could not be shown optimal. The loss may have a kink or "
        "a jump here, its gradient may not match it, or the rate may be too small to change x. "
        "Try float64, a smooth loss or a larger rate."
    ),
    Status.INVALID_INPUT: (
        "Invalid input: x0 must be finite, learning_rate positive, tol, fatol and maxiter not "
        "negative, and no lower bound above its upper one."
    ),
    Status.COMPLETED: (
        "Completed all epochs without diverging. No test of optimality was made: see whether the "
        "loss was still falling."
    ),
}


class History(NamedTuple):
    """The course of a run, from the start (step 0) to the last step.

    A long run is thinned evenly, and `x` sooner than the rest. Under `jit` or `vmap` the arrays
    have a fixed length; rows past the end hold NaN, and -1 as their step.

    >>> import jaxgd
    >>> result = jaxgd.minimize(
    ...     lambda x: x**2, 8.0, method="gd", learning_rate=0.25, maxiter=3, history=True
    ... )
    >>> result.history.x
    array([8., 4., 2., 1.], dtype=float32)
    """

    step: Array  # the step of each row of `fun`, `grad_norm` and `step_size`
    fun: Array
    grad_norm: Array  # Euclidean
    step_size: Array  # the Euclidean length of the step that led here
    x_step: Array | None  # the step of each row of `x`
    x: Any  # like x0, with a leading axis; None if too large to keep


class Result(NamedTuple):
    """The outcome of a run: a pytree, so `jit` can return it and `vmap` gives one per lane.

    `fun`, `jac` and `aux` are the loss, its gradient and its auxiliary output at `x`. `nit` counts
    steps and `nfev` evaluations of the loss. `status` holds a `Status`. A field that the call did
    not ask for, or that its method lacks, is `None`.

    >>> import jaxgd
    >>> result = jaxgd.minimize(lambda x: (x - 3) ** 2, 0.0)
    >>> print(result.x, result.success, result.message)
    3.0 True Converged.
    """

    x: Any
    fun: Array
    jac: Any
    nit: Array
    nfev: Array
    status: Array
    success: Array
    aux: Any
    history: History | None
    state: Any = None  # to resume from, if `keep_state` was set
    # The rest are those of `least_squares`.
    residuals: Array | None = None
    covariance: Array | None = None
    stderr: Any = None

    @property
    def message(self) -> Any:
        """What `status` means and what to try: a string, or an array of them for a batch."""
        return np.array([_MESSAGES[status] for status in Status], object)[np.asarray(self.status)]
