"""A table as text for the page and the terminal, as CSV and as LaTeX. In each, a user's text stays text."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.analyses.values import MINUS, P, Value
from cganalysis.io.text import escape_formula
from cganalysis.results.wording import capital, number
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


class Entry(NamedTuple):
    text: str
    interval: str = ""
    note: str = ""


class TableText(NamedTuple):
    header: list[str]
    numeric: list[bool]
    rows: list[list[Entry]]
    notes: dict[str, str]
    """Each distinct note, with its letter."""


def show(frame: pd.DataFrame) -> TableText:
    """Every cell as text. A unit that a whole column shares goes in its header."""
    columns = [_aligned(frame.iloc[:, index].tolist()) for index in range(frame.shape[1])]
    units = [_units(column) for column in columns]
    entries = [[_entry(cell, len(unit) > 1) for cell in column] for column, unit in zip(columns, units, strict=True)]
    rows = [list(row) for row in zip(*entries, strict=True)]
    notes = dict.fromkeys(entry.note for row in rows for entry in row if entry.note)
    return TableText(
        [_header(name, unit) for name, unit in zip(frame.columns, units, strict=True)],
        [not any(isinstance(cell, str) for cell in column) for column in columns],
        rows,
        {note: chr(ord("a") + index % 26) * (1 + index // 26) for index, note in enumerate(notes)},
    )


def to_latex(shown: TableText, caption: str, label: str) -> str:
    def cell(entry: Entry) -> str:
        mark = f"\\textsuperscript{{{shown.notes[entry.note]}}}" if entry.note else ""
        return _latex(entry.text) + mark + (f" {{\\scriptsize {_latex(entry.interval)}}}" if entry.interval else "")

    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}\centering",
        rf"\caption{{{_latex(caption)}}}\label{{tab:{label}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
        rf"\begin{{tabular}}{{{''.join('lr'[numeric] for numeric in shown.numeric)}}}",
        r"\toprule",
        " & ".join(map(_latex, shown.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(cell, row)) + r" \\" for row in shown.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        *(rf"\par{{\footnotesize\textsuperscript{{{mark}}}{_latex(note)}}}" for note, mark in shown.notes.items()),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(frame: pd.DataFrame, shown: TableText) -> str:
    """Numbers at full precision, in the header's unit, with an interval's bounds in columns of their own."""
    columns: list[tuple[str, list[Any]]] = []
    for index, name in enumerate(frame.columns):
        cells = frame.iloc[:, index].tolist()
        units, numbers = _units(cells), [_numbers(cell) for cell in cells]
        for place, suffix in enumerate(["", " low", " high"][: max(map(len, numbers), default=1)]):
            values = [found[place] if place < len(found) else None for found in numbers]
            columns.append((_header(f"{name}{suffix}", units), values))
        if len(units) > 1:
            columns.append((f"{name} unit", [getattr(cell, "unit", "") for cell in cells]))
    if shown.notes:
        columns.append(("notes", [" ".join(dict.fromkeys(e.note for e in row if e.note)) for row in shown.rows]))
    return _csv([name for name, _ in columns], [[_plain(cell) for cell in cells] for _, cells in columns])


def runs_to_csv(frame: pd.DataFrame) -> str:
    """Results as they are stored, with scores as fractions."""
    # A count with a gap in its column is held as a float, but should not be written as one.
    whole = ["" if metrics.describe(name).is_share or name.endswith("loss") else ".0" for name in frame.columns]
    columns = zip(frame.columns, whole, strict=True)
    return _csv(list(frame.columns), [[_plain(x, ending) for x in frame[name].tolist()] for name, ending in columns])


def _csv(header: Sequence[str], columns: Iterable[Sequence[str]]) -> str:
    lines: list[str] = []
    # The writer quotes a text that holds "\r" only if its own line end has one.
    csv.writer(SimpleNamespace(write=lines.append)).writerows([map(_plain, header), *zip(*columns, strict=True)])
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _plain(cell: Any, unwanted_ending: str = ".0") -> str:
    if isinstance(cell, str):
        return escape_formula(cell)
    return "" if pd.isna(cell) else str(cell).removesuffix(unwanted_ending)


def _numbers(cell: Any) -> list[Any]:
    if isinstance(cell, Value | P):
        return [float(f"{x:.12g}") for x in (cell.numbers if isinstance(cell, Value) else [cell.value])]
    return [None if isinstance(cell, NotEstimable) else cell]


def _aligned(column: list[Any]) -> list[Any]:
    """Values of one unit get the same number of decimals, unless some are of another order."""
    own = [cell.decimals for cell in column if isinstance(cell, Value) and cell.digits is None]
    if not own or len(_units(column)) > 1 or max(own) - min(own) > 2:
        return column
    return [replace(c, digits=max(own)) if isinstance(c, Value) and c.digits is None else c for c in column]


def _units(column: Sequence[Any]) -> set[str]:
    return {cell.unit for cell in column if isinstance(cell, Value)}


def _header(name: Any, units: set[str]) -> str:
    return f"{name} ({min(units)})" if len(units) == 1 and min(units) else str(name)


def _entry(cell: Any, with_unit: bool) -> Entry:
    if isinstance(cell, NotEstimable):
        return Entry("not estimable", note=f"{capital(str(cell))}.")
    if isinstance(cell, Value):
        text, interval = cell.parts
        return Entry(cell.bare if with_unit else text, interval, cell.caveat and f"{cell.caveat}.")
    if isinstance(cell, str | P):
        return Entry(str(cell))
    if pd.isna(cell):
        return Entry("\N{EN DASH}")
    return Entry(number(cell) if float(cell).is_integer() else Value(cell).bare)


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character if character.isprintable() else " ") for character in text)
