"""Decides which of a table's columns hold the source, the target and the category."""

import re
from collections.abc import Sequence
from pathlib import Path

from cganalysis.io.delimited import Row
from cganalysis.io.text import name_key
from cgjax.errors import InputError, suggest

ROLES = ("source", "target", "category")
SYNONYMS = (
    {"src", "input", "inputs", "in", "sentence", "command", "commands", "question", "text", "utterance", "prompt"},
    {"tgt", "targets", "output", "outputs", "out", "logicalform", "lf", "action", "actions", "query", "answer"}
    | {"parse", "completion", "references", "answers"},
    {"type", "group"},
)
INSTRUCTION = "instruction"
BESIDE_AN_INSTRUCTION = ({"input", "context"}, {"output", "response"}, set[str]())
"""Instruction data has its own usual names. It often has a `text` too, which holds the answer as well."""
CONTEXTS = {"context", "passage", "story"}
"""Columns without which a question has no one answer."""
Places = list[tuple[int, ...]]
"""For each role, the indices of the columns that are joined to give it. A role that no column has is empty."""


def positions(wanted: Sequence[str]) -> Places | None:
    """Return the columns' indices if `data.columns` gives positions, and None if it gives names."""
    roles = [[part.strip() for part in item.split("+")] for item in wanted]
    if not wanted or not all(part.isascii() and part.isdecimal() for parts in roles for part in parts):
        return None
    places = [tuple(int(part) - 1 for part in parts) for parts in roles]
    if any(-1 in each for each in places):
        raise InputError(f"data.columns = '{', '.join(wanted)}' has a column 0. Count the columns from 1.")
    return [*places, (), ()][:3]


def match(names: Sequence[str], wanted: Sequence[str], where: str) -> Places:
    """Find the columns with the `wanted` names or, if none are given, with the roles' own names or their synonyms."""
    keys = [name_key(name) for name in names]
    accepted = [_parts(item, keys) for item in wanted] + [[]] * (3 - len(wanted)) if wanted else _usual(keys)
    found = [[[place for place, key in enumerate(keys) if key in part] for part in parts] for parts in accepted]
    places: Places = [tuple(part[0] for part in parts) if all(parts) else () for parts in found]
    if places[0] and places[1]:  # Otherwise these may not be names at all.
        for role, parts in zip(ROLES, found, strict=True):
            for first, second, *_ in (part for part in parts if part[1:]):
                raise InputError(
                    f"{where}: the columns '{names[first]}' and '{names[second]}' could each be the {role}. "
                    f"Name just one column '{role}', or choose with data.columns."
                )
    return places


def has_usual_names(names: Sequence[str]) -> bool:
    """Whether these could be the names of a table's columns, with those of a source and a target among them."""
    keys = [name_key(name) for name in names]
    return all(not part.isdisjoint(keys) for role in _usual(keys)[:2] for part in role)


def _parts(item: str, keys: Sequence[str]) -> list[set[str]]:
    """The columns that an item of `data.columns` joins with `+`, unless one column has that whole name."""
    return [{name_key(part)} for part in ([item] if name_key(item) in keys else item.split("+"))]


def _usual(keys: Sequence[str]) -> list[list[set[str]]]:
    instructed = INSTRUCTION in keys
    accepted = [
        {role} if role in keys else (instructed and beside.intersection(keys)) or synonyms
        for role, synonyms, beside in zip(ROLES, SYNONYMS, BESIDE_AN_INSTRUCTION, strict=True)
    ]
    if not instructed or "source" in keys:
        return [[each] for each in accepted]
    rest = (accepted[0] - {"text", "prompt"}).intersection(keys)
    return [[{INSTRUCTION}, *[rest] * bool(rest)], *([each] for each in accepted[1:])]


