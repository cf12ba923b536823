"""Gives a row to each run of a table that has several in a row: a list, a column a seed, or a column a method."""

import math
import re
from collections.abc import Sequence
from itertools import zip_longest

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import is_number
from cganalysis.io.sheet import Sheet
from cganalysis.results import columns, run_names
from cganalysis.results.exports import Record, make_sheet, parse_literal, records_of

SCORE = "score"
"""The name of a score that its table does not name."""


def unstack_lists(sheet: Sheet) -> Sheet:
    """Give a row to each item of the lists of seeds and scores, in a table whose scores are all in lists."""
    scores = [name for name in sheet.names if columns.names_a_score(name)]
    seeds = [name for name in sheet.names if columns.short_name(name) == "seed"]
    if not scores or not all(_holds_lists(sheet, name) for name in (*scores, *seeds)):
        return sheet
    runs = []
    for row, record in enumerate(records_of(sheet)):
        lists = {name: parse_literal(record[name] or "[]") for name in (*seeds, *scores)}
        if not all(isinstance(each, list) for each in lists.values()):
            raise InputError(f"{sheet.origin(row)}: a list cannot be read. Write it as [0.41, 0.44].")
        if len({len(each) for each in lists.values()} - {0}) > 1:
            raise InputError(f"{sheet.origin(row)}: the lists of {', '.join(lists)} differ in length. Complete them.")
        for items in zip_longest(*lists.values()):
            runs.append((row, record | {name: str(item or "") for name, item in zip(lists, items, strict=True)}))
    return _rebuild(sheet, runs) if runs else sheet


def unstack_seeds(sheet: Sheet, *, replicates: bool) -> Sheet:
    """Give a row to each seed of a table with columns such as `seed0` and `seed1`, or `em_seed0` and `em_seed1`.

    If the user says that they are `replicates`, so may columns named 0, 1 and so on be, as pandas numbers them.
    """
    for pattern in (run_names.SEED, run_names.RUN):
        if len(found := {name: match for name in sheet.names if (match := pattern.search(name))}) > 1:
            break
    else:
        found = {name: match for name in sheet.names if (match := re.fullmatch(r"(\d+)", name))}
        if not (replicates and list(found) == [*map(str, range(len(found)))] and 1 < len(found) < len(sheet.names)):
            return sheet
    kept = [name for name in sheet.names if name not in found and not columns.names_a_summary(name)]
    if any(columns.short_name(name) == "seed" or columns.names_a_score(name) for name in kept):
        return sheet  # Its rows are runs, and these columns are something else, such as the seeds of two sources.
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
    names = [name for name in sheet.names if not columns.names_a_summary(name) or not sheet.is_numeric(name)]
    methods = [name for name in names if sheet.is_numeric(name) and not columns.names_a_key(columns.canonical(name))]
    methods = _without_settings(sheet, methods)
    if not methods:
        raise InputError(f"--wide takes each column of scores for a method, and {sheet.path} has none. Remove --wide.")
    kept = [name for name in names if name not in methods]
    column, score = "group" if sheet.find("method") else "method", _score_header(sheet, methods)
    runs = [
        (row, {own: record[own] for own in kept} | {column: _without_unit(name), score: _signed(record[name], name)})
        for name in methods
        for row, record in enumerate(records_of(sheet))
        if record[name]
    ]
    note = f"{sheet.path}: the columns {', '.join(methods)} were read as the levels of {column}."
    return _rebuild(sheet, runs), [note]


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


def _without_unit(name: str) -> str:
    return columns.FRACTION.sub("", columns.PERCENT.sub("", name))


def _signed(cell: str, header: str) -> str:
    """Move a header's percent sign to its cell."""
    return f"{cell}%" if columns.PERCENT.search(header) and is_number(cell) and not cell.endswith("%") else cell


def _rebuild(sheet: Sheet, runs: Sequence[tuple[int, Record]]) -> Sheet:
    """Make a table of the runs, each of which comes with the number of the row that held it."""
    return make_sheet(sheet.path, sheet.separator, [run for _, run in runs], [sheet.origin(row) for row, _ in runs])
