"""Delimited text as examples: its separator, its header, and the titles above that."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from cganalysis.io.delimited import SAMPLE_ROWS, SEPARATOR_LINE, SEPARATORS, Row, split_rows
from cganalysis.io.text import name_key, trim
from cgjax.data import columns
from cgjax.data.benchmark import Example
from cgjax.data.columns import ROLES, Places
from cgjax.errors import InputError

TITLE = "has no target, so it was taken for a title"
MAX_TITLES = 10
"""Rows that may stand above the header or the first example."""
BARS = "|||"
MARKERS = (BARS, "||", " => ", " -> ", " \N{RIGHTWARDS ARROW} ", " ::: ", " :: ", " | ", " ### ")
"""What people put between columns by hand. Only the first is too rare in text to be anything else."""


def rows(text: str, path: Path, wanted: Sequence[str], roles: int, separator: str | None, is_scored: bool) -> list[Row]:
    """Return each row's source, target and category. Every row must have the first `roles` of them."""
    marker = None if separator or Path(path.name.removesuffix(".gz")).suffix.lower() == ".csv" else _marker(text)
    separator, rows = split_rows(text, path, separator or (BARS if marker == BARS else None), trim)
    between = SEPARATORS.get(separator, f"'{separator}'")
    if found := _header(rows, path, wanted, roles):
        index, places = found
        header = rows[index].cells
        body, width = [row for row in rows[index + 1 :] if row.cells != header], len(header)
    else:
        if marker and separator != BARS:
            raise InputError(
                f"{path} has no header, and every row has '{marker}'. If that is between the columns, set "
                f"data.separator = '{marker}'; if not, set it to what is."
            )
        places = columns.unnamed(3, wanted, str(path))
        titles = next((index for index, row in enumerate(rows[: MAX_TITLES + 1]) if any(row.cells[1:])), 0)
        for line, cells in rows[:titles]:
            note(path, line, cells[0], TITLE)
        body = rows[titles:]
        width = max(Counter(len(row.cells) for row in body).most_common(1), default=(0, 0))[0]
        if width > 2 and not wanted and _is_numbered(body):
            raise InputError(
                f"{path}, line {body[0].line}: the first column counts the rows, and there is no header. Say which "
                'columns are the source and the target, as in data.columns = "2, 3".'
            )
    for line, cells in body:
        if len(cells) < roles:
            raise InputError(
                f"{path}, line {line}: the row has no {between}. Each row needs a source and a target, with a tab, a "
                "comma or a semicolon between them. Name any other separator in data.separator."
            )
        # With no header to count by, a row that is short of commas may be the only one that was split rightly.
        if any(cells[width:]) or (len(cells) < width and any(cells[1:]) and not found and separator != "\t"):
            raise InputError(
                f"{path}, line {line}: the row has {len(cells)} cells, but the table has {width} columns. Put quotes "
                f"round any cell that holds a {between}, and give every row the same columns."
            )
        if not found and any(cells[3:]):
            columns.unnamed(4, wanted, f"{path}, line {line}")
        cells[:] = columns.pick(cells, places)
    if not (found or wanted) and roles == 2:
        (columns.check_unnamed_references if is_scored else columns.check_unnamed)(body, path)
    if not found and (misplaced := [row.line for row in body if _names_the_roles(row.cells[:2])]):
        raise InputError(f"{path}, line {misplaced[0]}: this header has rows above it. Move it to the top.")
    return body


def _names_the_roles(cells: Sequence[str]) -> bool:
    return {cell.lower() for cell in cells} == set(ROLES[:2])


def _sample_lines(text: str) -> list[str]:
    return [line for line in text[:100_000].split("\n")[:SAMPLE_ROWS] if line.strip()]


def is_tabbed(text: str) -> bool:
    """Whether most lines have a tab between two cells. A stray tab does not make sentences a table."""
    lines = _sample_lines(text)
    return 2 * sum("\t" in line.strip() for line in lines) >= len(lines)


