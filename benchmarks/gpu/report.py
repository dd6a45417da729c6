"""Records as Markdown tables, each row with its target."""

from itertools import groupby

from benchmarks.boosting.report import SAME_LOSS
from benchmarks.tables import duration, markdown

OVER_A_PEER, OVER_NUMPY = 2, 50


def job(records):
    """Every entrant of one job."""
    parts = []
    for work, group in groupby(records, lambda record: record.get("work")):
        if work is None:
            parts += [f"The job stopped: {_remark(record)}." for record in group]
            continue
        rows = [[r["entrant"], *_times(r), _score(r), _remark(r)] for r in group]
        parts += [f"{work}:", markdown(["entrant", "first", "warm", "score", "remark"], rows)]
    return "\n\n".join(parts)


def summary(jobs, not_reached):
    records = [record for each in jobs.values() for record in each]
    timed = [record for record in records if "warm" in record]
    parts = []
    if rows := [_ratios(r, timed) for r in timed if r.get("raced") and _is(r, "jaxgd")]:
        header = ["work", "first", "warm", "fastest GPU peer", "its first", "its warm"]
        header += [f"ratio (target {OVER_A_PEER}×)", f"to NumPy (target {OVER_NUMPY}×)"]
        parts += ["## Against the peers", markdown(header, rows)]
    if copy := next((r for r in jobs.get("copy", []) if "warm" in r), None):
        rows = [_share(r, copy) for r in timed if "bytes" in r and (r is copy or _is(r, "jaxgd"))]
        header = ["work", "bytes counted", "time", "GB/s", "share of the copy's", "target"]
        parts += ["## Bandwidth", markdown(header, rows)]
    if absent := sorted({record["absent"] for record in records if "absent" in record}):
        parts.append(f"Skipped, as not installed: {', '.join(absent)}.")
    for name, each in jobs.items():
        faults = (record for record in each if "error" in record)
        parts += [f"Failed: {name}, {r.get('entrant', 'the job')}: {r['error']}." for r in faults]
    if not_reached:
        parts.append(f"Not reached by the deadline: {', '.join(not_reached)}.")
    return "\n\n".join(parts)


def _ratios(ours, timed):
    rivals = [r for r in timed if r["work"] == ours["work"] and not _is(r, "jaxgd")]
    rivals = sorted((r for r in rivals if _is_as_good(r, ours)), key=lambda r: r["warm"])
    peer = next((r for r in rivals if not _is(r, "NumPy")), None)
    host = next((r for r in rivals if _is(r, "NumPy")), None)
    against = [peer["entrant"], *_times(peer)] if peer else ["none as good", "", ""]
    ratios = _ratio(ours, peer, OVER_A_PEER), _ratio(ours, host, OVER_NUMPY)
    return [ours["work"], *_times(ours), *against, *ratios]


def _ratio(ours, theirs, target):
    if theirs is None:
        return ""
    ratio = theirs["warm"] / ours["warm"]
    met = "met" if ratio >= target else "not met"
    said = met if _is_as_good(ours, theirs) else "not met (loss)"
    scaled = f" ({theirs['scaled']})" if "scaled" in theirs else ""
    return f"{float(f'{ratio:.3g}'):g}×{scaled}, {said}"


def _is_as_good(record, other):
    """By the target if there is one, and otherwise by the loss if there is one."""
    if "missed" in record:
        return not record["missed"]
    if "score" in record and "score" in other:
        return record["score"] <= (1 + SAME_LOSS) * other["score"]
    return True


def _share(record, copy):
    speed, target = record["bytes"] / record["warm"], ""
    share = speed / (copy["bytes"] / copy["warm"])
    if least := record.get("least_share"):
        target = f"{least:.0%}, {'met' if share >= least else 'not met'}"
    figures = duration(record["warm"]), f"{speed / 1e9:,.1f}", f"{share:.1%}"
    return [record["work"], record["counted"], *figures, target]


def _is(record, library):
    return record["entrant"].startswith(library)


def _times(record):
    return [duration(record[call]) if call in record else "" for call in ("first", "warm")]


def _score(record):
    return f"{record['score']:.5g}" if "score" in record else ""


def _remark(record):
    if "absent" in record:
        return f"skipped: {record['absent']} is not installed"
    if "error" in record:
        return record["error"].replace("|", "/")
    remarks = [f"steps: {record['steps']}"] if "steps" in record else []
    if record.get("missed"):
        remarks.append("missed" if record["lost"] == 1 else f"missed in {record['lost']:.2%}")
    return ", ".join(remarks) or record.get("scaled", "")
