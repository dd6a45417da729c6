"""Boosting's results as Markdown tables, each with its target."""

from statistics import geometric_mean

from benchmarks.tables import duration, markdown, verdict

SAME_LOSS = 0.005  # a test loss so far above another counts as equal
WORST_DEFAULT = 1.05
AS_FAST = 1.1  # a lambda's time over the built-in's
FIRST_CALL = 3.0  # seconds
FEW_VALUES = 8  # of four bytes, for each row

_BUILT_IN = "jaxgd, built-in"
_LOSSES = {"squared_error": "squared", "log_loss": "log", "poisson": "Poisson deviance"}
_SIZE = ["rows × columns", "rounds × depth"]
_DEFAULTS = """\
Test loss, and in brackets the time of one fit; that of jaxgd includes compiling.
The ratio is jaxgd's loss over the best peer's."""
_FITS = f"""\
Whole warm fits at the same rounds, depth and rate; made-up tables are float32 unless stated.
Unless "exact", jaxgd chooses a large table's splits on sampled rows. The last figure is its test
loss above the fastest peer's, which a target allows to be {SAME_LOSS:.1%}."""


def defaults(results):
    rows, ratios = [], []
    for name, result in results.items():
        figures = result["figures"]
        best = min(each["loss"] for each in _peers(figures).values())
        ratios.append(figures["jaxgd"]["loss"] / best)
        cells = [f"{each['loss']:.4g} ({duration(each['seconds'])})" for each in figures.values()]
        rows.append([name, _shape(result), _LOSSES[result["loss"]], *cells, f"{ratios[-1]:.3f}"])
    table = markdown(["table", _SIZE[0], "loss", *figures, "ratio"], rows)
    mean, worst = geometric_mean(ratios), max(ratios)
    target = f"at most 1 in geometric mean (it is {mean:.3f}), and {WORST_DEFAULT} on each"
    return f"{_DEFAULTS}\n\n{table}" + verdict(target, mean <= 1 and worst <= WORST_DEFAULT)


def fits(results):
    return f"{_FITS}\n\n{_races(results, _fit, ['test loss', 'its test loss', 'above'])}"


def custom(results):
    times = {
        name: [result["figures"][entrant]["seconds"] for entrant in ("jaxgd", _BUILT_IN)]
        for name, result in results.items()
        if _BUILT_IN in result["figures"]
    }
    if not times:
        return fits(results)
    rows = [[name, duration(a), duration(b), f"{a / b - 1:+.0%}"] for name, (a, b) in times.items()]
    table = markdown(["work", "lambda", "built-in", "more time"], rows)
    met = all(own <= AS_FAST * built_in for own, built_in in times.values())
    return f"{fits(results)}\n\n{table}" + verdict(f"within {AS_FAST - 1:.0%} of the built-in", met)


def prediction(results):
    return _races(results, lambda ours, theirs: ([], True), [])


def _fit(ours, theirs):
    if theirs["loss"] is None:
        return [f"{ours['loss']:.5g}", "", ""], True
    return _losses(ours["loss"], theirs["loss"])


def _losses(ours, theirs):
    """Three cells, and whether the first loss is as good as the second."""
    above = ours / theirs - 1
    return [f"{ours:.5g}", f"{theirs:.5g}", f"{above:+.2%}"], above <= SAME_LOSS


def _races(results, quality, quality_header):
    """`quality(ours, theirs)` gives more cells, and whether jaxgd's result is good enough."""
    rows, met = [], []
    for name, result in results.items():
        ours, peers = result["figures"]["jaxgd"], _peers(result["figures"])
        row = [name, *_size(result), duration(ours["seconds"])]
        if not peers:
            rows.append([*row, "none", *[""] * (3 + len(quality_header))])
            continue
        peer, theirs = min(peers.items(), key=lambda item: item[1]["seconds"])
        ratio, (cells, is_good) = theirs["seconds"] / ours["seconds"], quality(ours, theirs)
        target = ""
        if limit := result.get("limit"):
            met.append(ours["seconds"] < limit)
            target = f"under {duration(limit)}, {_word(met[-1])}"
        elif result["target"]:
            met.append(ratio >= result["target"] and is_good)
            target = f"{result['target']}×, {_word(met[-1])}" + ("" if is_good else " (loss)")
        rows.append([*row, peer, duration(theirs["seconds"]), f"{ratio:.2f}×", *cells, target])
    header = ["work", *_SIZE, "jaxgd", "fastest peer", "its time", "ratio", *quality_header]
    if not met:
        return markdown(header, [row[:-1] for row in rows])
    target = f"that of each row ({sum(met)} of {len(met)} reach it)"
    return markdown([*header, "target"], rows) + verdict(target, all(met))


def overheads(results):
    added = {name: result["first"] - result["warm"] for name, result in results.items()}
    rows = [
        [name, *_size(r), duration(r["first"]), duration(r["warm"]), f"{added[name]:.2f} s"]
        for name, r in results.items()
    ]
    table = markdown(["in a fresh process", *_SIZE, "first fit", "warm fit", "added"], rows)
    table += verdict(f"at most {duration(FIRST_CALL)} added", max(added.values()) <= FIRST_CALL)
    return f"{table}\n\n{_memory(results)}"


def _memory(results):
    if any(result["peak"] is None for result in results.values()):
        return "Memory was not measured: that needs Linux and glibc."
    rows, values = [], []
    for name, result in results.items():
        count, columns = result["shape"]
        sizes = 4 * count * columns, count * columns, result["peak"]
        values.append((result["peak"] - count * columns) / count / 4)
        rows.append([name, *(f"{size / 1e6:.3g} MB" for size in sizes), f"{values[-1]:.1f}"])
    header = ["host memory of a warm fit", "input", "binned table", "peak beyond the input"]
    table = markdown([*header, "float32 values a row beyond both"], rows)
    target = f"the binned table and a few values a row, taken as {FEW_VALUES}"
    return table + verdict(target, max(values) <= FEW_VALUES)


def sampling(results):
    losses = {name: _losses(result["auto"], result["exact"]) for name, result in results.items()}
    rows = [[name, *_size(results[name]), *cells] for name, (cells, _) in losses.items()]
    table = markdown(["test loss", *_SIZE, "sampled", "exact", "above"], rows)
    met = all(is_good for _, is_good in losses.values())
    return table + verdict(f"at most {SAME_LOSS:.1%} above exact splits", met)


def _peers(figures):
    return {name: each for name, each in figures.items() if not name.startswith("jaxgd")}


def _shape(result):
    return "{:,} × {}".format(*result["shape"])


def _size(result):
    return _shape(result), "{rounds} × {depth}".format(**result["plan"])


def _word(met):
    return "met" if met else "not met"
