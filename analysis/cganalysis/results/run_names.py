"""What the names of runs say of their seeds and settings: the paths of their files, their keys, or a column."""

import re
from collections.abc import Iterable, Iterator, Sequence

Name = Sequence[str]
"""The parts of a run's name, such as its folders and its file's stem."""
PATH_COLUMN = "run_path"
"""Holds a run's whole name, where the column `group` leaves some of it out."""
SEED = re.compile(r"(?<![a-z])seed[\s_=-]*(\d+)", re.I)
RUN = re.compile(r"(?<![a-z])(?:run|rep)[\s_=-]*(\d+)", re.I)
NUMBERS = (re.compile(r"(?<![a-z])(?:trial|s)[\s_=-]*(\d+)|^(\d+)$", re.I), re.compile(r"^(\d+)(?=[_-])"))
"""Numbers that may be seeds, and may as well be the steps of checkpoints or the trials of a sweep."""
GENERATED = re.compile(
    r"(?<![a-z0-9])(?:"
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|20\d\d[-/]?[01]\d[-/]?[0-3]\d(?:[t _/-]\d\d(?:[:_-]?\d\d){1,2}(?:\.\d+)?z?)?"  # a date, and perhaps a time
    r"|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,}"  # a hash
    r"|[0-9a-f]{5}_0\d{4}"  # a trial of Ray's
    r"|(?:seed|run|rep|job|version|checkpoint)[ _=-]*\d+"
    r")(?![a-z0-9])"
)
"""The parts of a name, in lower case, that a program makes up for each run."""
WANDB_ID = re.compile(r"(?:^|(?<=[-/]))[a-z0-9]{8}$")
MADE_UP_NAME = re.compile(r"([a-z]+)-([a-z]+)-\d+")
"""As W&B and MLflow name a run: `fluent-river-12`, or in a W&B sweep, `fluent-sweep-12`."""
TOKEN = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?|[^\W\d_]+|[+]")


def all_have(pattern: re.Pattern[str], names: Sequence[Name]) -> bool:
    """Whether the pattern is in some part of every name."""
    return all(any(map(pattern.search, name)) for name in names)


def describe_runs(names: Sequence[Name], seeds: Sequence[str] | None, *, replicates: bool) -> list[dict[str, str]]:
    """Return the columns that each name gives: its number, and as `group`, what else sets it apart from the others.

    `seeds` are those that the runs state themselves, if they do. The number of `seed3` is the `seed`, and that of
    `run-3` is the `run`. A bare number is the `seed` only if the user says that the runs are `replicates`.
    """
    pattern = next((pattern for pattern in (SEED, RUN, *NUMBERS) if all_have(pattern, names)), None)
    split = [_take_number(pattern, name) for name in names]
    numbers = [number for number, _ in split]
    rests = [rest for _, rest in split]
    columns: dict[str, list[str]] = {}
    if seeds and pattern in NUMBERS and numbers != list(seeds):  # They number something else, such as sizes.
        rests = [list(name) for name in names]
    if seeds or not pattern:
        # A part that no two runs share names a run, and no cell.
        shortened = next((shorter for shorter in _shorten(rests) if _has_repeats(shorter)), rests)
        if shortened != rests:
            columns[PATH_COLUMN] = ["/".join(name) for name in names]
        rests = shortened
    elif pattern is SEED or replicates:
        columns["seed"] = numbers
    elif pattern is RUN:
        columns["run"] = numbers
    shared = set.intersection(*map(set, rests))
    groups = ["/".join(filter(None, (part.strip(" _-.") for part in rest if part not in shared))) for rest in rests]
    if any(groups):
        columns["group"] = [group or "unnamed" for group in groups]
    return [{column: values[index] for column, values in columns.items()} for index in range(len(names))]


def tokenize(texts: Sequence[str], seeds: Sequence[str]) -> list[tuple[str, ...]]:
    """Split each run's text into words and numbers, without its seed and what a program made up for it."""
    texts = [text.casefold() for text in texts]
    names_its_seed = all(map(SEED.search, texts))
    ids = [WANDB_ID.search(text) for text in texts]
    if all(ids) and _are_random(found[0] for found in ids if found):
        texts = [WANDB_ID.sub("", text) for text in texts]
    tokens = [TOKEN.findall(GENERATED.sub("", text)) for text in texts]
    if not names_its_seed and all(seed in own for seed, own in zip(seeds, tokens, strict=True)):
        for seed, own in zip(seeds, tokens, strict=True):
            own.remove(seed)
    return [tuple(own) for own in tokens]


def find_differences(names: Iterable[tuple[str, ...]]) -> set[str]:
    """Return the tokens in which some tokenized names differ."""
    distinct = set(names)
    if len({len(name) for name in distinct}) == 1:
        return {token for tokens in zip(*distinct, strict=True) if len(set(tokens)) > 1 for token in tokens}
    return set().union(*distinct) - set.intersection(*map(set, distinct))


def find_made_up(texts: Sequence[str]) -> set[str]:
    """Return the names that a tracker drew. A person's, as `mlp-relu-1` and `mlp-gelu-2`, have a word in common."""
    matches = [match for match in map(MADE_UP_NAME.fullmatch, texts) if match]
    adjectives = {match[1] for match in matches}
    nouns = {match[2] for match in matches}
    are_drawn = nouns == {"sweep"} or (len(adjectives) > 1 and len(nouns) > 1)
    return {match.string for match in matches} if are_drawn else set()


def _are_random(words: Iterable[str]) -> bool:
    """Whether words mix digits and letters at random. Those such as `l2h128d1` and `l4h256d2` share their letters."""
    words = list(words)
    has_digit_before_letter = any(re.search(r"\d[a-z]", word) for word in words)
    return has_digit_before_letter and len({re.sub(r"\d", "", word) for word in words}) > 1


def _take_number(pattern: re.Pattern[str] | None, name: Name) -> tuple[str, list[str]]:
    """Return the last number that the pattern finds in a name, and the name without it."""
    parts = list(name)
    for index in reversed(range(len(parts))):
        match = pattern.search(parts[index]) if pattern else None
        if match:
            parts[index] = parts[index][: match.start()] + parts[index][match.end() :]
            return match[match.lastindex or 0], parts
    return "", parts


def _shorten(names: list[list[str]]) -> Iterator[list[list[str]]]:
    """Yield the names with ever less of their ends: without the last part's number, and then without that part."""
    while all(names):
        yield names
        yield [[*name[:-1], re.sub(r"\d+(?=\D*$)", "", name[-1])] for name in names]
        names = [name[:-1] for name in names]


def _has_repeats(names: Sequence[Name]) -> bool:
    return len({tuple(name) for name in names}) < len(names)
