"""The GPU benchmarks lose no result to a failure, and compare like with like."""

import importlib

import pytest

from benchmarks.gpu import command, records, report, worker

UNRELIABLE = """
import os, time

def work(pipe, names, quick):
    for name in names:
        pipe.send(("record", name, {"work": name}))
        if name == "crash":
            os._exit(3)
        time.sleep(60 * (name == "hang"))
        pipe.send(("end", name, None))
"""


def test_a_crash_costs_one_job_and_the_deadline_the_rest(tmp_path, monkeypatch):
    (tmp_path / "unreliable.py").write_text(UNRELIABLE)  # a new process must be able to import it
    monkeypatch.syspath_prepend(tmp_path)
    work = importlib.import_module("unreliable").work
    messages = worker.supervised(["crash", "fine", "hang", "late"], True, 5, work)
    assert [(name, each.get("error")) for kind, name, each in messages if kind == "record"] == [
        ("crash", None),
        ("crash", "its process died, with status 3"),
        ("fine", None),
        ("hang", None),
        ("hang", "cut off by the deadline"),
    ]


def test_absent_and_failed_peers_are_named():
    def absent():
        raise ModuleNotFoundError(name="torch")

    entrants = {"PyTorch": absent, "CuPy": lambda: lambda: 1 / 0, "jaxgd": lambda: lambda: 1.0}
    said = report.summary({"job": list(records.contest("work", entrants, float, 1))}, ["late"])
    assert "not installed: torch." in said
    assert "job, CuPy: ZeroDivisionError" in said
    assert "deadline: late." in said
    assert "none as good" in said


@pytest.mark.parametrize(
    ("seconds", "loss", "said"),
    [(1, 1.004, "| 3×, met"), (2, 1, "| 1.5×, not met"), (1, 1.006, "| 3×, not met (loss)")],
)
def test_the_ratio_is_against_the_fastest_gpu_peer_of_equal_quality(seconds, loss, said):
    figures = {"jaxgd": (seconds, loss), "fast": (3, 1), "slow": (9, 1), "rough": (1, 2)}
    figures["NumPy"] = 2.5, 1
    job = [
        {"work": "work", "raced": True, "entrant": name, "warm": warm, "score": score}
        for name, (warm, score) in figures.items()
    ]
    assert said in report.summary({"job": job}, [])


def test_jobs_run_in_the_order_asked_for():
    assert command.chosen("graph,trees") == ["copy", "graph-capture", "trees-numpy", "trees-device"]
    with pytest.raises(SystemExit, match="No job has 'tres'"):
        command.chosen("tres")
