"""Sections as plain text, and their data as JSON."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from cganalysis.analyses.blocks import Bullets, Section, Table
from cganalysis.analyses.values import MINUS, PValue
from cganalysis.render import tables
from cganalysis.stats import plain

WIDTH, COLUMN_WIDTH, HEADER_WIDTH = 110, 44, 20
ASCII = str.maketrans({MINUS: "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "x", "“": '"', "”": '"'})


def to_json(data: Any) -> str:
    return json.dumps(plain(data), indent=1, allow_nan=False)


def to_text(sections: Iterable[Section]) -> str:
    """Write each section's heading, findings, lists and tables. Figures and folded tables are for the page."""
    return "\n\n".join(paragraph for section in sections for paragraph in _write_paragraphs(section))


def _write_paragraphs(section: Section) -> Iterator[str]:
    yield f"{section.heading}\n{'=' * min(len(section.heading), WIDTH)}"
    for block in (*section.findings, *section.blocks):
        if isinstance(block, str):
            yield _wrap(block)
        elif isinstance(block, Bullets):
            items = [f"  {item}" if block.verbatim else _wrap(item, "- ") for item in block.items]
            yield "\n".join([block.title, *items])
        elif isinstance(block, Table) and not block.folded:
            yield "\n".join([_wrap(block.caption), *_write_table(block)])


def _wrap(text: str, mark: str = "") -> str:
    text = text.translate(ASCII)
    return textwrap.fill(text, WIDTH, initial_indent=mark, subsequent_indent=" " * len(mark), break_on_hyphens=False)


def _write_table(table: Table) -> Iterator[str]:
    """Yield lines of aligned columns, with small p values in full. What is not estimable points to a footnote."""
    shown = tables.format_table(
        table.frame.map(lambda cell: PValue(cell.value, exact=True) if isinstance(cell, PValue) else cell)
    )
    rows = [[textwrap.wrap(name, HEADER_WIDTH, break_long_words=False) for name in shown.header]]
    rows += [[_wrap_entry(entry, shown.notes) for entry in row] for row in shown.rows]
    lines = [line for row in rows for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, shown.numeric, strict=True)
        yield "  ".join(text.rjust(width) if numeric else text.ljust(width) for text, width, numeric in cells).rstrip()
    for note, mark in shown.notes.items():
        yield _wrap(note, f"({mark}) ")


def _wrap_entry(entry: tables.Entry, marks: dict[str, str]) -> list[str]:
    text = f"{entry.text} {entry.interval}".strip().translate(ASCII)
    if entry.note:
        text += f" ({marks[entry.note]})"
    return textwrap.wrap(text, COLUMN_WIDTH, break_on_hyphens=False)
