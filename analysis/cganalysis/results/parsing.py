"""Turns a table of text into a data frame of runs: its columns' names, types and units, and each run's status."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import MISSING
from cganalysis.io.tables import Table
from cganalysis.io.text import unescape_formula
from cganalysis.results import columns, reshaping, run_names
from cganalysis.results.wording import first_few
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric

MAX_ROWS = 50_000
TOLERANCE = 1e-6
FINISHED = {"", "done", "ok", "success", "succeeded", "finished", "complete", "completed", "terminated"}
UNFINISHED = {
    *("failed", "fail", "failure", "error", "errored", "crashed", "diverged", "oom", "timeout"),
    *("killed", "cancelled", "canceled", "aborted", "preempted", "preempting", "interrupted", "stopped"),
    *("running", "pending", "queued", "scheduled", "paused", "missing", "incomplete"),
}


@dataclass
class LoadedRuns:
    """The runs of one file or store."""

    frame: pd.DataFrame
    origins: list[str]
    """Where each row is from."""
    fractions: set[str] = field(default_factory=set)
    guessed: dict[str, bool] = field(default_factory=dict)
    """The scores with no stated unit, and whether each was taken to be in percent."""
    notes: list[str] = field(default_factory=list)
    parse_errors: dict[str, str] = field(default_factory=dict)
    """Why a column that looks numeric was left as text. It matters only if the column is used as a metric."""


def parse_results(
    table: Table, tasks: Collection[Sequence[Metric]], *, replicates: bool, by_method: bool
) -> LoadedRuns:
    """Return the runs with canonical column names, and proportions as fractions. `tasks` are any declared metrics.

    The user may have said that rows without seeds are `replicates`, or that the columns are `by_method`.
    """
    _check_length(table)
    notes: list[str] = []
    headers = _name_columns(table)
    ours = columns.is_from_cgjax(headers)
    if not ours:
        table, notes = _give_each_run_a_row(table, replicates, by_method)
        headers = _name_foreign_columns(table)
    loaded = LoadedRuns(pd.DataFrame(), table.origins, notes=notes)
    states = {name: table.text(header) for name, header in headers.items() if _is_state(name, table.text(header))}
    values = {
        name: _parse_column(table, header, metrics.describe(name, tasks), loaded) for name, header in headers.items()
    }
    values = {name: column for name, column in values.items() if name == "status" or name not in states}
    loaded.frame = pd.DataFrame(values | {"status": _parse_status(states.values(), loaded)})
    if not ours:
        _check_scores(table, loaded)
    outcomes = [name for name in values if columns.is_outcome(loaded.frame, name)]
    loaded.frame.loc[loaded.frame["status"] != "done", outcomes] = np.nan
    return loaded


def _check_length(table: Table) -> None:
    if len(table.rows) > MAX_ROWS:
        raise InputError(
            f"{table.path} has {len(table.rows):,} rows, and the limit is {MAX_ROWS:,}. Give it a row a run."
        )


def _check_scores(table: Table, loaded: LoadedRuns) -> None:
    """Refuse a table with no numbers but its seeds."""
    if not loaded.frame.select_dtypes("number").columns.difference(["seed"]).empty:
        return
    if loaded.parse_errors:
        raise InputError(next(iter(loaded.parse_errors.values())))
    raise InputError(
        f"{table.path}: none of the columns {first_few(table.names)} holds scores. Give the table one header, and "
        "each run's score as a number."
    )


def _name_columns(table: Table) -> dict[str, str]:
    """Return each column's header, by its canonical name."""
    headers: dict[str, str] = {}
    for header in table.names:
        name = columns.canonicalize(header)
        if name in headers:
            raise InputError(
                f"{table.path}: the columns '{headers[name]}' and '{header}' are both '{name}'. Rename one."
            )
        headers[name] = header
    return headers


def _give_each_run_a_row(table: Table, replicates: bool, by_method: bool) -> tuple[Table, list[str]]:
    """Return another trainer's table with a row a run and no other rows, and notes on what that took."""
    table = reshaping.unstack_seeds(reshaping.unstack_lists(table), replicates=replicates)
    seed = _name_foreign_columns(table).get("seed")
    table, notes = reshaping.drop_summaries(table, seed)
    if by_method:
        table, method_notes = reshaping.unstack_methods(table if seed else _add_seeds(table))
        notes += method_notes
    _check_length(table)
    if not seed and "seed" not in table.names:
        table = _add_seeds(table)
    return table, notes


