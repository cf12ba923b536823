"""A delimited file's rows as sources, targets and categories, and the checks that a file without a header needs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from cganalysis.io.tables import (
    BARS,
    MAX_TITLES,
    SAMPLE_ROWS,
    SEPARATOR_LINE,
    SEPARATOR_NAMES,
    IsHeader,
    Row,
    count_columns,
    make_width_error,
    most_lines_have,
    sample_lines,
    split_table,
)
from cganalysis.io.text import get_suffix, name_key, trim
from cgjax.data import columns
from cgjax.data.benchmark import Example
from cgjax.data.columns import ROLES
from cgjax.errors import InputError

HANDWRITTEN_SEPARATORS = ("||", " => ", " -> ", " \N{RIGHTWARDS ARROW} ", " ::: ", " :: ", " | ", " ### ")
"""What people put between columns by hand. Each also occurs within text, so the user has to name it."""


def read_rows(
    text: str, path: Path, wanted: Sequence[str], separator: str | None, *, needs_target: bool, is_scored: bool
) -> list[Row]:
    """Return each row's source, target and category. `is_scored` says that the file is an evaluation set."""
    positions = columns.parse_positions(wanted)
    names = () if positions else wanted
    own_names = set(ROLES[:2] if needs_target else ROLES[:1])

    def rate_header(row: Row, below: Sequence[Row]) -> IsHeader:
        if not columns.has_roles(row.cells, names, needs_target):
            return IsHeader.NO
        # A synonym such as `in` or `answer` may also be a word of the data.
        is_certain = names or own_names <= {name_key(cell) for cell in row.cells}
        return IsHeader.CERTAINLY if is_certain else IsHeader.POSSIBLY

    option = "data.separator" if needs_target else None
    table = split_table(text, path, rate_header, separator=separator, option=option, clean=trim)
    if table.header:
        places = positions or columns.require(
            table.header.cells, names, f"{path}, line {table.header.line}", needs_target
        )
        _check_lengths(table.rows, len(table.header.cells), path, table.separator, needs_target)
        return [Row(line, columns.pick(cells, places)) for line, cells in table.rows]

    if not positions:
        _check_no_names_are_missing(table.rows, path, names, needs_target)
    if not separator and table.separator != BARS:
        _check_no_handwritten_separator(text, path)
    _check_lengths(table.rows, count_columns(table.rows), path, table.separator, needs_target)
    _check_no_row_is_short(table.rows, path, table.separator)
    if not wanted:
        _check_default_order(table.rows, path)
    places = columns.place_unnamed(len(ROLES), wanted, str(path))
    rows = [Row(line, columns.pick(cells, places)) for line, cells in table.rows]
    _check_no_header_below(rows, path)
    if needs_target and not wanted and is_scored:
        _check_unnamed_references(rows, path)
    elif needs_target and not wanted:
        _check_unnamed_targets(rows, path)
    return rows


def is_plainly_a_table(text: str) -> bool:
    """Whether a text shows that it has columns: by its tabs, its `|||`, a line such as `sep=,` or the usual names."""
    if most_lines_have(text, "\t") or most_lines_have(text, BARS) or SEPARATOR_LINE.match(text):
        return True
    top = (re.split(r"[\t,;]", line.replace('"', "")) for line in sample_lines(text)[: MAX_TITLES + 1])
    return any(columns.has_roles(cells, (), needs_target=True) for cells in top)


def check_no_unknown_header(splits: Mapping[str, Sequence[Example]], *, by_position: bool) -> None:
    """Refuse a first example that is in truth a header, with names that `data.columns` would have to give."""
    files = {examples[0].file: examples for examples in splits.values()}
    for examples in files.values():
        first = examples[0]
        if first.line > MAX_TITLES or not _shares_no_word(first, examples[1:]):
            continue
        is_long = len(examples) > MAX_TITLES
        starts_another_file = any(_have_only_first_row_in_common(examples, other) for other in files.values())
        if starts_another_file or (is_long and any(map(columns.is_usual_name, first[:2]))):
            otherwise = "move it down"
        elif is_long and not by_position and _others_share_words(examples):
            otherwise = 'set it to their positions, as in "1, 2"'
        else:
            continue
        raise InputError(
            f"{first.file}, line {first.line}: the row '{first.source[:40]}', '{first.target[:40]}' looks like a "
            f"header. If it is one, set data.columns to the names of its columns; if not, {otherwise}."
        )


def _split_words(example: Example) -> set[str]:
    return {*example.source.split(), *example.target.split()}


def _shares_no_word(example: Example, others: Sequence[Example]) -> bool:
    words = _split_words(example)
    return all(words.isdisjoint(_split_words(other)) for other in others)


def _have_only_first_row_in_common(examples: Sequence[Example], others: Sequence[Example]) -> bool:
    """Whether two files start with one row and then part. Copies of a file start with the same two."""
    own, theirs = ([(example.source, example.target) for example in rows[:2]] for rows in (examples, others))
    return own[0] == theirs[0] and own != theirs


