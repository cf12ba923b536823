"""Decides which of a table's columns hold the source, the target and the category.

Throughout, `wanted` is the items of `data.columns`, and `needs_target` is false for inputs to predict from.
"""

from collections.abc import Sequence

from cganalysis.io.text import name_key
from cgjax.errors import InputError, suggest

ROLES = ("source", "target", "category")
SYNONYMS = {
    "source": {
        *("src", "input", "inputs", "in", "sentence", "command", "commands", "question", "text", "utterance"),
        "prompt",
    },
    "target": {
        *("tgt", "targets", "output", "outputs", "out", "logicalform", "lf", "action", "actions", "query", "answer"),
        *("parse", "completion", "references", "answers"),
    },
    "category": {"type", "group"},
}
INSTRUCTION = "instruction"
BESIDE_AN_INSTRUCTION = {"source": {"input", "context"}, "target": {"output", "response"}, "category": set[str]()}
"""Instruction data has its own usual names. It often has a `text` too, which holds the answer as well."""
CONTEXTS = {"context", "passage", "story"}
"""Columns without which a question has no one answer."""
Places = list[tuple[int, ...]]
"""For each role, the indices of the columns that are joined to give it. A role that no column has is empty."""


def parse_positions(wanted: Sequence[str]) -> Places | None:
    """Return the columns' indices if `data.columns` gives positions, and None if it gives names."""
    items = [[part.strip() for part in item.split("+")] for item in wanted]
    if not items or not all(part.isascii() and part.isdecimal() for parts in items for part in parts):
        return None
    places = [tuple(int(part) - 1 for part in parts) for parts in items]
    if any(-1 in indices for indices in places):
        raise InputError(f"data.columns = '{', '.join(wanted)}' has a column 0. Count the columns from 1.")
    return places + [()] * (len(ROLES) - len(places))


def has_roles(names: Sequence[str], wanted: Sequence[str], needs_target: bool) -> bool:
    """Whether the names include a source's, and a target's if one is needed."""
    source, target, _ = _find_candidates(names, wanted)
    return bool(source) and (bool(target) or not needs_target)


def is_usual_name(name: str) -> bool:
    """Whether a source or a target is often called this."""
    return name_key(name) in {"source", "target", INSTRUCTION, *SYNONYMS["source"], *SYNONYMS["target"]}


def require(names: Sequence[str], wanted: Sequence[str], where: str, needs_target: bool = True) -> Places:
    """Return the places of the `wanted` names, or else of the usual ones. Refuse a missing or an ambiguous column."""
    candidates = _find_candidates(names, wanted)
    needed = max(len(wanted), 2) if needs_target else 1
    for index in range(needed):
        if not candidates[index]:
            raise _make_missing_error(names, wanted, index, where)
    for role, parts in zip(ROLES, candidates, strict=True):
        for indices in parts:
            if len(indices) > 1:
                raise InputError(
                    f"{where}: the columns '{names[indices[0]]}' and '{names[indices[1]]}' could each be the {role}. "
                    f"Name just one column '{role}', or choose with data.columns."
                )
    places = [tuple(indices[0] for indices in parts) for parts in candidates]
    if needs_target and not wanted:
        _check_context(names, places, where)
    return places


def place_unnamed(width: int, wanted: Sequence[str], where: str) -> Places:
    """Return the places in a row of `width` cells that have no names."""
    positions = parse_positions(wanted)
    if positions:
        return positions
    if wanted:
        raise InputError(f'{where}: the row has no names. Give data.columns as positions, such as "1, 2".')
    if width > len(ROLES):
        raise make_too_many_error(where)
    return [(0,), (1,), (2,)]


def make_too_many_error(where: str) -> InputError:
    return InputError(
        f"{where}: there are more than three columns. Add a header row that names the source and the target, or "
        'choose them with data.columns, such as "2, 3".'
    )


def pick(cells: Sequence[str], places: Places) -> list[str]:
    """Return a row's source, target and category. Columns are joined by a space."""
    picked = []
    for indices in places:
        text = ""
        for index in indices:
            if index < len(cells) and cells[index]:
                text = f"{text} {cells[index]}" if text else cells[index]
        picked.append(text)
    return picked


def _find_candidates(names: Sequence[str], wanted: Sequence[str]) -> list[list[list[int]]]:
    """Return for each role, and each of the parts that it joins, the indices of the columns that could be that part.

    A role that lacks any of its parts has none.
    """
    keys = [name_key(name) for name in names]
    candidates = []
    for index, role in enumerate(ROLES):
        if not wanted:
            parts = _list_usual_keys(role, keys)
        elif index < len(wanted):
            parts = _split_item(wanted[index], keys)
        else:
            parts = []
        found = [[place for place, key in enumerate(keys) if key in accepted] for accepted in parts]
        candidates.append(found if all(found) else [])
    return candidates


def _split_item(item: str, keys: Sequence[str]) -> list[set[str]]:
    """Return the keys that an item of `data.columns` joins with `+`, unless one column has that whole name."""
    parts = [item] if name_key(item) in keys else item.split("+")
    return [{name_key(part)} for part in parts]


def _list_usual_keys(role: str, keys: Sequence[str]) -> list[set[str]]:
    """Return the keys that are accepted for each part of a role. Only an instruction and its input are two parts."""
    if role in keys:
        return [{role}]
    if INSTRUCTION not in keys:
        return [SYNONYMS[role]]
    accepted = BESIDE_AN_INSTRUCTION[role].intersection(keys) or SYNONYMS[role]
    if role != "source":
        return [accepted]
    inputs = accepted.intersection(keys) - {"text", "prompt"}
    return [{INSTRUCTION}, inputs] if inputs else [{INSTRUCTION}]


def _make_missing_error(names: Sequence[str], wanted: Sequence[str], index: int, where: str) -> InputError:
    if index < len(wanted):
        keys = {name_key(name) for name in names}
        missing = next(part.strip() for part in wanted[index].split("+") if name_key(part) not in keys)
        return InputError(f"{where}: there is no column '{missing}'. {suggest(missing, names)}")
    return InputError(
        f"{where}: there is no {ROLES[index]} column among {', '.join(names[:20])}. Name one '{ROLES[index]}', "
        'or set data.columns = "SOURCE, TARGET" to the names that they have.'
    )


def _check_context(names: Sequence[str], places: Places, where: str) -> None:
    """Refuse to drop a question's context. Its answers in other contexts would then pass as references."""
    source, target = ("+".join(names[index] for index in indices) for indices in places[:2])
    for name in names:
        if name_key(name) in CONTEXTS and name_key(source) == "question":
            raise InputError(
                f"{where}: the column '{name}' would be left out. If the model needs it, set data.columns = "
                f'"{name}+{source}, {target}"; if not, set it to "{source}, {target}".'
            )
