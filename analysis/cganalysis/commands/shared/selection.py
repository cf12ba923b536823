"""From a statistical command's flags to its runs, and from its sections to the terminal."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.blocks import Section
from cganalysis.analyses.standard import notices
from cganalysis.commands.shared.options import Choice
from cganalysis.io.errors import InputError
from cganalysis.render.terminal import to_json, to_text
from cganalysis.results import checks, load_results
from cganalysis.results.columns import is_from_cgjax
from cganalysis.results.grouping import CellPair, group_by
from cganalysis.results.measured import find_main_metric
from cganalysis.results.runs import FULL_SCALE, Runs, find_column, list_choices
from cganalysis.results.sweeps import find_sweeps
from cganalysis.stats.samples import UNSET
from cganalysis.store.metrics import Metric


def load_runs(
    paths: Sequence[str],
    encoding: str,
    filters: Iterable[Choice],
    metric: str,
    preferred: str = "em",
    *,
    replicates: bool = False,
    wide: bool | None = None,
) -> tuple[Runs, Metric]:
    """Return the runs that `--where` keeps, and the metric that `--metric` names, or else their task's main one."""
    runs = apply_filters(load_results(*paths, encoding=encoding, replicates=replicates, wide=wide), filters)
    return checks.find_metric(
        runs.with_notes(*notices.describe_sampling(runs)), metric or find_main_metric(runs, preferred)
    )


def apply_filters(runs: Runs, filters: Iterable[Choice]) -> Runs:
    """Return the runs that `--where` keeps, with notes on their scale and their data."""
    for column, values in filters:
        runs = runs.where(column, values)
    scales = [scale for scale in runs.levels("scale") if scale != FULL_SCALE]
    if scales and is_from_cgjax(runs.frame):
        runs = runs.with_notes(f"These runs are at the scale {' and '.join(scales)}, not at the grid's full one.")
    data_notes = runs.frame.reindex(columns=["dataset", "data_note"]).dropna().drop_duplicates().to_numpy()
    return runs.with_notes(*(f"{dataset}: {note}" for dataset, note in data_notes if note))


def split_levels(runs: Runs, by: Sequence[str]) -> list[tuple[dict[str, Any], Runs]]:
    """Return the runs at each combination of the levels of `--by`, with those levels by the names that were typed."""
    columns = checks.limit_cells(runs.frame, [find_column(runs, name) for name in by])
    groups = []
    for levels, group in group_by(runs, columns, unset_last=True):
        levels_by_name = {name: UNSET if pd.isna(level) else level for name, level in zip(by, levels, strict=True)}
        groups.append((levels_by_name, group))
    return groups


def complete_choice(runs: Runs, flag: str, choice: Choice, count: int) -> Choice:
    """Check a choice against the runs. If it names no values, fill in the column's, which must number `count`."""
    column = find_column(runs, choice.column)
    values = choice.values or list_choices(runs, column)
    if len(values) != count:
        raise InputError(
            f"{flag} {choice.column} needs {count} levels, and the runs have {len(values)}: {', '.join(values[:20])}. "
            f"Name them, as in {choice.column}={','.join('ABC'[:count])}."
        )
    runs.where(column, values)  # It refuses a value that no run has.
    return Choice(column, values)


def find_two_cells(runs: Runs, sides: Choice) -> CellPair:
    """Return the two sides of `--between`. A side that spans several cells is refused, but one may have no runs."""
    cells = {value: runs.select({sides.column: [value]}) for value in sides.values}
    both = pd.concat([cell.frame.assign(**{sides.column: value}) for value, cell in cells.items()])
    if not both.index.is_unique:
        raise InputError(f"{sides.column} = {' and '.join(cells)} choose the same runs. Name two different cells.")
    notes = checks.check_cells(replace(runs, frame=both), [sides.column]).notes
    return CellPair(replace(runs, frame=runs.frame.loc[both.index], notes=notes), cells)


def find_two_sweeps(runs: Runs, sides: Choice) -> tuple[Runs, list[str]]:
    """Return the runs of the two sweeps of N_unique that `--between` chooses, and the sweeps' names."""
    runs = runs.with_notes(*checks.check_hidden_settings(runs, runs.settings))
    found, names = find_sweeps(runs), []
    for value in sides.values:
        chosen = runs.where(sides.column, [value]).frame.index
        within = [name for name, rows in found.items() if rows.index.isin(chosen).all()]
        if len(within) != 1:
            raise InputError(
                f"{sides.column} = {value} must choose one sweep of n_unique, and chooses {len(within)}. Narrow the "
                f"runs with --where. The sweeps are: {'; '.join(found)}."
            )
        names += within
    names = list(dict.fromkeys(names or found))
    if len(names) != 2:
        raise InputError(
            f"Slopes are compared between two sweeps of n_unique, and the pilot has {len(names)}: {'; '.join(names)}. "
            "Name two, as in --between dataset=scan,cogs."
        )
    return replace(runs, frame=pd.concat(found[name] for name in names)), names


def check_seeds(runs: Runs, flag: str, given: bool) -> None:
    if given and "seed" not in runs.frame:
        raise InputError(f"{flag} matches runs by seed, but the results have no column 'seed'. Add one.")


def print_results(sections: Sequence[Section], data: Any, as_json: bool, notes: Iterable[str] = ()) -> None:
    """Print the sections, or the data as JSON. Their runs' notes, and these, go to standard error."""
    print(to_json(data) if as_json else to_text(sections), flush=True)
    for note in dict.fromkeys([*(note for section in sections for note in section.runs.notes), *notes]):
        print("note:", note, file=sys.stderr)
