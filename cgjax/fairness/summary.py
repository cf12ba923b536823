"""The fairness check of whole categories, with its evidence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from cgjax.data.benchmark import Example
from cgjax.fairness.check import VERDICTS, Evidence, Finding
from cgjax.fairness.uses import uses

MAX_REASONS = 3
"""For each verdict of a category."""


def summarise(evidence: Evidence, examples: Iterable[Example]) -> list[dict[str, Any]]:
    """Each category's verdict, which is that of most of its items, with the commonest reasons and every item."""
    categories: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        categories.setdefault(example.category, []).append(_item(evidence, example))
    return [_category(name, categories[name]) for name in sorted(categories)]


def _item(evidence: Evidence, example: Example) -> dict[str, Any]:
    needed, verdict = uses(example), evidence.verdict(example)
    answers = map(all, zip(*map(evidence.finding, needed), strict=True))
    deciding = [use for use in needed if not evidence.shows(use) and evidence.finding(use).verdict == verdict]
    return {
        "source": example.source,
        "verdict": verdict,
        **dict(zip(Finding._fields, answers, strict=True)),
        "reasons": list(dict.fromkeys(map(evidence.explain, deciding)))
        or ["The manifest has every word in the position that is needed."],
    }


def _category(name: str, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    counts = {verdict: sum(item["verdict"] == verdict for item in items) for verdict in VERDICTS}
    # A tie goes to the worse verdict.
    verdicts = sorted(VERDICTS, key=counts.__getitem__)[::-1]
    reasons = [
        {"verdict": verdict, "items": count, "reason": reason}
        for verdict in verdicts
        for reason, count in Counter(
            reason for item in items if item["verdict"] == verdict for reason in item["reasons"]
        ).most_common(MAX_REASONS)
    ]
    answers = {question: sum(item[question] for item in items) for question in Finding._fields}
    return {"category": name, "verdict": verdicts[0], **counts, **answers, "reasons": reasons, "items": items}
