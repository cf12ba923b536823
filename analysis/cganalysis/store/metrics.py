"""The names of metrics: a column of the results, or `COLUMN[GROUPING=LABEL|LABEL]` for some of a set's examples."""

import re
from typing import NamedTuple

NAME = re.compile(r"([^\[\]]+)(?:\[([^=\]]+)=(.+)\])?")
SHARE = re.compile(
    r"(.+[_./])?(em|ta|sem|em_unordered|acc|accuracy|f1|exact_match|success|grasp|coverage)"
    r"|(em|ta|acc|accuracy)_(gen|ood|test|dev|val)|coverage_ceiling|.+ %"
)
WORDS = {
    "em": "exact match",
    "ta": "token accuracy",
    "sem": "semantic exact match",
    "em_unordered": "exact match in any clause order",
    "seen_success": "success on seen contexts",
    "grasp": "grasps of the named block",
    "coverage": "pair coverage",
    "tail_coverage": "coverage of rare pairs",
}


class Metric(NamedTuple):
    """What a task declares about one of its scores. A store keeps it in the `metrics` of each record."""

    name: str
    """The score's column in the results."""
    label: str
    """What to call it in a sentence, such as "exact match"."""
    is_share: bool = True
    """Whether it is stored as a fraction and shown in percent."""
    higher_is_better: bool = True


class Parts(NamedTuple):
    column: str
    """Empty if the name is malformed."""
    grouping: str
    labels: list[str]


def parse(metric: str) -> Parts:
    column, grouping, labels = match.groups("") if (match := NAME.fullmatch(metric)) else ("", "", "")
    return Parts(column, grouping, labels.split("|") if labels else [])


def is_share(metric: str) -> bool:
    """Whether it is stored as a fraction, and shown in percent. Any name can say so by ending in ` %`."""
    return bool(SHARE.fullmatch(parse(metric).column))


def label(metric: str) -> str:
    column, _, labels = parse(metric)
    column = column.removesuffix(" %")
    bare = column.removeprefix("test_")
    words = f"in-distribution {WORDS.get(bare, bare)}" if bare != column else WORDS.get(bare, bare or metric)
    return f"{words} on {' and '.join(labels)}" if labels else words
