"""The one reader of delimited text, for training data, contexts and results. docs/formats.md states its rules.

`split_table` finds the separator, the header and the rows. `parse_table` builds on it, to make a `Table` of numbers.
"""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple, Self

from cganalysis.io.errors import InputError, suggest
from cganalysis.io.numerals import MISSING, find_decimal_marks, is_number, parse
from cganalysis.io.text import MAX_BYTES, get_suffix, name_key, tidy

SEPARATOR_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon"}
BARS = "|||"
SEPARATOR_LINE = re.compile(r'\A"?sep=([^\n"])"?[\t,; ]*$', re.IGNORECASE | re.MULTILINE)
"""Excel's way to declare the separator, as in `sep=;`."""
QUOTED_TSV_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')
QUOTED_CSV_CELL = re.compile(r'(?<![^,;\n])"(?:[^"]|"")*+"(?![^,;\n])')
MAX_TITLES = 10
SAMPLE_ROWS = 1000
SAMPLE_CHARACTERS = 1 << 20
"""The separator is chosen by the start of a file: at most this many rows, and about this many characters."""


class Row(NamedTuple):
    line: int
    """Where the row starts in the file, from 1."""
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of filled cells. The first always counts, since pandas and R leave their index without a name."""
        return 1 + sum(1 for cell in self.cells[1:] if cell)

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ")


class IsHeader(IntEnum):
    """A caller's answer to whether a row holds the names of columns."""

    NO = 0
    POSSIBLY = 1
    CERTAINLY = 2


class SplitText(NamedTuple):
    separator: str
    header: Row | None
    rows: list[Row]
    """Without titles, blank rows and repeats of the header. Their lengths are not yet checked."""


def split_table(
    text: str,
    path: Path,
    rate_header: Callable[[Row, Sequence[Row]], IsHeader],
    *,
    separator: str | None = None,
    option: str | None = None,
    clean: Callable[[str], str] = tidy,
) -> SplitText:
    """Split text into a header, if it has one, and rows of `clean` cells.

    `rate_header` gets a row and the few below it. `option` is the key with which a user can name the `separator`.
    """
    csv.field_size_limit(MAX_BYTES)
    declared = SEPARATOR_LINE.match(text)
    if declared:
        separator = separator or declared[1]
        text = text[declared.end() :]
    separator = separator or _find_separator(text, path, option)
    rows = _drop_left_margin(list(_split_rows(text, separator, path, clean)))
    header = _find_header(rows, path, rate_header)
    if header is None:
        return SplitText(separator, None, _drop_titles(rows, path))
    return SplitText(separator, header, [row for row in rows if row.line > header.line and row.cells != header.cells])


def sample_lines(text: str) -> list[str]:
    """Return the first lines that are not blank."""
    lines = _take_sample(text).split("\n")
    return list(islice(filter(str.strip, lines), SAMPLE_ROWS))


def most_lines_have(text: str, mark: str) -> bool:
    """Whether most lines have the mark within them. White space at their ends does not count."""
    lines = sample_lines(text)
    return sum(mark in line.strip() for line in lines) > len(lines) / 2


def count_columns(rows: Iterable[Row]) -> int:
    """Return the commonest number of cells in a row."""
    lengths = Counter(len(row.cells) for row in rows)
    return max(lengths, key=lengths.__getitem__, default=0)


def make_width_error(path: Path, row: Row, columns: int, separator: str) -> InputError:
    name = SEPARATOR_NAMES.get(separator, f"'{separator}'")
    return InputError(
        f"{path}, line {row.line}: the row has {len(row.cells)} cells, but the table has {columns} columns. Put quotes "
        f"round any cell that holds a {name}, and give every row the same columns."
    )


def note_title(path: Path, line: int, text: str) -> None:
    logging.getLogger(__name__).warning(f"{path}, line {line}: '{text[:60]}' was taken for a title, and left out.")


def _find_separator(text: str, path: Path, option: str | None) -> str:
    """Return a tab or `|||` if most rows have one, and else the separator that splits the most rows alike."""
    sample = _take_sample(text)
    if get_suffix(path) != ".tsv":  # A tab within a CSV's quotes, as in code, separates nothing.
        sample = QUOTED_CSV_CELL.sub('"text"', sample)
    if _most_rows_have_tabs(sample, path):
        return "\t"
    if get_suffix(path) != ".csv" and most_lines_have(sample, BARS):
        return BARS
    tabs, commas, semicolons = (_count_rows_split_alike(sample, separator, path) for separator in "\t,;")
    if tabs >= max(commas, semicolons):
        return "\t"
    if commas > semicolons:
        return ","
    has_only_decimal_commas = not re.search(r"(?<![0-9]),|,(?![0-9])", sample)
    if semicolons > commas or has_only_decimal_commas:
        return ";"
    remedy = f"set {option}, or start" if option else "start"
    raise InputError(
        f"{path} splits into columns as well at its commas as at its semicolons. To say which is the separator, "
        f"{remedy} the file with the line 'sep=,' or 'sep=;'."
    )


