"""Reads a results file, whichever trainer wrote it and whichever spreadsheet saved it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import MISSING
from cganalysis.io.sheet import Sheet
from cganalysis.io.text import unescape_formula
from cganalysis.results import columns, exports, run_names, summaries, wide
from cganalysis.results.wording import first_few
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric

MAX_ROWS = 50_000
FINISHED = {"", "done", "ok", "success", "succeeded", "finished", "complete", "completed", "terminated"}
UNFINISHED = {"failed", "fail", "failure", "error", "crashed", "diverged", "killed", "oom", "timeout", "cancelled"}
UNFINISHED |= {"running", "pending", "queued", "missing", "incomplete", "scheduled", "paused", "errored", "canceled"}
UNFINISHED |= {"aborted", "preempted", "preempting", "interrupted", "stopped"}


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
    faults: dict[str, str] = field(default_factory=dict)
    """Why a column that looks numeric was left as text. It matters only if the column is used as a metric."""


def parse_results(
    sheet: Sheet, tasks: Collection[Sequence[Metric]], *, replicates: bool, by_method: bool
) -> LoadedRuns:
    """Return the runs with canonical column names, and shares as fractions. `tasks` are any declared metrics.

    The user may have said that rows without seeds are `replicates`, or that the columns are `by_method`.
    """
    _check_length(sheet)
    notes: list[str] = []
    headers = _name_columns(sheet)
    ours = columns.is_ours(headers)
    if not ours:
        sheet, notes = _give_each_run_a_row(sheet, replicates, by_method)
        headers = _without_prefixes(_name_columns(sheet), sheet)
    loaded = LoadedRuns(pd.DataFrame(), [*map(sheet.origin, range(len(sheet.rows)))], notes=notes)
    states = {name: sheet.text(header) for name, header in headers.items() if _is_state(name, sheet.text(header))}
    values = {name: _column(sheet, header, metrics.describe(name, tasks), loaded) for name, header in headers.items()}
    values = {name: column for name, column in values.items() if name == "status" or name not in states}
    loaded.frame = pd.DataFrame(values | {"status": _status(states.values(), loaded)})
    if not ours:
        _check_scores(sheet, loaded)
    outcomes = [name for name in values if columns.is_outcome(loaded.frame, name)]
    loaded.frame.loc[loaded.frame["status"] != "done", outcomes] = np.nan
    return loaded


def _check_length(sheet: Sheet) -> None:
    if len(sheet.rows) > MAX_ROWS:
        raise InputError(
            f"{sheet.path} has {len(sheet.rows):,} rows, and the limit is {MAX_ROWS:,}. Give it a row a run."
        )


def _check_scores(sheet: Sheet, loaded: LoadedRuns) -> None:
    """Refuse a table with no numbers but its seeds."""
    if not loaded.frame.select_dtypes("number").columns.difference(["seed"]).empty:
        return
    if loaded.faults:
        raise InputError(next(iter(loaded.faults.values())))
    raise InputError(
        f"{sheet.path}: none of the columns {first_few(sheet.names)} holds scores. Give the table one header, and "
        "each run's score as a number."
    )


def _name_columns(sheet: Sheet) -> dict[str, str]:
    """Return each column's header, by its canonical name."""
    headers: dict[str, str] = {}
    for header in sheet.names:
        if (name := columns.canonical(header)) in headers:
            raise InputError(
                f"{sheet.path}: the columns '{headers[name]}' and '{header}' are both '{name}'. Rename one."
            )
        headers[name] = header
    return headers


def _give_each_run_a_row(sheet: Sheet, replicates: bool, by_method: bool) -> tuple[Sheet, list[str]]:
    """Return another trainer's table with a row a run and no other rows, and notes on what that took."""
    sheet = wide.unstack_seeds(wide.unstack_lists(sheet), replicates=replicates)
    seed = _without_prefixes(_name_columns(sheet), sheet).get("seed")
    sheet, notes = summaries.drop_summaries(sheet, seed)
    if by_method:
        sheet, more = wide.unstack_methods(sheet if seed else _with_seeds(sheet))
        notes += more
    _check_length(sheet)
    return (sheet if seed or "seed" in sheet.names else _with_seeds(sheet)), notes


def _with_seeds(sheet: Sheet) -> Sheet:
    """Give the table a column `seed`, if it has the seeds under another name or within the runs' names."""
    cells = {header: sheet.text(header) for header in sheet.names}
    found = [name for name in cells if columns.SEED.fullmatch(columns.canonical(name)) and len(set(cells[name])) > 1]
    found = found or [name for name in cells if _counts_replicates(name, cells[name])]
    if len(found) == 1:
        return replace(sheet, names=["seed" if name in found else name for name in sheet.names])
    for column in cells.values():
        if not found and run_names.all_have(run_names.SEED, names := [(cell,) for cell in column]):
            described = run_names.describe_runs(names, None, replicates=False)
            records = [each | record for each, record in zip(described, exports.records_of(sheet), strict=True)]
            return exports.make_sheet(sheet.path, sheet.separator, records, [*map(sheet.origin, range(len(records)))])
    return sheet


def _counts_replicates(header: str, cells: list[str]) -> bool:
    """Whether a column such as `run` numbers the runs of each cell anew."""
    if not (columns.COUNTER.fullmatch(columns.short_name(header)) and 1 < len(set(cells)) < len(cells)):
        return False
    return all(re.fullmatch(r"\d+", cell) or run_names.RUN.fullmatch(cell) for cell in cells)


