"""Divides a table of runs by its settings. All but `group_by` and `split_by` need the column `cell`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cganalysis.results.columns import LENGTHS
from cganalysis.results.runs import Runs
from cganalysis.results.wording import describe_levels, format_level


class CellPair(NamedTuple):
    """Two cells that a command compares."""

    runs: Runs
    """Those of both cells, with the notes on them."""
    cells: Mapping[str, Runs]
    """Each cell's runs, by its name."""


def group_by(runs: Runs, columns: Sequence[str], *, unset_last: bool = False) -> list[tuple[tuple[Any, ...], Runs]]:
    """Return each combination of the columns' values that occurs, in order, with its runs, which are titled by it.

    The runs in which a column is unset come first, unless `unset_last`.
    """
    if not columns:
        return [((), runs)]
    ranks = [{level: rank for rank, level in enumerate(runs.levels(column))} for column in columns]
    unset_rank = math.inf if unset_last else -1

    def rank_group(group: tuple[tuple[Any, ...], Any]) -> list[float]:
        levels, _ = group
        return [rank.get(level, unset_rank) for rank, level in zip(ranks, levels, strict=True)]

    groups = sorted(runs.frame.groupby(list(columns), dropna=False, sort=False), key=rank_group)
    return [(levels, replace(runs, frame=rows, title=describe_levels(columns, levels))) for levels, rows in groups]


def split_by(runs: Runs, columns: Sequence[str]) -> list[Runs]:
    """Return the runs of `group_by`, without their values."""
    return [group for _, group in group_by(runs, columns)]


def find_factors(runs: Runs, given: Sequence[str] = (), ignored: Iterable[str] = ()) -> list[str]:
    """Return the given columns, and as few more settings as tell the cells apart in all but the ignored ones."""
    one_run_a_cell = ~runs.frame["cell"].duplicated().to_numpy()

    def list_texts(column: str) -> list[str]:
        """Levels are compared by their text, since two files may have one name."""
        return [format_level(column, level) for level in runs.frame[column].to_numpy(object)[one_run_a_cell]]

    groups: list[tuple[str, ...]] = [()] * int(one_run_a_cell.sum())  # Each cell's levels of the factors so far.
    factors, skipped = list(given), {*given, *ignored}
    for column in given:
        groups = [(*group, text) for group, text in zip(groups, list_texts(column), strict=True)]
    for column in runs.settings:
        if len(set(groups)) == len(groups):
            break
        if column not in skipped:
            finer = [(*group, text) for group, text in zip(groups, list_texts(column), strict=True)]
            if len(set(finer)) > len(set(groups)):
                factors.append(column)
                groups = finer
    return factors


def find_other_factors(runs: Runs, given: Sequence[str]) -> list[str]:
    """Return the settings that still tell cells apart once the given columns are known."""
    return find_factors(runs, given)[len(given) :]


def count_cells(runs: Runs) -> int:
    return runs.frame["cell"].nunique()


def split_data_sets(runs: Runs) -> list[Runs]:
    return split_by(runs, ["dataset"]) if len(runs.levels("dataset")) > 1 else [runs]


def split_cells(runs: Runs) -> list[Runs]:
    """Return each cell, titled by its name, or else by what sets it apart from the others."""
    named = len(runs.levels("cell_name")) == count_cells(runs) > 1
    return split_by(runs, find_factors(runs, ["cell_name"] if named else []))


def split_panels(runs: Runs) -> list[Runs]:
    """Return the sets of runs that differ in nothing but N_unique, the length of training and the seed."""
    return split_by(runs, find_factors(runs, ignored=("n_unique", *LENGTHS)))


def find_length_column(runs: Runs) -> str:
    """Return the column, if any, that was varied to change the length of training at the same N_unique."""
    if "n_unique" not in runs.frame:
        return ""
    for column in LENGTHS:
        always_set = column in runs.settings and runs.frame[column].notna().all()
        if always_set and runs.frame.groupby("n_unique")[column].nunique().max() > 1:
            return column
    return ""


def describe_seeds(cell: Runs, used: int | None = None) -> str:
    """Say how many of a cell's runs count (by default, all that finished), as in "4 (+1 failed)"."""
    missing_runs = cell.grid.planned & cell.sources.missing
    cell_ids = tuple(cell.levels("cell")) if missing_runs else ()
    missing = sum(run.startswith(cell_ids) for run in missing_runs)
    absent = {"failed": len(cell.frame) - len(cell.done), "missing": missing}
    absent_text = ", ".join(f"{count} {state}" for state, count in absent.items() if count)
    count = len(cell.done) if used is None else used
    return f"{count} (+{absent_text})" if absent_text else str(count)
