"""A user's file of contexts, delimited or `.npy`, as columns of numbers, levels or sets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.io.errors import InputError, suggest
from cganalysis.io.numerals import MISSING, is_number
from cganalysis.io.tables import Table, parse_table
from cganalysis.io.text import UTF8, check_encoding, name_key, read_text, unescape_formula

MAX_TEXT_BYTES = 64 << 20
NOT_CONTEXT = frozenset({"id", "index", "unnamed:0", "poolrow", "poolradius", "episodes"})
"""The keys of names that a distance leaves out unless it is given them. `farthest` writes the last three."""
TOTALS = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})
MEMBERS = re.compile(r"[^\s,;|\[\]{}'\"]+")


@dataclass(frozen=True, eq=False)
class ContextFile:
    path: Path
    names: list[str]
    content: Table | np.ndarray

    def __len__(self) -> int:
        return len(self.content.rows if isinstance(self.content, Table) else self.content)

    @property
    def named(self) -> bool:
        return not all(map(_is_unnamed, self.names))

    @property
    def context_names(self) -> list[str]:
        """The columns that a distance uses by default. An unnamed first one among names is pandas' or R's index."""
        names = [name for name in self.names if name_key(name) not in NOT_CONTEXT]
        return names if all(map(_is_unnamed, names)) else [name for name in names if name != "column 1"]

    def find(self, name: str, *, by_place: bool = True) -> str | None:
        """Return the column with this name or, failing that, this position from 1."""
        found = self.content.find(name) if isinstance(self.content, Table) else None
        if found:
            return found
        place = name.removeprefix("column ")
        known = by_place and place.isdecimal() and 0 < int(place) <= len(self.names)
        return self.names[int(place) - 1] if known else None

    def column(self, name: str, *, by_place: bool = True) -> str:
        found = self.find(name, by_place=by_place)
        if found:
            return found
        hint = suggest(name, self.names[:50]) if self.named else f"Give a number from 1 to {len(self.names)}."
        raise InputError(f"{self.path} has no column '{name}'. {hint}")

    def place(self, row: int) -> str:
        """Return the file and line of a row, for a message."""
        if isinstance(self.content, Table):
            return self.content.origins[row]
        return f"{self.path}, row {row} (counting from 0)"

    def is_numeric(self, name: str) -> bool:
        return self.content.is_numeric(name) if isinstance(self.content, Table) else self.content.dtype.kind != "U"

    def is_all_numbers(self, name: str) -> bool:
        """Whether the levels can be compared as numbers, so that 1 is 1.0. A float would round a long identifier."""
        if not isinstance(self.content, Table):
            return self.is_numeric(name)
        cells = {cell for cell in self.content.text(name) if cell.lower() not in MISSING}
        return bool(cells) and all(is_number(cell) and not re.fullmatch(r"[0-9]{16,}", cell) for cell in cells)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        if not isinstance(self.content, Table):
            return self._array(names)
        values = np.column_stack([self.content.numbers(name) for name in names])
        self._refuse_faulty(~np.isfinite(values), names, "a finite number")
        return values

    def scores(self, name: str, minimum: float, maximum: float = np.inf) -> np.ndarray:
        """One column of numbers in a range. True and false count as 1 and 0."""
        values = self._read_scores(name)
        faulty = ~(np.isfinite(values) & (values >= minimum) & (values <= maximum))
        if faulty.any():
            row = int(faulty.argmax())
            top = f"to {maximum:g}" if maximum < np.inf else "up"
            raise InputError(f"{self.place(row)}: '{name}' is {values[row]:g}. Give a number from {minimum:g} {top}.")
        return values

    def levels(self, names: Sequence[str]) -> np.ndarray:
        if not isinstance(self.content, Table):
            return self._array(names).astype(str)
        values = np.array([[unescape_formula(cell) for cell in self.content.text(name)] for name in names]).T
        self._refuse_faulty(np.isin(np.char.lower(values), ("", "nan")), names, "a level")
        return values

    def sets(self, names: Sequence[str]) -> list[set[tuple[int, str]]]:
        """Return each row as the set of (column, member) for the members that its cells list."""
        columns = (
            [self.content.text(name) for name in names] if isinstance(self.content, Table) else self.levels(names).T
        )
        return [
            {(place, member) for place, cell in enumerate(cells) for member in MEMBERS.findall(cell)}
            for cells in zip(*columns, strict=True)
        ]

    def cells(self, name: str, rows: np.ndarray) -> list[Any]:
        """Return cells to write out again. Decimals become floats, so that they read the same in any locale."""
        if not isinstance(self.content, Table):
            values = self._array([name])[rows, 0]
            return (values.astype(int) if values.dtype == bool else values).tolist()
        text = self.content.text(name)
        fractional = any("." in cell or "," in cell for cell in text) and self.is_all_numbers(name)
        cells = self.content.numbers(name) if fractional else text
        return [cells[row] for row in rows]

    def _read_scores(self, name: str) -> np.ndarray:
        if not isinstance(self.content, Table):
            if not self.is_numeric(name):
                raise InputError(f"{self.path} holds text, so '{name}' is no score. Save numbers, or a CSV file.")
            return self._array([name])[:, 0].astype(float)
        words = np.char.lower(self.content.text(name))
        if np.isin(words, ("true", "false")).all():
            return (words == "true").astype(float)
        return np.array(self.content.numbers(name))

    def _array(self, names: Sequence[str]) -> np.ndarray:
        """Adjacent columns are returned as a view, and so stay on disk."""
        assert isinstance(self.content, np.ndarray)
        places = [int(name.split()[1]) - 1 for name in names]
        are_adjacent = places == list(range(places[0], places[-1] + 1))
        return self.content[:, places[0] : places[-1] + 1] if are_adjacent else self.content[:, places]

    def _refuse_faulty(self, faulty: np.ndarray, names: Sequence[str], wanted: str) -> None:
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            raise InputError(
                f"{self.place(row)}: the column '{names[column]}' needs {wanted}, but its value is missing, NaN or "
                "infinite. Fill it in, remove the row, or name the columns to use with --distance."
            )


def read_context_file(path: Path, encoding: str = UTF8) -> ContextFile:
    check_encoding(encoding, "--encoding")
    if path.suffix.lower() in (".npy", ".npz"):
        array = _read_array(path)
        return ContextFile(path, [f"column {place + 1}" for place in range(array.shape[1])], array)
    if path.is_file() and path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over 64 MiB, the limit for contexts as text. Save them with numpy.save, as .npy.")
    table = parse_table(read_text(path, encoding, option="--encoding"), path, needs_header=False)
    _check_no_totals(table)
    return ContextFile(path, table.names, table)


def _check_no_totals(table: Table) -> None:
    """Refuse a last row that starts with a word such as `Total`, unless that is a level of other rows too."""
    *others, last = (name_key(row[0]).rstrip(":") for row in table.rows)
    if last in TOTALS and TOTALS.isdisjoint(others):
        raise InputError(f"{table.origins[-1]}: '{table.rows[-1][0]}' starts a summary row. Delete that row.")


def _read_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except ValueError:
        raise InputError(
            f"{path} is not one whole array of numbers or text: it is cut short, an archive, or holds Python objects. "
            "Save it again with numpy.save, from an array of floats."
        ) from None
    if array.dtype.kind not in "biufU" or array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{path} holds an array of shape {array.shape} and type {array.dtype}. Save real numbers or text, with a "
            "row for each context and a column for each of its values."
        )
    return np.asarray(array).reshape(len(array), -1)


def _is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column [0-9]+", name))