def _without_prefixes(headers: dict[str, str], sheet: Sheet) -> dict[str, str]:
    """Give the seed and the doses their short names, where a tracker has them as `params.seed` or `config/seed`."""
    renamed = {}
    for short in columns.UNPREFIXED:
        found = [name for name in headers if columns.short_name(name) == short]
        if (
            found
            and short not in headers
            and not (short == "seed" and len(columns.SOURCES.keys() & headers.keys()) > 1)
        ):
            # A tracker may list one value twice, and a data seed may be the same in all runs.
            varying = {tuple(cells): name for name in found if len(set(cells := sheet.text(headers[name]))) > 1}
            if len(varying) > 1 and short == "seed":
                first, second, *_ = (headers[name] for name in varying.values())
                raise InputError(f"{sheet.path}: '{first}' and '{second}' could each be the seed. Name one 'seed'.")
            if len(varying) < 2:
                renamed[next(iter(varying.values()), found[0])] = short
    return {renamed.get(name, name): header for name, header in headers.items()}


def _is_state(name: str, cells: list[str]) -> bool:
    """Whether a column says if each run finished. Ray's `done` is false in every run of a plain function."""
    words = {cell.casefold() for cell in cells} - {""}
    if name == "done":
        return words == {"true", "false"}
    return name == "status" or (
        columns.short_name(name) in ("status", "state") and bool(words & (FINISHED | UNFINISHED))
    )


def _column(sheet: Sheet, header: str, metric: Metric, loaded: LoadedRuns) -> np.ndarray | list[str | None]:
    name, cells = metric.name, sheet.text(header)
    if name not in columns.TEXT and (sheet.is_numeric(header) or all(cell.lower() in MISSING for cell in cells)):
        try:
            return _numbers(sheet, header, metric, loaded)
        except InputError as error:
            if name in ("em", "ta", *columns.DOSES):
                raise
            loaded.faults[name] = str(error)
    if columns.names_a_score(name) and all(re.search(r"\d%? ?(\u00b1|\+/?-) ?\.?\d", cell) for cell in cells):
        raise InputError(
            f"{loaded.origins[0]}: '{cells[0]}' in the column '{header}' is a mean and its spread. Give each run a "
            "row, with its own score."
        )
    cells = [unescape_formula(cell) for cell in cells]
    if "." in name or name in ("status", "run"):
        return [cell or None for cell in cells]
    spellings: dict[str, str] = {}
    levels = [spellings.setdefault(cell.casefold(), cell) or None for cell in cells]
    if other := next((cell for cell in cells if spellings[cell.casefold()] != cell), None):
        loaded.notes.append(f"{sheet.path}: in {name}, '{other}' was read as '{spellings[other.casefold()]}'.")
    return levels


def _numbers(sheet: Sheet, header: str, metric: Metric, loaded: LoadedRuns) -> np.ndarray:
    """A column of numbers. One in percent, by its signs, its header or its values, becomes fractions."""
    name, values, cells = metric.name, np.array(sheet.numbers(header)), sheet.text(header)

    def cell(where: np.ndarray) -> str:
        row = int(where.argmax())
        return f"{loaded.origins[row]}: '{cells[row]}' in the column '{header}'"

    signed, titled = any(text.endswith("%") for text in cells), bool(columns.PERCENT.search(header))
    fractional = bool(columns.FRACTION.search(header))
    if not (signed or titled or fractional or metric.is_share):
        whole = np.isfinite(values).all() and (values == values.round()).all() and np.abs(values).max() < 2**53
        return values.astype(np.int64) if whole and not name.endswith("loss") else values
    values[np.isinf(values)] = np.nan
    large, small = values > 1 + 1e-6, (values > 0) & (values <= 1)
    in_percent = not (signed or fractional) and (titled or bool(large.any()))
    if metric.is_share and (wrong := (values < 0) | (values > (100 if in_percent else 1) + 1e-6)).any():
        raise InputError(f"{cell(wrong)} is not between 0% and 100%. Correct it.")
    if in_percent and not titled:
        if small.sum() >= large.sum():
            raise InputError(
                f"{cell(large)} can only be a percentage, but most of that column looks like fractions. Use one unit, "
                f"and if it is percent, name the column '{header} (%)'."
            )
        least, most = values[large].min(), values[large].max()
        if least > 10 and (doubtful := small & (100 * values > least - 10) & (100 * values < most + 10)).any():
            raise InputError(
                f"{cell(doubtful)} is far below the percentages round it, and would fit them as a fraction. Use one "
                f"unit, and if it is percent, name the column '{header} (%)'."
            )
        loaded.notes.append(f"{sheet.path}: {name} was read as percentages, because it has values above 1.")
        if small.any():
            loaded.notes.append(f"{cell(small)} was read as a percentage too, as were all {small.sum()} such values.")
    elif in_percent and small.any() and not large.any():
        loaded.notes.append(f"{sheet.path}: {name} was read as percentages, as its header says, but none is above 1.")
    loaded.fractions.add(name)
    if not (signed or titled or fractional) and "coverage" not in name and (values > 0).any():
        loaded.guessed[name] = in_percent
    return np.array([float(f"{value / 100:.15g}") for value in values]) if in_percent else values


def _status(states: Iterable[list[str]], loaded: LoadedRuns) -> list[str]:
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