def _take_sample(text: str) -> str:
    """Return the text up to the first line end after `SAMPLE_CHARACTERS`."""
    end = text.find("\n", SAMPLE_CHARACTERS)
    return text if end < 0 else text[: end + 1]


def _most_rows_have_tabs(text: str, path: Path) -> bool:
    rows = list(islice(_split_rows(text, "\t", path, str.strip), SAMPLE_ROWS))
    with_tabs = [row for row in rows if len(row.cells) - row.cells.count("") > 1]
    return len(with_tabs) > len(rows) / 2


def _count_rows_split_alike(text: str, separator: str, path: Path) -> int:
    """Return the largest number of rows that the separator splits into equally many cells, two or more."""
    lengths: Counter[int] = Counter()
    with suppress(InputError):  # Rows after a quote that makes no sense with this separator do not count.
        for row in islice(_split_rows(text, separator, path, str.strip), SAMPLE_ROWS):
            lengths[len(row.cells)] += 1
    del lengths[1]
    return max(lengths.values(), default=0)


def _split_rows(text: str, separator: str, path: Path, clean: Callable[[str], str]) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    is_csv_separator = len(separator) == 1 and separator not in ' "'
    if not is_csv_separator or (separator == "\t" and not _has_csv_quotes(text)):
        for line, content in enumerate(text.split("\n"), start=1):
            cells = [clean(cell) for cell in content.split(separator)]
            if any(cells):
                yield Row(line, cells)
        return
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw_cells in reader:
            cells = [clean(cell) for cell in raw_cells]
            if any(cells):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a cell opens with a quote but does not end with one. Put such a cell in quotes "
            'and double the quotes within it ("""hi"" she said"), or save the file with tabs.'
        ) from None


def _has_csv_quotes(text: str) -> bool:
    """Whether a CSV writer put the quotes in this tab-separated text. Otherwise they belong to its cells.

    A writer leaves no quote outside a quoted cell, and quotes either all text or only the cells that need it.
    """
    if '"' not in text:
        return False
    quoted_cells = QUOTED_TSV_CELL.findall(text)
    unquoted = QUOTED_TSV_CELL.sub("", text)
    # A "cell" with both a tab and a line break is several rows, between two quotes that happen to pair up.
    if '"' in unquoted or any("\t" in cell and "\n" in cell for cell in quoted_cells):
        return False
    # R quotes all text, but not its comments, truth values, missing values and exponents.
    unquoted = re.sub(r"(?m)^# .*|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=[0-9])[eE](?=[+-]?[0-9])", "", unquoted)
    quotes_all_text = not re.search(r"[^\W\d_]", unquoted)
    return quotes_all_text or all(re.search(r'["\t\n,;]', cell) for cell in quoted_cells)


def _drop_left_margin(rows: list[Row]) -> list[Row]:
    """Drop the empty columns on the left, which a spreadsheet saves if its table does not start in the first."""
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line, row.cells[1:]) for row in rows]
    return rows


def _find_header(rows: list[Row], path: Path, rate_header: Callable[[Row, Sequence[Row]], IsHeader]) -> Row | None:
    """Return the surest header among the top rows. Of equally sure ones, return the widest, and then the first.

    The rows above it are titles. One that is as wide as the table may be data, so it is noted or refused.
    """
    top = list(islice((row for row in rows if not row.is_comment), MAX_TITLES + 2))
    ratings = [rate_header(row, top[index + 1 :]) for index, row in enumerate(top[: MAX_TITLES + 1])]
    candidates = [index for index, rating in enumerate(ratings) if rating != IsHeader.NO]
    if not candidates:
        return None
    index = max(candidates, key=lambda index: (ratings[index], top[index].width))
    header = top[index]
    table_width = min(row.width for row in top[index : index + 2])
    for title in top[:index]:
        if title.width < table_width:
            continue
        if title.width > 1 and ratings[index] != IsHeader.CERTAINLY:
            raise InputError(
                f"{path}, line {header.line}: this row looks like a header, but line {title.line} is as wide as the "
                "table. If that line is a title, start it with '# '. If not, put a header with a name for every "
                "column in the first line."
            )
        note_title(path, title.line, " ".join(title.cells))
    return header


