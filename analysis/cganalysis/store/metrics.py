"""What a metric is called, and how to read it.

A metric's name is a column of the results, or `COLUMN[GROUPING=LABEL|LABEL]` for some groups of a set's examples.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

METRIC_NAME = re.compile(r"([^\[\]]+)(?:\[([^=\]]+)=(.+)\])?")
PROPORTION = re.compile(
    r"(.+[_./])?(em|ta|sem|em_unordered|acc|accuracy|f1|exact_match|success|grasp|coverage)"
    r"|(em|ta|acc|accuracy)_(gen|ood|test|dev|val)|coverage_ceiling"
)
"""The usual names of proportions, for runs that declare no metrics."""
LABELS = {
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
    """Whether it is a proportion, which is stored as a fraction and shown in percent."""
    higher_is_better: bool = True

    @property
    def scale(self) -> int:
        """The factor from a stored value to a shown one."""
        return 100 if self.is_share else 1

    def oriented(self, scores: Any) -> Any:
        """Return the scores, or one minus them if lower is better. Applying it twice gives the scores back."""
        return scores if self.higher_is_better else 1 - scores


DEFAULT_METRICS = tuple(Metric(name, label) for name, label in LABELS.items())
WEIGHT_NORM = Metric("weight_norm", "weight norm", is_share=False)
SET_ADJECTIVES = {"test": "in-distribution", "train": "training"}


def parse(name: str) -> tuple[str, str, list[str]]:
    """Split a metric's name into its column, grouping and labels. The column is empty if the name is malformed."""
    match = METRIC_NAME.fullmatch(name)
    if not match:
        return "", "", []
    column, grouping, labels = match.groups("")
    return column, grouping, labels.split("|") if labels else []


def split_column(column: str, sets: Iterable[str]) -> tuple[str, str]:
    """Return which of the evaluation sets a column is about, and its score's own name: `test_em` is `em` on `test`."""
    name = max((name for name in sets if column.startswith(f"{name}_")), key=len, default="")
    return name or "gen", column.removeprefix(f"{name}_")


def describe(name: str, tasks: Collection[Sequence[Metric]] = ()) -> Metric:
    """Return the metric as the tasks declare it, or else as its name suggests.

    `test_em` and `em[category=a]` take their unit and direction from `em`. Labels that differ between the tasks are
    joined by "or". A task that declares nothing, as in an old store, has the `DEFAULT_METRICS`.
    """
    column, _, labels = parse(name)
    declared = [metric for task in tasks for metric in (task or DEFAULT_METRICS)] or list(DEFAULT_METRICS)
    matching = [metric for metric in declared if metric.name == column]
    evaluation_set = ""
    if not matching:
        evaluation_set, score = _split_off_set(column, declared)
        matching = [metric for metric in declared if metric.name == score] or [_guess(score or name)]
    label = " or ".join(dict.fromkeys(metric.label for metric in matching))
    if evaluation_set in SET_ADJECTIVES:
        label = f"{SET_ADJECTIVES[evaluation_set]} {label}"
    elif evaluation_set:
        label = f"{label} on {evaluation_set}"
    if labels:
        label = f"{label} on {' and '.join(labels)}"
    return matching[0]._replace(name=name, label=label)


def _split_off_set(column: str, declared: Sequence[Metric]) -> tuple[str, str]:
    """Return the set that an undeclared column is about, or "" for the main one, and the name of its score."""
    scores = [metric.name for metric in declared if column.endswith(f"_{metric.name}")]
    if scores:
        score = max(scores, key=len)
        prefix = column.removesuffix(f"_{score}")
        if prefix != "constant":  # That is a baseline, and not a set.
            return prefix, score
    if column.startswith("test_") or column == "train_loss":
        prefix, _, score = column.partition("_")
        return prefix, score
    return "", column


def _guess(score: str) -> Metric:
    """Return what the name of an undeclared score suggests."""
    if score == WEIGHT_NORM.name:
        return WEIGHT_NORM
    is_share = bool(PROPORTION.fullmatch(score))
    return Metric(score, LABELS.get(score, score), is_share, higher_is_better=not score.endswith("loss"))
