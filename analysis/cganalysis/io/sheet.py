"""A delimited file with named columns. Cells stay text until a column is asked for as numbers."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cganalysis.io.delimited import SEPARATORS, Row, split_rows
from cganalysis.io.errors import InputError, suggest
from cganalysis.io.numerals import MISSING, is_number, marks_shown, parse
from cganalysis.io.text import UTF8, name_key, read_text

SUMMARIES = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    separator: str
    names: list[str]
    """As the header spells them. A column that it does not name is `column N`, from 1."""
    rows: list[Row]
    """At least one, each with a cell for every name."""
    origins: list[str] | None = None
    """Where each row is from, if that is not a line of `path`."""

    def origin(self, row: int) -> str:
        return self.origins[row] if self.origins else f"{self.path}, line {self.rows[row].line}"

    def find(self, name: str) -> str | None:
        """Return the header's spelling of `name`, ignoring case, spaces, hyphens and underscores."""
        found = [own for own in self.names if own == name] or [
            own for own in self.names if name_key(own) == name_key(name)
        ]
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the columns '{found[0]}' and '{found[1]}' could each be '{name}'. Rename one."
            )
        return found[0] if found else None

    def text(self, name: str) -> list[str]:
        if (own := self.find(name)) is None:
            raise InputError(f"{self.path} has no column '{name}'. {suggest(name, self.names)}")
        place = self.names.index(own)
        return [row.cells[place] for row in self.rows]

    def is_numeric(self, name: str) -> bool:
        """Whether most values are numbers. `numbers` names the line of any that is not."""
        given = [cell for cell in self.text(name) if cell.lower() not in MISSING]
        return sum(map(is_number, given)) > len(given) / 2

    def numbers(self, name: str) -> list[float]:
        """Return a column as numbers: NaN for a missing value such as an empty cell or `NA`, and 0.45 for `45%`."""
        cells = self.text(name)
        shown = marks_shown(cells)
        if len(shown) > 1:
            first, second = shown.values()
            raise self._fault(name, second, f"has another decimal mark than '{first}'. Use the same one throughout")
        marks = list(shown) or self._possible_marks
        values: dict[str, float] = {}
        for cell in dict.fromkeys(cells):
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
            values[cell] = value
        if any(cell.endswith("%") for cell in values):
            for cell, value in values.items():
                if abs(value) > 0 and not cell.endswith("%"):
                    raise self._fault(name, cell, "has no percent sign, but other cells do. Give it to all or none")
        return [values[cell] for cell in cells]

    @cached_property
    def _possible_marks(self) -> list[str]:
        """The decimal marks that a column may have if it shows none itself, as one of `1,234` and `2,500`."""
        cells = {cell for row in self.rows for cell in row.cells}
        if len(shown := marks_shown(cells)) == 1:
            return list(shown)
        # Semicolons separate cells in the countries where a point groups digits.
        in_doubt = self.separator == ";" or any("," in cell and is_number(cell) for cell in cells)
        return [".", ","] if in_doubt else ["."]

    def _fault(self, name: str, cell: str, problem: str) -> InputError:
        origin = self.origin(self.text(name).index(cell))
        return InputError(f"{origin}: '{cell[:60]}' in the column '{self.find(name)}' {problem}.")