def shows_its_columns(text: str) -> bool:
    """Whether a text is plainly a table: by its tabs, its `|||`, a line such as `sep=,` or the usual names."""
    if is_tabbed(text) or _marker(text) == BARS or SEPARATOR_LINE.match(text):
        return True
    names = (re.split(r"[\t,;]", line.replace('"', "")) for line in _sample_lines(text)[: MAX_TITLES + 1])
    return any(columns.has_usual_names(cells) for cells in names)


def _marker(text: str) -> str | None:
    """Return a separator other than a CSV's that most rows have, unless most have a tab."""
    lines = _sample_lines(text)
    common = [mark for mark in ("\t", *MARKERS) if sum(mark in line for line in lines) > 0.6 * len(lines)]
    return common[0] if common and common[0] != "\t" and not SEPARATOR_LINE.match(text) else None


def _header(rows: Sequence[Row], path: Path, wanted: Sequence[str], roles: int) -> tuple[int, Places] | None:
    """The row that names the columns, and their places. A title may stand above it."""
    by_position = columns.positions(wanted)
    named = () if by_position else wanted
    first = next((row for row in rows if row.filled >= roles and not row.is_comment), None)
    fullest = 0
    for index, row in enumerate(rows[: MAX_TITLES + 1]):
        where = f"{path}, line {row.line}"
        if all((places := columns.match(row.cells, named, where))[:roles]):
            if row.filled <= fullest:
                if not named and {name_key(cell) for cell in columns.pick(row.cells, places[:roles])} != set(
                    ROLES[:roles]
                ):
                    raise InputError(
                        f"{where}: this row looks like a header, but a row above it is as full. If it is one, name "
                        "its columns source and target; if not, move it further down."
                    )
                for line, cells in rows[:index]:
                    note(path, line, " ".join(cells), "stands above the header, so it was taken for a title")
            return index, by_position or columns.require(row.cells, named, where, roles)
        fullest = max(fullest, 0 if row.is_comment or row.filled == 1 else row.filled)
    if first and not by_position and (named or {name_key(cell) for cell in first.cells} & set(ROLES[:2])):
        places = columns.require(first.cells, named, f"{path}, line {first.line}", roles)
        if (index := rows.index(first)) > MAX_TITLES:
            raise InputError(f"{path}, line {first.line}: {index} rows stand above this header. Remove them.")
        return index, places
    return None


def _is_numbered(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and any(
        all(row.cells[0] == str(number) for number, row in enumerate(rows, start)) for start in (0, 1)
    )


def note(path: Path | str, line: int, text: str, finding: str) -> None:
    logging.getLogger(__name__).warning(f"{path}, line {line}: '{text[:60]}' {finding}.")


def check_first_rows(splits: Mapping[str, Sequence[Example]], *, by_position: bool) -> None:
    """A header with unfamiliar names shows as a first row in words that no other example uses."""
    files = {rows[0].file: rows for rows in splits.values()}
    for first, *rest in files.values():
        words = {*first.source.split(), *first.target.split()}
        if first.line > MAX_TITLES or not all(words.isdisjoint(f"{row.source} {row.target}".split()) for row in rest):
            continue
        others = [rows for file, rows in files.items() if file != first.file]
        shared = any(
            rows[0][:2] == first[:2] and [r[:2] for r in rows[1:2]] != [r[:2] for r in rest[:1]] for rows in others
        )
        others_words = [word for row in rest[:SAMPLE_ROWS] for word in f"{row.source} {row.target}".split()]
        # Where most words occur once, as in a lexicon, a row of new words is nothing strange.
        strange = not by_position and len(set(others_words)) < len(others_words) / 2
        named = len(rest) >= MAX_TITLES and any(columns.match(first[:2], (), first.file))
        if shared or named or (strange and len(rest) >= MAX_TITLES):
            otherwise = "move it down" if shared or named else 'set it to their positions, as in "1, 2"'
            raise InputError(
                f"{first.file}, line {first.line}: the row '{first.source[:40]}', '{first.target[:40]}' looks like a "
                f"header. If it is one, set data.columns to the names of its columns; if not, {otherwise}."
            )
