"""Results as Markdown tables, each with its target."""

from math import inf
from statistics import geometric_mean


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    return "\n".join(
        "| " + " | ".join(f"{c!s:{w}}" for c, w in zip(line, widths, strict=True)) + " |"
        for line in lines
    )


def duration(seconds):
    if seconds is None:
        return "missed"
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"


def excess(share):
    """A loss above the optimum, as a share of it. The optimum itself is known to about 1e-10."""
    return "< 1e-09" if share < 1e-9 else f"{share:.1e}"


def verdict(target, met):
    return f"\n\nTarget: {target}. {'Met' if met else 'Not met'}."


def single(results):
    table, ratios = against_the_fastest(results)
    if not ratios:
        return table
    mean = geometric_mean(ratios) if all(ratios) else 0
    target = f"2× in geometric mean (it is {mean:.1f}×), and slower on none"
    return table + verdict(target, mean >= 2 and min(ratios) >= 1)


def twice(results, reference=None):
    table, ratios = against_the_fastest(results, reference)
    return table + verdict("2× on each", min(ratios) >= 2) if ratios else table


def untargeted(results):
    return against_the_fastest(results)[0]


def bounds(results):
    solved = [r["warm"]["jaxgd"] for r in results.values() if r["warm"]["SciPy"]]
    count = f"it solves {sum(map(bool, solved))} of {len(solved)}"
    return twice(results) + verdict(f"solve all that SciPy does ({count})", all(solved))


def lasso(results):
    return twice(results, reference="scikit-learn")


def minibatches(results):
    return twice(results, reference="scan by hand")


def against_the_fastest(results, reference=None):
    """A table, and its ratios: 0 where only jaxgd missed, and none where every peer did.

    Entrants whose names begin with `reference` are no peers; their best time gets a column.
    """
    shown = [name for name in next(iter(results.values()))["warm"] if name.startswith("jaxgd")]
    shown += [reference] if reference else []
    rows, ratios = [], []
    for problem, result in results.items():
        times = {name: t for name, t in result["warm"].items() if t}
        peers = [name for name in times if not name.startswith(tuple(shown))]
        if reference:
            variants = [t for name, t in times.items() if name.startswith(reference)]
            times[reference] = min(variants, default=None)
        against = ["none", "", ""]
        if best := min(peers, key=times.get, default=None):
            ratios.append(times[best] / times.get("jaxgd", inf))
            against = [best, duration(times[best]), f"{ratios[-1]:.1f}×" if ratios[-1] else ""]
        rows.append([problem, result["size"], *(duration(times.get(n)) for n in shown), *against])
    return markdown(["problem", "n", *shown, "fastest peer", "its time", "ratio"], rows), ratios


def side_by_side(results, peer, target):
    names = list(next(iter(results.values())))
    ours = [name for name in names if name != peer]
    rows = [
        [problem, duration(t[peer]), *(f"{duration(t[n])} ({t[peer] / t[n]:.1f}×)" for n in ours)]
        for problem, t in results.items()
    ]
    met = all(t[peer] / t[name] >= target for t in results.values() for name in ours)
    return markdown(["problem", peer, *ours], rows) + verdict(f"{target}× {peer}", met)


def first(results):
    return side_by_side(results, "optax", 2)


def plain(results):
    return side_by_side(results, "NumPy", 50)


def calls(results):
    table = markdown(["call", "time"], [[name, duration(t)] for name, t in results.items()])
    return table + verdict("under 15 ms", max(results.values()) < 0.015)


def memory(results):
    rows = [[name, f"{r['jaxgd']:.0f}", f"{r['optax']:.0f}"] for name, r in results.items()]
    return markdown(["temporary memory, in vectors like x", "jaxgd", "optax"], rows)