def read_sheet(path: Path, encoding: str = UTF8, *, header_optional: bool = False, totals: bool = False) -> Sheet:
    """Read a table, skipping titles and comments above its header, blank rows, empty margins and repeated headers.

    A last row of totals is refused, unless `totals` says that the caller looks for such rows itself.
    """
    separator, rows = split_rows(_spaces_as_tabs(read_text(path, encoding, option="--encoding")), path)
    header, body = _find_header(rows, path)
    if not body:
        raise InputError(f"{path} holds no rows of data. Give it a header and at least one row.")
    if header is None and not header_optional:
        number = next(filter(str.isdecimal, body[0].cells[1:]), None)
        raise InputError(
            f"{path}, line {body[0].line}: the data starts with no header. Give every column a name."
            + (f" If this is the header and its numbers are seeds, write {number} as seed{number}." if number else "")
        )
    names = [header.cells[0].removeprefix("# "), *header.cells[1:]] if header else [""] * len(body[0].cells)
    # Some programs leave out the tabs before empty last cells, but none leaves out commas.
    least = max((place + 1 for place, name in enumerate(names) if name), default=1)
    for line, cells in body:
        if len(cells) < (min(least, 2) if separator == "\t" else least):
            raise InputError(
                f"{path}, line {line}: the row ends after {len(cells)} of the table's {least} columns. Complete it, "
                "or delete it."
            )
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: the row has {len(cells)} cells, but the table has {len(names)} columns. Put "
                f"quotes round any cell that holds a {SEPARATORS.get(separator, 'separator')}."
            )
    labels = [name_key(row.cells[0]).rstrip(":") for row in body]
    if not totals and labels[-1] in SUMMARIES and SUMMARIES.isdisjoint(labels[:-1]):
        raise InputError(f"{path}, line {body[-1].line}: '{body[-1].cells[0]}' starts a summary row. Delete that row.")
    body = [Row(line, cells + [""] * (len(names) - len(cells))) for line, cells in body]
    kept = [place for place, name in enumerate(names) if name or any(row.cells[place] for row in body)]
    return Sheet(
        path,
        separator,
        [names[place] or f"column {place + 1}" for place in kept],
        [Row(line, [cells[place] for place in kept]) for line, cells in body],
    )


def _spaces_as_tabs(text: str) -> str:
    """Put tabs between numbers that are separated by spaces, as `numpy.savetxt` writes them."""
    lines = [line for line in text[:1_000_000].split("\n")[:1000] if line.strip() and not line.startswith("#")]
    rows = [line.split() for line in lines[1:] or lines]
    if (
        any(separator in line for line in lines for separator in SEPARATORS)
        or all(len(row) == 1 or is_number(" ".join(row)) for row in rows)  # Spaces may also group digits.
        or not all(parse(cell, ".") is not None for row in rows[:-1] or rows for cell in row)
    ):
        return text
    return "\n".join("\t".join(line.split()).replace("#\t", "# ", 1) for line in text.split("\n"))


def _find_header(rows: list[Row], path: Path) -> tuple[Row | None, list[Row]]:
    """The first row that names every well-filled column, if it comes before the numbers; and the rows of data."""
    plain = [row for row in rows[:1000] if not row.is_comment]
    counts = Counter(place for row in plain for place, cell in enumerate(row.cells) if cell)
    # pandas and R leave their first column, the index, without a name.
    needed = {place for place, count in counts.items() if place and count > len(plain) / 2}

    def names_all(row: Row) -> bool:
        return all(place < len(row.cells) and row.cells[place] for place in needed)

    for index, row in enumerate(rows):
        if row.is_comment:
            continue
        numeric = [is_number(cell) for cell in row.cells if cell]
        # pandas names the columns of a bare array 0, 1, ..., after an index without a name.
        counts_up = row.cells == ["", *map(str, range(len(row.cells) - 1))]
        if sum(numeric) > len(numeric) / 2 and (row.filled > 1 or not needed) and not counts_up:
            above = rows[index - 1] if index else None
            if above and above.is_comment and len(above.cells) == len(row.cells):  # As NumPy writes a header.
                return above, rows[index:]
            if above and not above.is_comment and len(above.cells) == 1 and len(row.cells) == 2:
                raise InputError(
                    f"{path}, line {row.line}: this is either one column with decimal commas, or two without names. "
                    "Start the file with the line 'sep=;' for the first, or name both columns."
                )
            return None, rows[index:]
        if names_all(row):
            return row, [other for other in rows[index + 1 :] if other.cells != row.cells]
    return None, []
