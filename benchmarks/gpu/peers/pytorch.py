"""PyTorch's optimisers. Each returns the parameters on the host, and so waits for the device."""

from contextlib import suppress
from functools import partial
from math import inf

import torch
from torch.nn import functional

from benchmarks import mgh
from benchmarks.gpu import arrays

DEVICE = "cuda" if arrays.platform() == "gpu" else "cpu"
torch.set_float32_matmul_precision("highest")


class _Over(Exception):
    """LBFGS has no callback by which to stop."""


def _linear(loss, x, X, y):
    return MEAN_LOSSES[loss](X @ x[:-1] + x[-1], y)


MEAN_LOSSES = {
    "squared_error": lambda scores, y: functional.mse_loss(scores, y) / 2,
    "log_loss": functional.binary_cross_entropy_with_logits,
}
LOSSES = {name: partial(_linear, name) for name in MEAN_LOSSES}
LOSSES["rosenbrock"] = lambda x: sum(part @ part for part in mgh.rosenbrock(x))
shared = partial(arrays.shared, torch)


def lbfgs(search, steps, loss, target, x0, *data):
    """With the memory of the other entrants. Its default of 100 makes a step far slower."""
    x0, *data = (torch.as_tensor(array, device=DEVICE) for array in (x0, *data))
    x = x0.clone().requires_grad_()
    untested = {"tolerance_grad": 0, "tolerance_change": 0, "max_eval": 4 * steps}
    optimizer = torch.optim.LBFGS(
        [x], max_iter=steps, history_size=10, line_search_fn=search, **untested
    )

    def closure():
        optimizer.zero_grad()
        value = LOSSES[loss](x, *data)
        value.backward()
        number = value.item()  # which LBFGS would wait for anyway
        if number <= target or not (search or number < inf):
            raise _Over
        return value.detach()

    with suppress(_Over):
        optimizer.step(closure)
    return x.detach().cpu().numpy()


def descend(loss, rate, columns, batches):
    coef, intercept = (torch.zeros(n, device=DEVICE, requires_grad=True) for n in (columns, 1))
    optimizer = torch.optim.SGD([coef, intercept], rate, fused=True)
    for X, y in batches:
        optimizer.zero_grad()
        MEAN_LOSSES[loss](torch.addmv(intercept, X, coef), y).backward()
        optimizer.step()
    return torch.cat([coef, intercept]).detach().cpu().numpy()
