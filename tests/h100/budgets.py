"""What one step of each program may cost an H100. `python -m tests.h100` shows what it does."""

from typing import NamedTuple

STEPS_PER_CHECK = 8
WORTH_A_BRANCH = 10**8  # numbers; a pass over fewer takes less time than a wait for the host
SHARE_OF_OPTAX = 0.5  # of the kernels in a step of L-BFGS
GROWTH = 1.1  # XLA fuses a little differently at each size


class Budget(NamedTuple):
    kernels: int
    waits: int = 0  # for the host, with the loop's own check; a cheap step has none to itself


STEPS = {
    "lbfgs": Budget(30),
    "lbfgs-bounds": Budget(32),
    "lbfgs-classes": Budget(36),
    "lbfgs-large": Budget(32, waits=1),
    "bfgs": Budget(20),
    "gd": Budget(20),
    "gd-rate": Budget(18),
    "adam": Budget(18),
    "proximal": Budget(22),
    "pattern": Budget(26),
    "newton": Budget(240, waits=2),  # with one group of conjugate gradients
    "newton-large": Budget(100, waits=3),
    "least-squares": Budget(150),
    "least-squares-large": Budget(60, waits=3),
    "stochastic": Budget(14),
    "stochastic-long-batches": Budget(16),
    "linear-auto": Budget(55, waits=1),
    "linear-auto-large": Budget(95, waits=4),
    "linear-auto-classes": Budget(150, waits=4),
    "linear-batch": Budget(45),
    "linear-batch-classes": Budget(70),
    "linear-batch-large": Budget(70, waits=1),
    "linear-sgd": Budget(15),
    "linear-sgd-classes": Budget(28),
    "stumps": Budget(60),
    "stumps-exact": Budget(80),
    "stumps-large": Budget(60),
    "trees": Budget(320, waits=2),
    "trees-large": Budget(320, waits=2),
    "trees-exact": Budget(300, waits=2),
}

# Temporary memory, as a multiple of the data's, is below 1 but for these. A Jacobian is as large
# as the data, and the residuals' function gives all its rows at once; XLA pads a copy for JᵀJ.
MEMORY = {"least-squares-large": 2.1}

LEVEL = 38  # kernels, for any number of columns; XLA does a few long reductions in two stages
PREDICTION = Budget(20, waits=2)  # of the whole program, apart from binning
BINNING = 10  # kernels for each block of cells