def _drop_titles(rows: list[Row], path: Path) -> list[Row]:
    """In a table with no header and several columns, the titles are the top rows that have one cell."""
    count = next((index for index, row in enumerate(rows[: MAX_TITLES + 1]) if row.width > 1), 0)
    for title in rows[:count]:
        if not title.is_comment:
            note_title(path, title.line, title.cells[0])
    return rows[count:]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Cells stay text until a column is asked for as numbers."""

    path: Path
    separator: str
    names: list[str]
    """As the header spells them. A column that it does not name is `column N`, from 1."""
    rows: list[list[str]]
    """At least one, each with a cell for every name."""
    origins: list[str]
    """Where each row is from, for messages: usually its file and line."""

    @classmethod
    def from_records(
        cls, path: Path, records: Sequence[Mapping[str, str]], origins: list[str], separator: str = ","
    ) -> Self:
        names = list(dict.fromkeys(name for record in records for name in record))
        rows = [[record.get(name, "") for name in names] for record in records]
        return cls(path, separator, names, rows, origins)

    def to_records(self) -> list[dict[str, str]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.rows]

    def find(self, name: str) -> str | None:
        """Return the header's spelling of `name`, ignoring case, spaces, hyphens and underscores."""
        found = [own for own in self.names if own == name]
        if not found:
            found = [own for own in self.names if name_key(own) == name_key(name)]
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the columns '{found[0]}' and '{found[1]}' could each be '{name}'. Rename one."
            )
        return found[0] if found else None

    def text(self, name: str) -> list[str]:
        own = self.find(name)
        if own is None:
            raise InputError(f"{self.path} has no column '{name}'. {suggest(name, self.names)}")
        index = self.names.index(own)
        return [row[index] for row in self.rows]

    def is_numeric(self, name: str) -> bool:
        """Whether most values are numbers. `numbers` names the line of any that is not."""
        given = [cell for cell in self.text(name) if cell.lower() not in MISSING]
        return sum(map(is_number, given)) > len(given) / 2

    def numbers(self, name: str) -> list[float]:
        """Return a column as numbers: NaN for a missing value such as an empty cell or `NA`, and 0.45 for `45%`."""
        cells = self.text(name)
        shown = find_decimal_marks(cells)
        if len(shown) > 1:
            first, second = shown.values()
            raise self._fault(name, second, f"has another decimal mark than '{first}'. Use the same one throughout")
        marks = list(shown) or self._possible_marks
        values = {cell: self._parse_cell(name, cell, marks) for cell in dict.fromkeys(cells)}
        if any(cell.endswith("%") for cell in values):
            for cell, value in values.items():
                if abs(value) > 0 and not cell.endswith("%"):
                    raise self._fault(name, cell, "has no percent sign, but other cells do. Give it to all or none")
        return [values[cell] for cell in cells]

    def _parse_cell(self, name: str, cell: str, marks: Sequence[str]) -> float:
        """Return the cell's number, which must be the same with each of the decimal marks."""
        value, *others = (parse(cell, mark) for mark in marks)
        if value is None:
            raise self._fault(name, cell, "is not a number. Correct it, or leave the cell empty")
        if others and cell.lower() not in MISSING and others[0] != value:
            raise self._fault(
                name,
                cell,
                f"could be {value:g} or {others[0]:g}. Save the numbers without thousands separators, and with "
                "other than three decimals",
            )
        return value

    @cached_property
    def _possible_marks(self) -> list[str]:
        """The decimal marks that a column may have if it shows none itself, as one of `1,234` and `2,500`."""
        cells = {cell for row in self.rows for cell in row}
        shown = find_decimal_marks(cells)
        if len(shown) == 1:
            return list(shown)
        # Semicolons separate cells in the countries where a point groups digits.
        in_doubt = self.separator == ";" or any("," in cell and is_number(cell) for cell in cells)
        return [".", ","] if in_doubt else ["."]

    def _fault(self, name: str, cell: str, problem: str) -> InputError:
        origin = self.origins[self.text(name).index(cell)]
        return InputError(f"{origin}: '{cell[:60]}' in the column '{self.find(name)}' {problem}.")


