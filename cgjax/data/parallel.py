"""Parallel files: one of sources and one of targets, whose names differ in one word and whose lines pair up."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cganalysis.io.delimited import Row
from cganalysis.io.text import read_text, trim
from cgjax.errors import InputError

USUAL_WORDS = {
    "src": ("tgt", "trg"),
    "source": ("target",),
    "in": ("out",),
    "input": ("output",),
    "encode": ("decode",),
}
"""For a word in the name of a file of sources, the words that stand in its place in the targets' file."""
WORD_BREAK = re.compile(r"([._-])")
PART_OF_A_DATA_SET = re.compile(r"(train(ing)?|dev|val(id(ation)?)?|test|eval|gen|heldout|)\d*", re.IGNORECASE)
"""Words that tell a data set's splits or shards apart, and so not its sources from its targets."""
LANGUAGE = re.compile(r"[a-z]{2}|src|tgt|trg|source|target")
"""The names of folders that may hold the two sides."""
PLAIN_TEXT = ("", ".txt", ".text", ".dat", ".data")
"""Endings that say nothing of what a file holds."""


def find_named_targets(path: Path, words: Sequence[str]) -> Path | None:
    """Return the path that has the second of `data.parallel`'s words where this one has the first, if it has that.

    The word's last place counts, in the file's name or else in its folder's.
    """
    source_word, target_word = words
    whole_word = re.compile(rf"(.*)(?<![^\W_]){re.escape(source_word)}(?![^\W_])(.*)")
    if found := whole_word.fullmatch(path.name):
        return path.with_name(found[1] + target_word + found[2])
    if found := whole_word.fullmatch(path.parent.name):
        return path.parent.with_name(found[1] + target_word + found[2]) / path.name
    return None


def find_usual_targets(path: Path, is_tabbed: bool) -> Path | None:
    """Return the file of targets, if this one's name has one of the `USUAL_WORDS`. A table with tabs may have too."""
    words = WORD_BREAK.split(path.name)

    def rename(place: int, word: str) -> Path:
        cased = word.upper() if words[place].isupper() else word
        return path.with_name("".join([*words[:place], cased, *words[place + 1 :]]))

    for place, word in reversed(list(enumerate(map(str.lower, words)))):
        for other in (rename(place, target) for target in USUAL_WORDS.get(word, ())):
            # `in.txt` and `out.txt` may as well be two tables.
            if other.is_file() and (word in ("src", "source") or not is_tabbed):
                return other
        for other in (rename(place, source) for source, targets in USUAL_WORDS.items() if word in targets):
            if other.is_file() and not is_tabbed:
                raise InputError(f"{path} holds the targets for the lines of {other.name}. Name that file instead.")
        if word in ("src", "source") and words[place - 1] == "." and place and not is_tabbed:
            wanted = rename(place, USUAL_WORDS[word][0]).name
            raise InputError(
                f"{path} is named as a file of sources, but there is no {wanted} beside it. Add that, or name the "
                f'targets\' ending, as in data.parallel = "{words[place]}, ref".'
            )
    return None


def check_is_table(path: Path, text: str, encoding: str) -> None:
    """Refuse a file with no tabs and no header, if it may be sentences whose targets are in another file."""
    if twin := _find_twin(path, _count_lines(text), encoding):
        other, words = twin
        advice = f'If {other} has a target for each line, set data.parallel = "{words}".'
    elif Path(path.name.removesuffix(".gz")).suffix.lower() not in PLAIN_TEXT:
        advice = (
            "If its targets are in another file, with as many lines, give data.parallel the words in which the names "
            'differ: "en, de" pairs train.en with train.de.'
        )
    else:
        return
    raise InputError(
        f"{path} has no header and no tabs between columns, and its name does not end in .csv. {advice} If it is a "
        'table, name what is between its columns, as in data.separator = ",".'
    )


def _find_twin(path: Path, lines: int, encoding: str) -> tuple[Path, str] | None:
    """Return a file of as many lines whose path differs in one word, and the value of `data.parallel` that names it."""
    own = WORD_BREAK.split(path.name)
    twins = []
    for other in sorted(path.parent.glob("*")):
        words = WORD_BREAK.split(other.name)
        differing = [pair for pair in zip(own, words, strict=False) if pair[0] != pair[1]]
        if len(words) == len(own) and len(differing) == 1:
            twins.append((other, differing[0]))
    if LANGUAGE.fullmatch(path.parent.name):
        folders = (folder for folder in sorted(path.parent.parent.glob("*")) if LANGUAGE.fullmatch(folder.name))
        twins += [(folder / path.name, (path.parent.name, folder.name)) for folder in folders if folder != path.parent]
    for other, pair in twins:
        if not all(map(PART_OF_A_DATA_SET.fullmatch, pair)) and other == find_named_targets(path, pair):
            with suppress(InputError):  # What is not text holds no targets.
                if _count_lines(read_text(other, encoding)) == lines:
                    return other, ", ".join(pair)
    return None


def _count_lines(text: str) -> int:
    return text.rstrip().count("\n") + 1


def pair_lines(sources: str, targets: str, path: Path, other: Path) -> Iterator[Row]:
    """Yield a row for each line of the two texts, which come from `path` and `other`."""
    lines = [[*map(trim, text.rstrip().split("\n"))] for text in (sources, targets)]
    if len(lines[0]) != len(lines[1]):
        raise InputError(
            f"{path} has {len(lines[0]):,} lines, but {other.name} has {len(lines[1]):,}. Make the lines pair up."
        )
    return (Row(number, [*pair, ""]) for number, pair in enumerate(zip(*lines, strict=True), start=1) if any(pair))
