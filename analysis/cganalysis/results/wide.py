"""Gives a row to each run of a table that has several in a row: a list, a column a seed, or a column a method."""

import math
import re
from collections.abc import Sequence
from itertools import zip_longest

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import is_number
from cganalysis.io.sheet import Sheet
from cganalysis.results import columns, run_names, summaries
from cganalysis.results.exports import Record, make_sheet, parse_literal, records_of

SCORE = "score"
"""The name of a score that its table does not name."""
TRIAL = re.compile(r"^trial[\s_-]*(\d+)$", re.I)


def unstack_lists(sheet: Sheet) -> Sheet:
    """Give a row to each item of the lists of scores, unless a row is one run: it has a single seed or score."""
    seeds = [name for name in sheet.names if columns.short_name(name) == "seed"]
    scores = [name for name in sheet.names if columns.names_a_score(name) and not columns.names_a_summary(name)]
    listed = [name for name in sheet.names if _holds_lists(sheet, name)]
    if not listed or not {*seeds, *scores} <= set(listed):
        return sheet
    listed = [*seeds, *scores] if scores else listed
    kept, runs = _without_summaries(sheet, listed), []
    for row, record in enumerate(records_of(sheet)):
        lists = {name: parse_literal(record[name] or "[]") for name in listed}
        if not all(isinstance(each, list) for each in lists.values()):
            raise InputError(f"{sheet.origin(row)}: a list cannot be read. Write it as [0.41, 0.44].")
        if seeds and len({len(each) for each in lists.values()} - {0}) > 1:
            raise InputError(f"{sheet.origin(row)}: the lists of {', '.join(lists)} differ in length. Complete them.")
        for items in zip_longest(*lists.values()):
            cells = {name: str(item or "") for name, item in zip(listed, items, strict=True)}
            runs.append((row, {name: record[name] for name in kept} | cells))
    return _rebuild(sheet, runs) if runs else sheet


def unstack_seeds(sheet: Sheet, *, replicates: bool) -> Sheet:
    """Give a row to each seed of a table with columns such as `seed0` and `seed1`, or `em_seed0` and `em_seed1`.

    Columns that are only numbered, as 0 and 1 or s1 and s2, count if the user says that they are `replicates`.
    """
    found = _find_seed_columns(sheet.names, replicates)
    if not found:
        return sheet
    kept = _without_summaries(sheet, list(found))
    if any(columns.short_name(name) == "seed" or columns.names_a_score(name) for name in kept):
        return sheet  # Its rows are runs, and these columns are something else, such as the seeds of two sources.
    summaries.refuse_last_summary(sheet)
    headers: dict[str, dict[str, str]] = {}
    for name, match in found.items():
        metric = (name[: match.start()] + name[match.end() :]).strip(" _-./")
        headers.setdefault(match[1], {})[metric] = name
    unnamed = [own[""] for own in headers.values() if "" in own]
    score = _score_header(sheet, unnamed)
    runs = [
        (row, {name: record[name] for name in kept} | {"seed": seed} | scores)
        for row, record in enumerate(records_of(sheet))
        for seed, own in headers.items()
        if any((scores := {_metric_header(metric, score): record[name] for metric, name in own.items()}).values())
    ]
    return _rebuild(sheet, runs) if runs else sheet


