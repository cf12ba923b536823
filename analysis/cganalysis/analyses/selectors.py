"""Finds the runs that the selectors of an `[[analysis]]` table name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cganalysis.analyses.base import Contrast
from cganalysis.results.columns import resolve_column
from cganalysis.results.grouping import count_cells, find_factors, group_by
from cganalysis.results.runs import Runs
from cganalysis.results.wording import describe_levels


class Sides(NamedTuple):
    """The runs that a contrast compares."""

    of: Runs
    against: Runs
    at: str = ""
    """The levels of the analysis's `within` that both sides are at, in words, such as "easy pool"."""


def select_titled(runs: Runs, selector: Mapping[str, Sequence[Any]], labels: Mapping[str, str] | None = None) -> Runs:
    """Return the selected runs, titled by the selector. `labels` are the names to show for cells."""
    labels = labels or {}
    columns = [resolve_column(name) for name in selector]
    levels = [labels.get(values[0], values[0]) for values in selector.values()]
    return replace(runs.select(selector), title=describe_levels(columns, levels))


def find_sides(
    runs: Runs, contrast: Contrast, within: Sequence[str] = (), labels: Mapping[str, str] | None = None
) -> Iterator[Sides]:
    """Yield a contrast's two sides at each level of `within` that has either. Without `against`, they are the same."""
    labels = labels or {}
    columns = [column for column in map(resolve_column, within) if runs.levels(column)]
    for levels, group in group_by(runs, columns):
        of = select_titled(group, contrast.of, labels)
        against = select_titled(group, contrast.against or contrast.of, labels)
        if not columns or len(of.frame) or len(against.frame):
            yield Sides(of, against, describe_levels(columns, [labels.get(level, level) for level in levels]))


def explain_unless_two_cells(of: Runs, against: Runs) -> str:
    """Say why these are not two different cells. The text is empty if they are."""
    for key, side in (("of", of), ("against", against)):
        if side.frame.empty:
            return f"`{key}` matches no cell"
        if count_cells(side) > 1:
            factor = find_factors(side)[0]
            return f"`{key}` matches cells that differ in {factor}. Choose one, or name that in `within`"
    return "`of` and `against` are the same cell" if of.levels("cell") == against.levels("cell") else ""
