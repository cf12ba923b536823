"""The searches in a grid's record: sets of cells that differ only in their tuned settings."""

from collections.abc import Iterable, Mapping
from typing import Any


def subjects(search: Mapping[str, Any]) -> set[str]:
    """Return the search's cells, and the hash of what they have in common. Searches that share one are rivals."""
    return {*search["cells"], *search.get("of", ())}


def join_searches(searches: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Make one search of those that tune the same keys of the same thing, by the same score, over other values."""
    joined: dict[int, dict[str, Any]] = {}
    index_of: dict[tuple[str, str], int] = {}  # Which of `joined` has a subject, for each kind of search.
    for index, search in enumerate(searches):
        kind = repr((sorted(search["keys"]), search["metric"]))
        rivals = sorted({index_of[kind, name] for name in subjects(search) if (kind, name) in index_of})
        parts = [*(joined.pop(rival) for rival in rivals), search]
        joined[index] = dict(search)
        for key in ("cells", "of"):
            joined[index][key] = list(dict.fromkeys(name for part in parts for name in part.get(key, ())))
        index_of |= {(kind, name): index for name in subjects(joined[index])}
    return list(joined.values())