def _others_share_words(examples: Sequence[Example]) -> bool:
    """Whether nine in ten of the other examples have a word in common with another. In a lexicon, few have."""
    words = [_split_words(example) for example in examples[1 : SAMPLE_ROWS + 1]]
    rows_with = Counter(word for own in words for word in own)
    sharing = [own for own in words if any(rows_with[word] > 1 for word in own)]
    return len(sharing) >= 0.9 * len(words)


def _check_lengths(rows: Sequence[Row], width: int, path: Path, separator: str, needs_target: bool) -> None:
    for row in rows:
        if needs_target and len(row.cells) < 2:
            name = SEPARATOR_NAMES.get(separator, f"'{separator}'")
            raise InputError(
                f"{path}, line {row.line}: the row has no {name}. Each row needs a source and a target, with a tab, a "
                "comma or a semicolon between them. Name any other separator in data.separator."
            )
        if any(row.cells[width:]):
            raise make_width_error(path, row, width, separator)


def _check_no_row_is_short(rows: Sequence[Row], path: Path, separator: str) -> None:
    """With no header to count by, a row that is short of commas may be the only one that was split rightly."""
    if separator == "\t":
        return
    width = count_columns(rows)
    for row in rows:
        if len(row.cells) < width and row.width > 1:
            raise make_width_error(path, row, width, separator)


def _check_no_names_are_missing(rows: Sequence[Row], path: Path, names: Sequence[str], needs_target: bool) -> None:
    """No header was found. If the first row was meant as one, say which column it lacks."""
    first = next((row for row in rows if not row.is_comment and (row.width > 1 or not needs_target)), None)
    if first and (names or any(name_key(cell) in ROLES[:2] for cell in first.cells)):
        columns.require(first.cells, names, f"{path}, line {first.line}", needs_target)
        raise InputError(f"{path}, line {first.line}: more than {MAX_TITLES} rows are above this header. Remove them.")


def _check_no_handwritten_separator(text: str, path: Path) -> None:
    if get_suffix(path) == ".csv" or most_lines_have(text, "\t") or SEPARATOR_LINE.match(text):
        return
    for mark in HANDWRITTEN_SEPARATORS:
        if most_lines_have(text, mark):
            raise InputError(
                f"{path} has no header, and most rows have '{mark}'. If that is between the columns, set "
                f"data.separator = '{mark}'; if not, set it to what is."
            )


def _check_default_order(rows: Sequence[Row], path: Path) -> None:
    """Refuse columns that cannot be a source, a target and a category: too many, or the first is a row number."""
    if len(rows) > 1 and count_columns(rows) > 2 and (_counts_rows(rows, start=0) or _counts_rows(rows, start=1)):
        raise InputError(
            f"{path}, line {rows[0].line}: the first column counts the rows, and there is no header. Say which "
            'columns are the source and the target, as in data.columns = "2, 3".'
        )
    for row in rows:
        if any(row.cells[len(ROLES) :]):
            raise columns.make_too_many_error(f"{path}, line {row.line}")


def _counts_rows(rows: Sequence[Row], start: int) -> bool:
    return all(row.cells[0] == str(number) for number, row in enumerate(rows, start))


def _check_no_header_below(rows: Sequence[Row], path: Path) -> None:
    for line, (source, target, _) in rows:
        if source.lower() in ROLES and {source.lower(), target.lower()} == {"source", "target"}:
            raise InputError(f"{path}, line {line}: this header has rows above it. Move it to the top.")


def _check_unnamed_targets(rows: Sequence[Row], path: Path) -> None:
    """Refuse columns that were taken in order, if most sources then have several targets."""
    first_targets: dict[str, str] = {}
    ambiguous = set()
    for _, (source, target, _) in rows:
        if _differ(first_targets.setdefault(source, target), target):
            ambiguous.add(source)
    if not ambiguous or sum(row.cells[0] in ambiguous for row in rows) <= len(rows) / 2:
        return
    shown = "; ".join(
        ", ".join(f"{role} '{cell[:40]}'" for role, cell in zip(ROLES, row.cells, strict=True) if cell)
        for row in rows[:3]
    )
    raise InputError(
        f"{path}: the columns have no names, and most rows share their source with a row that has another target, "
        f"so the columns may mean something else. The first rows were read as: {shown}. Say what they are with "
        'data.columns: "1+2, 3" joins the first two into the source, and "1, 2" keeps this reading.'
    )


def _check_unnamed_references(rows: Sequence[Row], path: Path) -> None:
    """Refuse an evaluation file whose third column decides the target, or a wrong target would pass as a reference."""
    first_rows: dict[str, Row] = {}
    for row in rows:
        source, target, category = row.cells
        first = first_rows.setdefault(source, row)
        _, first_target, first_category = first.cells
        if category != first_category and _differ(first_target, target):
            raise InputError(
                f"{path}, lines {first.line} and {row.line}: the source '{source[:40]}' has two targets, and the "
                f"third column differs too ('{first_category[:40]}', '{category[:40]}'). If the model needs that "
                'column, set data.columns = "1+3, 2". If both targets are right, set it to "1, 2, 3".'
            )


def _differ(first: str, second: str) -> bool:
    """Whether two targets differ in more than the numbers of their variables, which ReCOGS draws several times."""
    if first == second:
        return False
    return " " not in first or re.sub(r"\b\d+\b", "", first) != re.sub(r"\b\d+\b", "", second)
