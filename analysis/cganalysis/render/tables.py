"""A table as text for the page and the terminal, as CSV and as LaTeX. In each, a user's text stays text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.analyses.values import MINUS, PValue, Value
from cganalysis.io.text import escape_formula
from cganalysis.results.wording import capitalize, format_number
from cganalysis.stats import NotEstimable
from cganalysis.store import metrics

LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "{-}",
    MINUS: "$-$",
}
LATEX_ESCAPES = str.maketrans(LATEX)
NEEDS_QUOTES = re.compile(r'[,"\r\n]')


class Entry(NamedTuple):
    """One field of a table as text, with any interval and footnote."""

    text: str
    interval: str = ""
    note: str = ""


class TableText(NamedTuple):
    header: list[str]
    numeric: list[bool]
    rows: list[list[Entry]]
    notes: dict[str, str]
    """Each distinct note, with its letter."""


# Text


def format_table(frame: pd.DataFrame) -> TableText:
    """Turn every entry into text. A unit that a whole column shares goes in its header."""
    header, numeric, columns = [], [], []
    for name, items in _list_columns(frame):
        units = _find_units(items)
        header.append(_name_column(name, units))
        numeric.append(not any(isinstance(item, str) for item in items))
        columns.append([_write_entry(item, with_unit=len(units) > 1) for item in _align_decimals(items)])
    rows = [list(row) for row in zip(*columns, strict=True)]
    notes = dict.fromkeys(entry.note for row in rows for entry in row if entry.note)
    return TableText(header, numeric, rows, {note: _make_mark(index) for index, note in enumerate(notes)})


def _list_columns(frame: pd.DataFrame) -> Iterable[tuple[Any, list[Any]]]:
    return zip(frame.columns, frame.to_numpy(object).T.tolist(), strict=True)


def _make_mark(index: int) -> str:
    """Return a to z, then aa to zz, and so on."""
    repeats, letter = divmod(index, len(ascii_lowercase))
    return ascii_lowercase[letter] * (repeats + 1)


def _align_decimals(items: list[Any]) -> list[Any]:
    """Give values of one unit the same number of decimals, unless some are of another order of magnitude."""

    def is_adjustable(item: Any) -> bool:
        return isinstance(item, Value) and item.digits is None

    decimals = [item.decimals for item in items if is_adjustable(item)]
    if not decimals or len(_find_units(items)) > 1 or max(decimals) - min(decimals) > 2:
        return items
    digits = max(decimals)
    return [replace(item, digits=digits) if is_adjustable(item) else item for item in items]


def _find_units(items: Sequence[Any]) -> set[str]:
    return {item.unit for item in items if isinstance(item, Value)}


def _name_column(name: Any, units: set[str]) -> str:
    if len(units) == 1 and units != {""}:
        return f"{name} ({next(iter(units))})"
    return str(name)


def _write_entry(item: Any, *, with_unit: bool) -> Entry:
    if isinstance(item, NotEstimable):
        return Entry("not estimable", note=f"{capitalize(str(item))}.")
    if isinstance(item, Value):
        text = item.without_interval if with_unit else item.value_text
        return Entry(text, item.interval_text, note=f"{item.caveat}." if item.caveat else "")
    if isinstance(item, str | PValue):
        return Entry(str(item))
    if pd.isna(item):
        return Entry("\N{EN DASH}")
    return Entry(format_number(item) if float(item).is_integer() else Value(item).without_interval)


# LaTeX


def to_latex(shown: TableText, caption: str, label: str) -> str:
    def write_entry(entry: Entry) -> str:
        text = escape_latex(entry.text)
        if entry.note:
            text += rf"\textsuperscript{{{shown.notes[entry.note]}}}"
        if entry.interval:
            text += rf" {{\scriptsize {escape_latex(entry.interval)}}}"
        return text

    alignments = "".join("r" if numeric else "l" for numeric in shown.numeric)
    footnotes = [rf"\textsuperscript{{{mark}}}{escape_latex(note)}" for note, mark in shown.notes.items()]
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}\centering",
        rf"\caption{{{escape_latex(caption)}}}\label{{tab:{label}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(map(escape_latex, shown.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(write_entry, row)) + r" \\" for row in shown.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        *(rf"\par{{\footnotesize{footnote}}}" for footnote in footnotes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def escape_latex(text: str) -> str:
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text.translate(LATEX_ESCAPES)


# CSV


def to_csv(frame: pd.DataFrame, shown: TableText) -> str:
    """Write numbers at full precision, in the header's unit, with an interval's bounds in columns of their own."""
    columns: list[tuple[str, list[Any]]] = []
    for name, items in _list_columns(frame):
        units = _find_units(items)
        numbers = [_list_numbers(item) for item in items]
        has_intervals = any(len(own) > 1 for own in numbers)
        for place, suffix in enumerate(["", " low", " high"] if has_intervals else [""]):
            values = [own[place] if place < len(own) else None for own in numbers]
            columns.append((_name_column(f"{name}{suffix}", units), values))
        if len(units) > 1:
            columns.append((f"{name} unit", [getattr(item, "unit", "") for item in items]))
    if shown.notes:
        notes = [dict.fromkeys(entry.note for entry in row if entry.note) for row in shown.rows]
        columns.append(("notes", [" ".join(own) for own in notes]))
    return _join_fields([[_write_field(item) for item in (name, *items)] for name, items in columns])


def runs_to_csv(frame: pd.DataFrame) -> str:
    """Write results as they are stored, with scores as fractions."""
    columns = []
    for name in frame.columns:
        is_score = metrics.describe(name).is_share or name.endswith("loss")
        columns.append([_write_field(name), *_write_column(frame[name], keep_point=is_score)])
    return _join_fields(columns)


def numbers_to_csv(frame: pd.DataFrame) -> str:
    """Write a frame of computed numbers, without the last digits that are only rounding."""
    rounded = frame.map(lambda item: _round(item) if isinstance(item, float) else item)
    return _join_fields([[_write_field(item) for item in (name, *items)] for name, items in _list_columns(rounded)])


def _write_column(column: pd.Series, *, keep_point: bool) -> list[str]:
    """A store's columns are long and repeat themselves, so each distinct value is written once."""
    if column.dtype == object:  # It may hold lists, or both 1 and True.
        return [_write_field(item, keep_point=keep_point) for item in column.tolist()]
    codes, distinct = column.factorize(use_na_sentinel=False)
    fields = [_write_field(item, keep_point=keep_point) for item in distinct.tolist()]
    return [fields[code] for code in codes.tolist()]


def _write_field(item: Any, *, keep_point: bool = False) -> str:
    """A count with a gap in its column is held as a float, so a whole number loses its ".0" unless `keep_point`."""
    if isinstance(item, str):
        text = escape_formula(item)
    elif pd.isna(item):
        text = ""
    else:
        text = str(item) if keep_point else str(item).removesuffix(".0")
    # The csv module leaves "\r" unquoted in a file whose lines end in "\n".
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def _join_fields(columns: Sequence[Sequence[str]]) -> str:
    return "".join(",".join(row) + "\n" for row in zip(*columns, strict=True))


def _list_numbers(item: Any) -> list[Any]:
    if isinstance(item, Value):
        return [_round(x) for x in item.numbers]
    if isinstance(item, PValue):
        return [_round(item.value)]
    return [None if isinstance(item, NotEstimable) else item]


def _round(x: float) -> float:
    return float(f"{x:.12g}")
