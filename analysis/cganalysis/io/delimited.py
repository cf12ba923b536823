"""Splits a delimited file into rows of text cells, whichever program or person saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cganalysis.io.errors import InputError
from cganalysis.io.text import MAX_BYTES, tidy

SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon"}
SEPARATOR_LINE = re.compile(r'\A"?sep=([^\n"])"?[\t,; ]*$', re.IGNORECASE | re.MULTILINE)
QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')
SAMPLE_ROWS = 1000


class Row(NamedTuple):
    line: int
    """Where the row starts in the file, from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ")


def split_rows(
    text: str, path: Path, separator: str | None = None, clean: Callable[[str], str] = tidy
) -> tuple[str, list[Row]]:
    """Return the separator and the rows that are not blank, with `clean` cells. `path` is for error messages."""
    csv.field_size_limit(MAX_BYTES)
    if declared := SEPARATOR_LINE.match(text):
        separator, text = separator or declared[1], text[declared.end() :]
    separator = separator or _find_separator(text, path)
    rows = list(_rows(text, separator, path, clean))
    # Empty columns on the left are a spreadsheet's margin.
    if rows and not any(row.cells[0] for row in rows):
        margin = min(next(place for place, cell in enumerate(row.cells) if cell) for row in rows)
        rows = [Row(line, cells[margin:]) for line, cells in rows]
    return separator, rows


def _find_separator(text: str, path: Path) -> str:
    """Choose the separator that gives the most rows the same width. Tabs are rare in text, so any width counts."""
    sample = text[: text.find("\n", 1 << 20) + 1 or None]
    widths: dict[str, list[int]] = {}
    for separator in SEPARATORS:
        widths[separator] = []
        try:
            for row in islice(_rows(sample, separator, path), SAMPLE_ROWS):
                widths[separator].append(len(row.cells))
        except InputError:  # Quotes that make no sense with this separator end its evidence.
            continue
    tabbed = sum(width > 1 for width in widths["\t"])
    commas, semicolons = (max(Counter(w for w in widths[s] if w > 1).values(), default=0) for s in ",;")
    if tabbed > len(widths["\t"]) / 2 or tabbed >= max(commas, semicolons):
        return "\t"
    if commas != semicolons:
        return "," if commas > semicolons else ";"
    if not re.search(r"(?<![0-9]),|,(?![0-9])", sample):  # Every comma is a decimal comma.
        return ";"
    raise InputError(
        f"{path} splits into columns as well at its commas as at its semicolons. Say which is the separator with "
        "a first line 'sep=,' or 'sep=;', or save the file with tabs."
    )


def _rows(text: str, separator: str, path: Path, clean: Callable[[str], str] = tidy) -> Iterator[Row]:
    if len(separator) > 1 or separator in ' "':  # No CSV writer uses these, so quotes are text.
        lines = (Row(number, [*map(clean, line.split(separator))]) for number, line in enumerate(text.split("\n"), 1))
        yield from (row for row in lines if row.filled)
        return
    quoting: Any = csv.QUOTE_MINIMAL if separator != "\t" or _quotes_are_syntax(text) else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [*map(clean, cells)]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a cell opens with a quote but does not end with one. Put such a cell in quotes "
            'and double the quotes within it ("""hi"" she said"), or save the file with tabs.'
        ) from None


def _quotes_are_syntax(text: str) -> bool:
    """Whether a CSV writer put the quotes in this tab-separated text. Otherwise they belong to its cells.

    A writer leaves no quote outside a quoted cell, and quotes either all text or only the cells that need it.
    """
    if '"' not in text:
        return False
    rest, quoted = QUOTED_CELL.sub("", text), QUOTED_CELL.findall(text)
    # A "cell" with both a tab and a line break is several rows, between two quotes that happen to pair up.
    if '"' in rest or any("\t" in cell and "\n" in cell for cell in quoted):
        return False
    # R quotes all text, but not its numbers, truth values and missing values.
    bare = re.sub(r"(?m)^# .*|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=[0-9])[eE](?=[+-]?[0-9])", "", rest)
    return not re.search(r"[^\W\d_]", bare) or all(re.search(r'["\t\n,;]', cell) for cell in quoted)
