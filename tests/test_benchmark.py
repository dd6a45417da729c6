"""The batch-versus-SGD command. Nothing here depends on how long anything takes."""

import json

import numpy as np
import pytest

from benchmarks.linear import curves, data, entrants, fits, report
from benchmarks.linear.__main__ import main
from benchmarks.linear.problem import GAP, solved

X, Y = data.synthetic(200, 3, "squared_error")


def spoiled(array, place, value):
    array = array.astype(float)
    array[place] = value
    return array


def test_runs_on_a_file_and_plots(tmp_path, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("benchmarks.timing.forget_compiled", lambda: None)  # other tests' code
    file, plot, output = (tmp_path / name for name in ["$x^$.npz", "plot.png", "out.json"])
    np.savez(file, X=X, y=Y)  # as mathtext, that name would fail to draw
    paths = ["--data", str(file), "--plot", str(plot), "--output", str(output)]
    main([*paths, "--quick", "--batch-sizes", "1"])

    assert "$x^$.npz" in capsys.readouterr().out
    assert plot.read_bytes().startswith(b"\x89PNG")
    runs = json.loads(output.read_text())["rows"]["200"]
    assert {run["method"] for run in runs} == {"batch", "single rows", "any"}
    assert all(run["curve"] for run in runs)
    assert runs[-1]["name"] == "Ridge"
    assert abs(runs[-1]["excess"]) < 1e-9


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": X, "target": Y}, [], "no array named y. It holds X, target"),
        ({"X": spoiled(X, (7, 2), np.nan), "y": Y}, [], r"X\[7, 2\] is NaN"),
        ({"X": X, "y": spoiled(Y, 3, 1e60)}, [], r"y\[3\] .* too large for float32"),
        ({"X": X.astype(object), "y": Y}, [], "Cannot read .* Object arrays"),
        ({"X": X.astype(str), "y": Y}, [], "X must hold real numbers"),
        ({"X": Y, "y": Y}, [], r"shape \(rows, features\)"),
        ({"X": X, "y": Y[1:]}, [], "each of X's 200 rows"),
        ({"X": X, "y": Y}, ["--rows", "1e3"], "has only 200"),
        ({"X": X, "y": Y}, ["--loss", "log_loss"], "two classes"),
        ({"X": X, "y": X[:, 0]}, [], "perfectly"),
        ({"X": X, "y": X[:, 0] > 0}, ["--loss", "log_loss"], "perfectly"),
    ],
)
def test_refuses_bad_arrays(tmp_path, arrays, options, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(SystemExit, match=message):
        main(["--data", str(tmp_path / "data.npz"), *options])


def test_refuses_bad_files(tmp_path):
    file = tmp_path / "data.npz"
    with pytest.raises(SystemExit, match="No such file"):
        main(["--data", str(file)])
    file.write_text("1,2,3")
    with pytest.raises(SystemExit, match=r"not an \.npz file"):
        main(["--data", str(file)])


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_the_numpy_loops_take_the_steps_of_jaxgd(loss):
    problem = solved(*data.synthetic(200, 3, loss, correlated=True), loss)
    ours = np.append(*fits.jaxgd_passes(problem, 20))
    loops = [fits.numpy_batch] + [fits.numpy_gram] * (loss == "squared_error")
    for loop in loops:
        np.testing.assert_allclose(np.append(*loop(problem, 20)), ours, atol=1e-5)
    for size in 1, 32:
        steps = 300 * fits.steps_per_epoch(problem, size)
        assert 0 < problem.excess(fits.numpy_sgd(problem, steps, size)) < GAP


@pytest.mark.parametrize(
    ("coef", "budget", "said"), [(1e9, 1e3, "diverged"), (0, 1e3, "never"), (0, 1e-12, "cut short")]
)
def test_says_why_a_run_does_not_arrive(coef, budget, said, monkeypatch):
    monkeypatch.setattr("benchmarks.timing.forget_compiled", lambda: None)
    stuck = entrants.Entrant("batch", "stuck", lambda *_: (np.full(3, coef), 0), len(X), last=4)
    assert said in report.table([curves.trace(stuck, solved(X, Y, "squared_error"), budget)])
