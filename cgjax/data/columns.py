"""Decides which of a table's columns hold the source, the target and the category."""

from collections.abc import Sequence

from cganalysis.io.delimited import name_key
from cgjax.errors import InputError, suggest

ROLES = ("source", "target", "category")
SYNONYMS = (
    {"src", "input", "inputs", "in", "sentence", "command", "commands", "question", "text", "utterance", "prompt"},
    {"tgt", "targets", "output", "outputs", "out", "logicalform", "lf", "action", "actions", "query", "answer"}
    | {"parse", "completion"},
    {"type", "group"},
)
Places = list[int | None]
"""An index among the names for each role."""


def positions(wanted: Sequence[str]) -> Places | None:
    """Return the columns' indices if `data.columns` gives positions, and None if it gives names."""
    if not wanted or not all(item.isascii() and item.isdecimal() for item in wanted):
        return None
    if any(int(item) < 1 for item in wanted):
        raise InputError(f"data.columns = '{', '.join(wanted)}' has a column 0. Count the columns from 1.")
    return [*(int(item) - 1 for item in wanted), None, None][:3]


def match(names: Sequence[str], wanted: Sequence[str], where: str) -> Places:
    """Find the columns with the `wanted` names or, if none are given, with the roles' own names or their synonyms."""
    keys = [name_key(name) for name in names]
    if wanted:
        accepted = [{name_key(name)} for name in wanted] + [set()] * (3 - len(wanted))
    else:
        accepted = [{role} if role in keys else synonyms for role, synonyms in zip(ROLES, SYNONYMS, strict=True)]
    found = [[place for place, key in enumerate(keys) if key in each] for each in accepted]
    if found[0] and found[1]:  # Otherwise these may not be names at all.
        for role, places in zip(ROLES, found, strict=True):
            if len(places) > 1:
                raise InputError(
                    f"{where}: the columns '{names[places[0]]}' and '{names[places[1]]}' could each be the {role}. "
                    f"Name just one column '{role}', or choose with data.columns."
                )
    return [places[0] if places else None for places in found]


def require(names: Sequence[str], wanted: Sequence[str], where: str, roles: int = 2) -> Places:
    """As `match`, where the first `roles` roles and every wanted name must be there."""
    places = match(names, wanted, where)
    for index in range(max(len(wanted), 2) if roles == 2 else roles):
        if places[index] is not None:
            continue
        if wanted:
            raise InputError(f"{where}: there is no column '{wanted[index]}'. {suggest(wanted[index], names)}")
        raise InputError(
            f"{where}: there is no {ROLES[index]} column among {', '.join(names[:20])}. Name one '{ROLES[index]}', "
            'or set data.columns = "SOURCE, TARGET" to the names that they have.'
        )
    return places