def parse_table(
    text: str, path: Path, *, needs_header: bool = True, is_usual_name: Callable[[str], bool] | None = None
) -> Table:
    """Parse a table whose header, unlike its rows, has no numbers or has two usual names. With both, it is certain."""

    def rate_header(row: Row, below: Sequence[Row]) -> IsHeader:
        is_title = row.width == 1 and any(other.width > 1 for other in below)
        if is_title:
            return IsHeader.NO
        has_no_numbers = _has_no_numbers(row, below)
        has_usual_names = is_usual_name is not None and sum(map(is_usual_name, row.cells)) >= 2
        if has_no_numbers and has_usual_names:
            return IsHeader.CERTAINLY
        return IsHeader.POSSIBLY if has_no_numbers or has_usual_names else IsHeader.NO

    _check_decimal_commas(text, path)
    separator, header, rows = split_table(_replace_spaces_with_tabs(text, path), path, rate_header)
    if header is None:
        header, rows = _take_commented_header(rows)
    if not rows:
        raise InputError(f"{path} holds no rows of data. Give it a header and at least one row.")
    if header is None and needs_header:
        number = next(filter(str.isdecimal, rows[0].cells[1:]), None)
        hint = f" If this is the header and its numbers are seeds, write {number} as seed{number}." if number else ""
        raise InputError(
            f"{path}, line {rows[0].line}: the data starts with no header. Give every column a name that is not a "
            f"number.{hint}"
        )
    if header and header.cells[0] == "0":
        logging.getLogger(__name__).warning(f"{path}, line {header.line}: 0, 1, ... was read as pandas' header.")
        header = None
    names = header.cells if header else [""] * count_columns(rows)
    _check_lengths(rows, names, path, separator)
    padded = [row.cells + [""] * (len(names) - len(row.cells)) for row in rows]
    kept = [index for index, name in enumerate(names) if name or any(cells[index] for cells in padded)]
    return Table(
        path,
        separator,
        names=[names[index] or f"column {index + 1}" for index in kept],
        rows=[[cells[index] for index in kept] for cells in padded],
        origins=[f"{path}, line {row.line}" for row in rows],
    )


def _has_no_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row holds no number. pandas's 0, 1, 2, ... are names, after its unnamed index or above decimals."""
    numbers = {index: cell for index, cell in enumerate(row.cells) if is_number(cell)}
    if not numbers:
        return any(cell.lower() not in MISSING for cell in row.cells)
    if list(numbers.values()) != [str(number) for number in range(len(numbers))] or not below:
        return False
    if not row.cells[0]:
        return True
    under = [cell for index, cell in enumerate(below[0].cells) if index in numbers]
    return len(under) == len(numbers) > 1 and all("." in cell for cell in under)


def _take_commented_header(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """Return the header if it is the last comment above the rows, as `numpy.savetxt` writes it, and the rows."""
    comments = list(takewhile(lambda row: row.is_comment, rows))
    rows = rows[len(comments) :]
    if not (comments and rows and len(comments[-1].cells) == len(rows[0].cells)):
        return None, rows
    line, (first, *others) = comments[-1]
    return Row(line, [first.removeprefix("# "), *others]), rows


def _check_lengths(rows: Sequence[Row], names: Sequence[str], path: Path, separator: str) -> None:
    needed = max((index + 1 for index, name in enumerate(names) if name), default=len(names))
    # Some programs leave out the tabs before empty last cells, but none leaves out commas.
    shortest = min(needed, 2) if separator == "\t" else needed
    for row in rows:
        if len(row.cells) < shortest:
            raise InputError(
                f"{path}, line {row.line}: the row ends after {len(row.cells)} of the table's {needed} columns. "
                "Complete it, or delete it."
            )
        if any(row.cells[len(names) :]):
            raise make_width_error(path, row, len(names), separator)


def _check_decimal_commas(text: str, path: Path) -> None:
    """Refuse a name above lines such as `0,5`, which could be one column or two."""
    pair = re.search(r"(?m)^ *-?[0-9]+,[0-9]+%? *$", text)
    above = text[: pair.start()] if pair else ""
    has_name = re.search(r"(?m)^[^\W\d]", above)
    if has_name and not re.search(r"[\t,;]", above):
        line = above.count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is either one column with decimal commas, or two without names. Start the "
            "file with the line 'sep=;' for the first, or name both columns."
        )


def _replace_spaces_with_tabs(text: str, path: Path) -> str:
    """Put tabs between numbers that are separated by spaces, as `numpy.savetxt` writes them."""
    lines = [line for line in sample_lines(text) if not line.startswith("#")]
    if not lines or re.search(r"[\t,;]", "".join(lines)) or SEPARATOR_LINE.match(text):
        return text
    rows = [line.split() for line in lines[1:] or lines]  # The first line may be a header.
    whole_rows = rows[:-1] or rows  # The last may be cut short.
    if any(len(row) == 1 or None in (parse(cell, ".") for cell in row) for row in whole_rows):
        return text
    if all(is_number(" ".join(row)) for row in rows):
        if len({len(line.split()) for line in lines}) > 1:
            return text
        raise InputError(
            f"{path}: the spaces in '{' '.join(rows[0])}' may separate columns or group digits. Put commas or tabs "
            "between columns, and no spaces within numbers."
        )
    return "\n".join("\t".join(line.split()).replace("#\t", "# ", 1) for line in text.split("\n"))
