"""The searches in a grid's record: sets of cells that differ only in their tuned settings."""

from collections.abc import Iterable, Mapping
from typing import Any


def subjects(search: Mapping[str, Any]) -> set[str]:
    """Return the search's cells, and the hash of what they have in common. Searches that share one are rivals."""
    return {*search["cells"], *search.get("of", ())}


def joined(searches: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Make one search of those that tune the same keys of the same thing, by the same score, over other values."""
    groups: dict[int, dict[str, Any]] = {}
    place_of: dict[tuple[str, str], int] = {}
    for place, search in enumerate(searches):
        kind = repr((sorted(search["keys"]), search["metric"]))
        rivals = sorted({place_of[kind, name] for name in subjects(search) if (kind, name) in place_of})
        parts = [*(groups.pop(rival) for rival in rivals), search]
        lists = {
            key: list(dict.fromkeys(name for part in parts for name in part.get(key, ()))) for key in ("cells", "of")
        }
        groups[place] = {**search, **lists}
        place_of |= {(kind, name): place for name in subjects(groups[place])}
    return list(groups.values())