def require(names: Sequence[str], wanted: Sequence[str], where: str, roles: int = 2) -> Places:
    """As `match`, where the first `roles` roles and every wanted name must be there."""
    places = match(names, wanted, where)
    for index in range(max(len(wanted), 2) if roles == 2 else roles):
        if places[index]:
            continue
        if wanted:
            name = next(part.strip() for part in wanted[index].split("+") if not match(names, [part], where)[0])
            raise InputError(f"{where}: there is no column '{name}'. {suggest(name, names)}")
        raise InputError(
            f"{where}: there is no {ROLES[index]} column among {', '.join(names[:20])}. Name one '{ROLES[index]}', "
            'or set data.columns = "SOURCE, TARGET" to the names that they have.'
        )
    if not wanted and roles == 2:
        _check_context(names, places, where)
    return places


def _check_context(names: Sequence[str], places: Places, where: str) -> None:
    """Refuse to drop a question's context. Its answers in other contexts would then pass as references."""
    source, target = ("+".join(names[place] for place in own) for own in places[:2])
    for name in names:
        if name_key(name) in CONTEXTS and name_key(source) == "question":
            raise InputError(
                f"{where}: the column '{name}' would be left out. If the model needs it, set data.columns = "
                f'"{name}+{source}, {target}"; if not, set it to "{source}, {target}".'
            )


def pick(cells: Sequence[str], places: Places) -> list[str]:
    """Return a row's source, target and category. Columns are joined by a space."""
    picked = []
    for own in places:
        text = ""
        for place in own:
            if place < len(cells) and (cell := cells[place]):
                text = f"{text} {cell}" if text else cell
        picked.append(text)
    return picked


def unnamed(width: int, wanted: Sequence[str], where: str) -> Places:
    """Return the places in a row of `width` cells that have no names."""
    if places := positions(wanted):
        return places
    if wanted:
        raise InputError(f'{where}: the row has no names. Give data.columns as positions, such as "1, 2".')
    if width > 3:
        raise InputError(
            f"{where}: there are more than three columns. Add a header row that names the source and the target, or "
            'choose them with data.columns, such as "2, 3".'
        )
    return [(0,), (1,), (2,)]


def check_unnamed(rows: Sequence[Row], path: Path) -> None:
    """Refuse columns that were taken in order, if most sources then have several targets."""
    first: dict[str, str] = {}
    doubled = {cells[0] for _, cells in rows if _differ(first.setdefault(cells[0], cells[1]), cells[1])}
    if doubled and sum(cells[0] in doubled for _, cells in rows) > len(rows) / 2:
        shown = "; ".join(
            ", ".join(f"{role} '{cell[:40]}'" for role, cell in zip(ROLES, cells, strict=True) if cell)
            for _, cells in rows[:3]
        )
        raise InputError(
            f"{path}: the columns have no names, and most rows share their source with a row that has another target, "
            f"so the columns may mean something else. The first rows were read as: {shown}. Say what they are with "
            'data.columns: "1+2, 3" joins the first two into the source, and "1, 2" keeps this reading.'
        )


def check_unnamed_references(rows: Sequence[Row], path: Path) -> None:
    """Refuse an evaluation file whose third column decides the target, or a wrong target would pass as a reference."""
    first: dict[str, Row] = {}
    for row in rows:
        other = first.setdefault(row.cells[0], row)
        if other.cells[2] != row.cells[2] and _differ(other.cells[1], row.cells[1]):
            raise InputError(
                f"{path}, lines {other.line} and {row.line}: the source '{row.cells[0][:40]}' has two targets, and the "
                f"third column differs too ('{other.cells[2][:40]}', '{row.cells[2][:40]}'). If the model needs that "
                'column, set data.columns = "1+3, 2". If both targets are right, set it to "1, 2, 3".'
            )


def _differ(first: str, second: str) -> bool:
    """Whether two targets differ in more than the numbers of their variables, which ReCOGS draws several times."""
    return first != second and (" " not in first or re.sub(r"\b\d+\b", "", first) != re.sub(r"\b\d+\b", "", second))
