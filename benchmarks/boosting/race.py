"""Whole fits and predictions, timed in turns."""

from functools import partial
from typing import Any, NamedTuple

from benchmarks import timing
from benchmarks.boosting.entrants import OURS, PEERS, Plan, present

STUMPS, TREES = Plan(500, 1), Plan(100, 6)
FEW_ROUNDS = 3  # which compile all that more would
ENOUGH_OF_OURS, ENOUGH_OF_A_PEER = 7.0, 3.0  # seconds, after which nothing is timed again

_fitted = {}  # the last model of each (source, plan, entrant), for predictions


class Case(NamedTuple):
    source: Any  # whose `load` gives a task
    plan: Plan
    target: float | None = None  # the least ratio to the fastest peer
    ours: dict = OURS
    peers: dict = PEERS

    def entrants(self):
        return present(self.ours | self.peers)

    def described(self, task):
        return {"shape": task.X.shape, "plan": self.plan._asdict(), "target": self.target}


def in_turns(runs, pace):
    """The median seconds of each. Those of jaxgd lie on both sides of a slow peer's one run."""
    enough = {n: ENOUGH_OF_OURS if n.startswith("jaxgd") else ENOUGH_OF_A_PEER for n in runs}
    return timing.warm(runs, pace.seconds, enough)


def model(case, name, task):
    """That of an earlier row if there is one. `task` is prepared for this entrant."""
    entrant = case.entrants()[name]
    key = case.source, case.plan, entrant
    if key not in _fitted:
        _fitted[key] = task.fit(entrant.build(task.loss, case.plan))
    return _fitted[key]


def run(case, pace):
    task, entrants = case.source.load(), case.entrants()
    tasks = {name: entrant.prepared(task) for name, entrant in entrants.items()}
    for name, entrant in case.ours.items():
        tasks[name].fit(entrant.build(task.loss, case.plan._replace(rounds=FEW_ROUNDS)))
    models = {name: entrant.build(task.loss, case.plan) for name, entrant in entrants.items()}
    seconds = in_turns({name: partial(tasks[name].fit, models[name]) for name in entrants}, pace)
    _fitted.update({(case.source, case.plan, entrants[name]): models[name] for name in entrants})
    figures = {n: {"seconds": seconds[n], "loss": tasks[n].test_loss(models[n])} for n in entrants}
    return case.described(task) | {"figures": figures}
