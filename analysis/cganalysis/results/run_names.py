"""What the names of runs say of their seeds and cells: the paths of their files, their keys, or a column of names."""

import re
from collections.abc import Iterator, Sequence

Name = Sequence[str]
"""The parts of a run's name, such as its folders and its file's stem."""
SEED = re.compile(r"(?<![a-z])seed[\s_=-]*(\d+)", re.I)
RUN = re.compile(r"(?<![a-z])(?:run|rep)[\s_=-]*(\d+)", re.I)
NUMBERS = (re.compile(r"(?<![a-z])(?:trial|s)[\s_=-]*(\d+)|^(\d+)$", re.I), re.compile(r"^(\d+)(?=[_-])"))
"""Numbers that may be seeds, and may as well be the steps of checkpoints or the trials of a sweep."""


def all_have(pattern: re.Pattern[str], names: Sequence[Name]) -> bool:
    return all(any(map(pattern.search, name)) for name in names)


def describe_runs(names: Sequence[Name], seeds: Sequence[str] | None, *, replicates: bool) -> list[dict[str, str]]:
    """Return the columns that each name gives: its number, and as `group`, what else sets it apart from the others.

    `seeds` are those that the runs state themselves, if they do. The number of `seed3` is the `seed`, and that of
    `run-3` is the `run`. A bare number is the `seed` only if the user says that the runs are `replicates`.
    """
    pattern = next((each for each in (SEED, RUN, *NUMBERS) if all_have(each, names)), None)
    numbers, rests = zip(*(_take_number(pattern, name) for name in names), strict=True)
    if seeds and pattern in NUMBERS and list(numbers) != list(seeds):  # They number something else, such as sizes.
        rests = tuple(map(list, names))
    if seeds or not pattern:
        column = ""
        rests = next((each for each in _shortened(rests) if len({*map(tuple, each)}) < len(each)), rests)
    elif pattern is SEED or replicates:
        column = "seed"
    else:
        column = "run" if pattern is RUN else ""
    shared = set.intersection(*map(set, rests))
    groups = ["/".join(filter(None, (part.strip(" _-.") for part in rest if part not in shared))) for rest in rests]
    return [
        ({column: number} if column else {}) | ({"group": group or "unnamed"} if any(groups) else {})
        for number, group in zip(numbers, groups, strict=True)
    ]


def _take_number(pattern: re.Pattern[str] | None, name: Name) -> tuple[str, list[str]]:
    """Return the last number that the pattern finds in a name, and the name without it."""
    parts = list(name)
    for place in reversed(range(len(parts))):
        if pattern and (match := pattern.search(parts[place])):
            parts[place] = parts[place][: match.start()] + parts[place][match.end() :]
            return match[match.lastindex or 0], parts
    return "", parts


def _shortened(names: Sequence[list[str]]) -> Iterator[tuple[list[str], ...]]:
    """Yield the names with ever less of their ends, since a part that no two runs share names a run and no cell."""
    while all(names):
        yield tuple(names)
        yield tuple([*name[:-1], re.sub(r"\d+(?=\D*$)", "", name[-1])] for name in names)
        names = [name[:-1] for name in names]
