"""Sections as plain text, and their data as JSON."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from cganalysis.analyses.blocks import Bullets, Section, Table
from cganalysis.analyses.values import MINUS, P
from cganalysis.render import tables
from cganalysis.stats import plain

WIDTH, COLUMN_WIDTH, HEADER_WIDTH = 110, 44, 20
ASCII = str.maketrans({MINUS: "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "x", "“": '"', "”": '"'})


def to_json(data: Any) -> str:
    return json.dumps(plain(data), indent=1, allow_nan=False)


def to_text(sections: Iterable[Section]) -> str:
    """Each section's heading, findings, lists and tables. Figures and folded tables are for the page."""
    return "\n\n".join(paragraph for section in sections for paragraph in _paragraphs(section))


def _paragraphs(section: Section) -> Iterator[str]:
    yield f"{section.heading}\n{'=' * min(len(section.heading), WIDTH)}"
    for block in (*section.findings, *section.blocks):
        if isinstance(block, str):
            yield _wrapped(block)
        elif isinstance(block, Bullets):
            yield "\n".join([block.title, *(f"  {x}" if block.verbatim else _wrapped(x, "- ") for x in block.items)])
        elif isinstance(block, Table) and not block.folded:
            yield "\n".join([_wrapped(block.caption), *_lines(block)])


def _wrapped(text: str, mark: str = "") -> str:
    text = text.translate(ASCII)
    return textwrap.fill(text, WIDTH, initial_indent=mark, subsequent_indent=" " * len(mark), break_on_hyphens=False)


def _lines(table: Table) -> Iterator[str]:
    """Aligned columns, with small p values in full. What is not estimable points to a footnote."""
    shown = tables.show(table.frame.map(lambda cell: P(cell.value, exact=True) if isinstance(cell, P) else cell))
    rows = [[textwrap.wrap(name, HEADER_WIDTH, break_long_words=False) for name in shown.header]]
    marks = {"": ""} | {note: f" ({mark})" for note, mark in shown.notes.items()}
    for row in shown.rows:
        texts = (f"{entry.text} {entry.interval}".strip().translate(ASCII) + marks[entry.note] for entry in row)
        rows.append([textwrap.wrap(text, COLUMN_WIDTH, break_on_hyphens=False) for text in texts])
    lines = [line for row in rows for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, shown.numeric, strict=True)
        yield "  ".join(text.rjust(width) if numeric else text.ljust(width) for text, width, numeric in cells).rstrip()
    yield from (_wrapped(note, f"({mark}) ") for note, mark in shown.notes.items())
