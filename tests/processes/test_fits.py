"""Two processes on this machine, each with rows of its own."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.processes import worker


def run(job, folder):
    """The exit status and the error output of each process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    options = {"env": os.environ | settings, "cwd": Path(__file__).parents[2]}
    processes = []
    try:
        for number in "01":
            command = [sys.executable, "-m", worker.__name__, job, address, number, folder]
            with open(folder / f"{number}.log", "w") as log:
                processes.append(subprocess.Popen(command, stderr=log, **options))
        statuses = [process.wait(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return statuses, [(folder / f"{number}.log").read_text() for number in "01"]


def scores(model):
    frame = worker.table()[0][model.feature_names_in_]
    return getattr(model, "decision_function", model.predict)(frame)


def test_all_get_the_model_of_one_device_and_hear_of_each_others_errors(tmp_path):
    statuses, logs = run("fit", tmp_path)
    assert statuses == [0, 0], logs
    errors, models, unseeded = zip(
        *(pickle.loads((tmp_path / number).read_bytes()) for number in "01"), strict=True
    )
    for first, second, alone in zip(*models, worker.models(slice(None), None), strict=True):
        np.testing.assert_array_equal(scores(first), scores(second))
        assert_allclose(scores(first), scores(alone), atol=1e-8)
    np.testing.assert_array_equal(*map(scores, unseeded))
    assert list(models[0][0].classes_) == ["high", "low", "middle"]

    assert errors[0][0].startswith("Process 1 failed. ValueError: y contains NaN")
    for messages in errors:
        causes = "y contains NaN", "same alpha", "same columns", "cannot share equally"
        assert all(cause in message for cause, message in zip(causes, messages, strict=True))


def test_a_process_that_dies_ends_the_other_with_an_error(tmp_path):
    statuses, logs = run("die", tmp_path)
    assert statuses[1] == 9, logs
    assert statuses[0] != 0
    assert "Error" in logs[0]
