"""Shows the rows' records as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from bench.interfaces.race import AGAINST, OURS, PEER

HEADINGS = "row", "work", "cgjax", "strongest peer", "its time", "ratio", "other checkout", "ratio", "of matmul", "GB"


def render(records: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [HEADINGS, ["---"] * len(HEADINGS), *(_cells(name, record) for name, record in records.items())]
    lines = ["| " + " | ".join(cells) + " |" for cells in rows]
    lines += ["", "Times and ratios are medians (ranges) of the rounds. A ratio above 1 means that cgjax is faster."]
    facts = (line for name, record in records.items() for line in _facts(name, record))
    return "\n".join([*lines, *dict.fromkeys(facts)])


def ratios(record: Mapping[str, Any], who: str) -> list[float]:
    """Return a contender's time over cgjax's, round by round."""
    seconds = record["seconds"]
    return [theirs / ours for theirs, ours in zip(seconds[who], seconds[OURS], strict=True)]


def spread(values: Sequence[float], unit: str) -> str:
    middle = f"{median(values):.3g}{unit}"
    return f"{middle} ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else middle


def _duration(seconds: Sequence[float]) -> str:
    return spread([1e3 * each for each in seconds], " ms") if median(seconds) < 0.5 else spread(seconds, " s")


def _cells(name: str, record: Mapping[str, Any]) -> list[str]:
    seconds, fraction = record["seconds"], ""
    if min(map(min, seconds.values())) <= 0:  # A difference between two commands.
        return [f"`{name}`", record["work"], "lost in the noise", *[""] * (len(HEADINGS) - 3)]
    cells = [f"`{name}`", record["work"], _duration(seconds[OURS]), record.get("peer", "")]
    for who in (PEER, AGAINST):
        cells += [_duration(seconds[who]), spread(ratios(record, who), "x")] if who in seconds else ["", ""]
    if "flops" in record:
        fraction = f"{record['flops'] / median(seconds[OURS]) / max(record['matmul_rates'].values()):.0%}"
    others = [f"{who} {peak / 1e9:.1f}" for who, peak in record["memory"].items() if who != OURS]
    return [*cells, fraction, "; ".join([f"{record['memory'][OURS] / 1e9:.1f}", *others])]


def _facts(name: str, record: Mapping[str, Any]) -> list[str]:
    lines = [f"- {record['machine']}; {record['libraries']}."]
    lines += [f"- {who} is {commit}." for who, commit in record["commits"].items()]
    if "matmul_rates" in record:
        rates = ", ".join(f"{library} {rate / 1e9:.0f}" for library, rate in record["matmul_rates"].items())
        lines.append(f"- GFLOP/s of a matmul in {record['precision']}: {rates}.")
    if "outputs" in record:
        lines.append(f"- `{name}`: {record['same_outputs']:,} of {record['outputs']:,} outputs are the peer's.")
    lines += [f"- `{name}`, {who}: {notes[-1]}." for who, notes in record["notes"].items() if notes[-1]]
    lines += [f"- `{name}`: {variant} failed. {reason}" for variant, reason in record["failures"].items()]
    if record["compile_left_out"]:
        lines.append("- `torch.compile` was left out of some trials.")
    return lines