def _add_seeds(table: Table) -> Table:
    """Give the table a column `seed`, if it has the seeds under another name or within the runs' names."""
    cells = {header: table.text(header) for header in table.names}
    found = [name for name in cells if columns.SEED.fullmatch(columns.canonicalize(name)) and len(set(cells[name])) > 1]
    found = found or [name for name in cells if _counts_replicates(name, cells[name])]
    if len(found) == 1:
        return replace(table, names=["seed" if name in found else name for name in table.names])
    if found:
        return table
    for column in cells.values():
        names = [(cell,) for cell in column]
        if run_names.all_have(run_names.SEED, names):
            from_names = run_names.describe_runs(names, None, replicates=False)
            records = [from_name | record for from_name, record in zip(from_names, table.to_records(), strict=True)]
            return Table.from_records(table.path, records, table.origins, table.separator)
    return table


def _counts_replicates(header: str, cells: list[str]) -> bool:
    """Whether a column such as `run` numbers the runs of each cell anew."""
    if not (columns.COUNTER.fullmatch(columns.shorten_name(header)) and 1 < len(set(cells)) < len(cells)):
        return False
    return all(re.fullmatch(r"\d+", cell) or run_names.RUN.fullmatch(cell) for cell in cells)


def _name_foreign_columns(table: Table) -> dict[str, str]:
    """As `_name_columns`, with short names for the seed and the doses, which a tracker may call `params.seed`."""
    headers = _name_columns(table)
    has_seed_for_each_source = len(columns.SEED_SETTINGS.keys() & headers.keys()) > 1
    renamed = {}
    for short in columns.UNPREFIXED:
        found = [name for name in headers if columns.shorten_name(name) == short]
        if not found or short in headers or (short == "seed" and has_seed_for_each_source):
            continue
        # A tracker may list one value twice, and a data seed may be the same in all runs.
        by_values = {tuple(table.text(headers[name])): name for name in found}
        varying = [name for values, name in by_values.items() if len(set(values)) > 1]
        if len(varying) <= 1:
            renamed[varying[0] if varying else found[0]] = short
        elif short == "seed":
            first, second = headers[varying[0]], headers[varying[1]]
            raise InputError(f"{table.path}: '{first}' and '{second}' could each be the seed. Name one 'seed'.")
    return {renamed.get(name, name): header for name, header in headers.items()}


def _is_state(name: str, cells: list[str]) -> bool:
    """Whether a column says if each run finished. Ray's `done` is false in every run of a plain function."""
    words = {cell.casefold() for cell in cells} - {""}
    if name == "done":
        return words == {"true", "false"}
    return name == "status" or (
        columns.shorten_name(name) in ("status", "state") and bool(words & (FINISHED | UNFINISHED))
    )


def _has_no_values(name: str, cells: list[str]) -> bool:
    """Whether every cell is missing. Of cgjax's settings, `none` is a value, as in `model.positions`."""
    if name.startswith(columns.SECTIONS) and "none" in cells:
        return False
    return all(cell.lower() in MISSING for cell in cells)


def _parse_column(table: Table, header: str, metric: Metric, loaded: LoadedRuns) -> np.ndarray | list[str | None]:
    name, cells = metric.name, table.text(header)
    if name not in columns.TEXT_COLUMNS and (table.is_numeric(header) or _has_no_values(name, cells)):
        try:
            return _parse_numbers(table, header, metric, loaded)
        except InputError as error:
            if name in ("em", "ta", *columns.DOSES):
                raise
            loaded.parse_errors[name] = str(error)
    if columns.names_a_score(name) and all(re.search(r"\d%? ?(\u00b1|\+/?-) ?\.?\d", cell) for cell in cells):
        raise InputError(
            f"{loaded.origins[0]}: '{cells[0]}' in the column '{header}' is a mean and its spread. Give each run a "
            "row, with its own score."
        )
    cells = [unescape_formula(cell) for cell in cells]
    if "." in name or name in ("status", "run", run_names.PATH_COLUMN):
        return [cell or None for cell in cells]
    spellings: dict[str, str] = {}
    levels = [spellings.setdefault(cell.casefold(), cell) or None for cell in cells]
    other = next((cell for cell in cells if spellings[cell.casefold()] != cell), None)
    if other:
        loaded.notes.append(f"{table.path}: in {name}, '{other}' was read as '{spellings[other.casefold()]}'.")
    return levels