def unstack_methods(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Give a row to each number of a table that has a column for each method. Return it with a note that names them."""
    numeric = [name for name in sheet.names if sheet.is_numeric(name)]
    measured = _without_settings(sheet, [name for name in numeric if not columns.names_a_key(columns.canonical(name))])
    methods = [name for name in measured if not columns.names_a_summary(name)]
    if not methods:
        raise InputError(f"--wide takes each column of scores for a method, and {sheet.path} has none. Remove --wide.")
    if len(methods) == 1 and columns.names_a_score(methods[0]):
        return sheet, []
    kept = [name for name in sheet.names if name not in measured]
    column, score = "group" if sheet.find("method") else "method", _score_header(sheet, methods)
    levels = dict(zip(methods, _without_shared_keys([*map(_without_unit, methods)]), strict=True))
    runs = [
        (row, {own: record[own] for own in kept} | {column: levels[name], score: _signed(record[name], name)})
        for row, record in enumerate(records_of(sheet))
        for name in methods
        if record[name]
    ]
    notes = [f"{sheet.path}: the columns {', '.join(methods)} were read as the levels of {column}."]
    if left := [name for name in measured if name not in methods]:
        notes.append(f"{sheet.path}: the columns {', '.join(left)} were left out, as summaries of the others.")
    return _rebuild(sheet, runs), notes


def _find_seed_columns(names: Sequence[str], replicates: bool) -> dict[str, re.Match[str]]:
    """Return the columns that are each of one seed, with where their names say so."""
    for pattern in (run_names.SEED, run_names.RUN, TRIAL):
        if len(found := {name: match for name in names if (match := pattern.search(name))}) > 1:
            return found
    found = {name: match for name in names if (match := re.fullmatch(r"s?(\d+)", name, re.I))}
    numbers = [int(match[1]) for match in found.values()]
    counts_up = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    return found if replicates and counts_up and 1 < len(found) < len(names) else {}


def _without_summaries(sheet: Sheet, stacked: Sequence[str]) -> list[str]:
    """Return the other columns, but for those such as `mean` and `std` that come after the first of these."""
    later = sheet.names[min(map(sheet.names.index, stacked)) :]
    left = {*stacked, *filter(columns.names_a_summary, later)}
    return [name for name in sheet.names if name not in left]


def _without_settings(sheet: Sheet, names: list[str]) -> list[str]:
    """Drop the first of the columns while they repeat their values, and are needed to tell apart one seed's rows."""
    if "seed" not in map(columns.short_name, sheet.names):
        return names
    distinct = len({tuple(row.cells) for row in sheet.rows})
    while names and len(set(sheet.text(names[0]))) <= distinct / 2:
        if len(set(zip(*(sheet.text(name) for name in sheet.names if name not in names), strict=True))) == distinct:
            break
        names = names[1:]
    return names


def _holds_lists(sheet: Sheet, name: str) -> bool:
    return {cell[:1] for cell in sheet.text(name)} - {""} == {"["}


def _score_header(sheet: Sheet, names: Sequence[str]) -> str:
    """Scores without a name are shares if they all lie between 0 and 1, and otherwise keep their own unit."""
    values = [value for name in names for value in sheet.numbers(name) if math.isfinite(value)]
    return f"{SCORE} (fraction)" if all(0 <= value <= 1 for value in values) else SCORE


def _metric_header(metric: str, unnamed: str) -> str:
    """The header for what is left of a seed's column: nothing, a unit such as `(%)`, or a metric's name."""
    if not metric:
        return unnamed
    return metric if re.search(r"\w", metric) else f"{SCORE} {metric}"


def _without_shared_keys(names: list[str]) -> list[str]:
    """Turn `results.baseline` and `results.ours` into `baseline` and `ours`."""
    while (shared := re.match(r"[^\W\d]+\.", names[0])) and all(name.startswith(shared[0]) for name in names):
        names = [name.removeprefix(shared[0]) for name in names]
    return names


def _without_unit(name: str) -> str:
    return columns.FRACTION.sub("", columns.PERCENT.sub("", name))


def _signed(cell: str, header: str) -> str:
    """Move a header's percent sign to its cell."""
    return f"{cell}%" if columns.PERCENT.search(header) and is_number(cell) and not cell.endswith("%") else cell


def _rebuild(sheet: Sheet, runs: Sequence[tuple[int, Record]]) -> Sheet:
    """Make a table of the runs, each of which comes with the number of the row that held it."""
    return make_sheet(sheet.path, sheet.separator, [run for _, run in runs], [sheet.origin(row) for row, _ in runs])
