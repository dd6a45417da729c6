"""The linear models' races as Markdown tables, each with its target."""

from itertools import product

from benchmarks.tables import duration, excess, markdown, verdict

LITTLE_ELSE = 0.25  # of the input, beyond one copy
_KEY = """\
{shapes}, float32 unless stated. Excess is the loss above the optimum, as a share of it.
"Gram" takes the same steps through a Gram matrix, without reading the rows again.
A first call is shown where it compiled; later rows of the same work reuse what they can."""


def fits(results):
    rows, met = [], []
    for work, result in results.items():
        for features, race in result["features"].items():
            for (name, ours), rivals in product(race["jaxgd"].items(), race["rivals"]):
                peer, theirs = min(rivals["peers"].items(), key=lambda item: item[1]["warm"])
                ratio = 0 if ours["missed"] else theirs["warm"] / ours["warm"]
                if target := rivals["target"]:
                    met.append(ratio >= target)
                rows.append(
                    [
                        *(work, features, name, duration(ours["first"]) if ours["first"] else ""),
                        *_time_and_excess(ours, result["steps"]),
                        peer,
                        *_time_and_excess(theirs, result["steps"]),
                        f"{ratio:.2f}×" if ratio else "missed",
                        f"{target}×, {'met' if met[-1] else 'not met'}" if target else "",
                    ]
                )
    header = ["work", "features", "jaxgd", "first call", "warm", "excess"]
    header += ["fastest peer", "its time", "its excess", "ratio", "target"]
    shapes = " and ".join({"{:,} × {}".format(*r["shape"]): None for r in results.values()})
    table = f"{_KEY.format(shapes=shapes)}\n\n{markdown(header, rows)}"
    return table + verdict(f"that of each row ({sum(met)} of {len(met)} reach it)", all(met))


def _time_and_excess(figures, steps):
    each = f" ({duration(figures['warm'] / steps)} a step)" if steps else ""
    return duration(figures["warm"]) + each, excess(figures["excess"])


def first(results):
    rows = [[name, duration(seconds)] for name, seconds in results.items()]
    table = markdown(["in a fresh process", "first call"], rows)
    return table + verdict("under 2 s", max(results.values()) < 2)


def memory(results):
    if any(peaks["warm"] is None for peaks in results.values()):
        return "Not measured: it needs Linux and glibc."
    rows = [[name, f"{r['first']:.2f}×", f"{r['warm']:.2f}×"] for name, r in results.items()]
    header = ["peak host memory beyond the input, in inputs", "first fit, compiling", "warm fit"]
    met = all(peaks["warm"] <= 1 + LITTLE_ELSE for peaks in results.values())
    target = f"one copy and little else, taken as {1 + LITTLE_ELSE}× in a warm fit"
    return markdown(header, rows) + verdict(target, met)