def _parse_numbers(table: Table, header: str, metric: Metric, loaded: LoadedRuns) -> np.ndarray:
    """Return a column of numbers. One in percent, by its signs, its header or its values, becomes fractions."""
    name = metric.name
    values = np.array(table.numbers(header))
    has_signs = any(cell.endswith("%") for cell in table.text(header))  # The table has already divided these.
    header_says_percent = bool(columns.PERCENT.search(header))
    are_fractions = has_signs or bool(columns.FRACTION.search(header))
    states_unit = are_fractions or header_says_percent
    if not (states_unit or metric.is_share):
        are_whole = np.isfinite(values).all() and (values == values.round()).all() and np.abs(values).max() < 2**53
        return values.astype(np.int64) if are_whole and not name.endswith("loss") else values

    values[np.isinf(values)] = np.nan
    exceeds_one = bool((values > 1 + TOLERANCE).any())
    in_percent = not are_fractions and (header_says_percent or exceeds_one)
    out_of_range = (values < 0) | (values > (100 if in_percent else 1) + TOLERANCE)
    if metric.is_share and out_of_range.any():
        raise InputError(f"{_quote_first(table, header, out_of_range)} is not between 0% and 100%. Correct it.")
    if in_percent and not header_says_percent:
        loaded.notes += _check_unmarked_percentages(table, header, name, values)
    elif in_percent and not exceeds_one and (values > 0).any():
        loaded.notes.append(f"{table.path}: {name} was read as percentages, as its header says, but none is above 1.")
    loaded.fractions.add(name)
    if not states_unit and "coverage" not in name and (values > 0).any():
        loaded.guessed[name] = in_percent
    if in_percent:
        return np.array([float(f"{value / 100:.15g}") for value in values])  # So that 12.3 gives just what 0.123 does.
    return values


def _check_unmarked_percentages(table: Table, header: str, name: str, values: np.ndarray) -> list[str]:
    """Refuse a column with values above 1 if it seems to hold fractions too. Return notes on how it is read."""
    large = values > 1 + TOLERANCE
    small = (values > 0) & (values <= 1)
    remedy = f"Use one unit, and if it is percent, name the column '{header} (%)'."
    if small.sum() >= large.sum():
        raise InputError(
            f"{_quote_first(table, header, large)} can only be a percentage, but most of that column looks like "
            f"fractions. {remedy}"
        )
    lowest, highest = values[large].min(), values[large].max()
    fits_as_fraction = small & (100 * values > lowest - 10) & (100 * values < highest + 10)
    if lowest > 10 and fits_as_fraction.any():
        raise InputError(
            f"{_quote_first(table, header, fits_as_fraction)} is far below the percentages round it, and would fit "
            f"them as a fraction. {remedy}"
        )
    notes = [f"{table.path}: {name} was read as percentages, because it has values above 1."]
    if small.any():
        cell = _quote_first(table, header, small)
        notes.append(f"{cell} was read as a percentage too, as were all {small.sum()} such values.")
    return notes


def _quote_first(table: Table, header: str, rows: np.ndarray) -> str:
    """Return the origin and the text of a column's cell in the first of the masked rows."""
    row = int(rows.argmax())
    return f"{table.origins[row]}: '{table.text(header)[row]}' in the column '{header}'"


def _parse_status(states: Iterable[list[str]], loaded: LoadedRuns) -> list[str]:
    status = ["done"] * len(loaded.origins)
    for cells in states:
        for row, word in enumerate(map(str.casefold, cells)):
            if word in UNFINISHED or word == "false":
                status[row] = "failed"
            elif word not in FINISHED and word != "true":
                raise InputError(
                    f"{loaded.origins[row]}: the status '{word}' does not say whether the run finished. Write 'done' "
                    "or 'failed', or rename that column."
                )
    return status
