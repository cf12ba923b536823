"""Parallel files: one of sources and one of targets, whose names differ in one word and whose lines pair up."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cganalysis.io.tables import Row
from cganalysis.io.text import get_suffix, read_text, trim
from cgjax.errors import InputError

USUAL_PAIRS = (
    *(("src", "tgt"), ("src", "trg"), ("source", "target")),
    *(("in", "out"), ("input", "output"), ("encode", "decode")),
)
"""A word in the name of a file of sources, and the word in its place in the name of the targets' file."""
SOURCE_WORDS = ("src", "source")
"""The words that leave no doubt. `in.txt` and `out.txt` may as well be two tables."""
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
    around_word = re.compile(rf"(.*)(?<![^\W_]){re.escape(source_word)}(?![^\W_])(.*)")
    in_name = around_word.fullmatch(path.name)
    if in_name:
        return path.with_name(in_name[1] + target_word + in_name[2])
    in_folder = around_word.fullmatch(path.parent.name)
    if in_folder:
        return path.parent.with_name(in_folder[1] + target_word + in_folder[2]) / path.name
    return None


def find_usual_targets(path: Path, has_tabs: bool) -> Path | None:
    """Return the file of targets, if this one's name has a word of the `USUAL_PAIRS`."""
    words = WORD_BREAK.split(path.name)

    def replace_word(index: int, word: str) -> Path:
        cased = word.upper() if words[index].isupper() else word
        return path.with_name("".join([*words[:index], cased, *words[index + 1 :]]))

    for index in reversed(range(len(words))):
        word = words[index].lower()
        if has_tabs and word not in SOURCE_WORDS:
            continue
        targets = [replace_word(index, target) for source, target in USUAL_PAIRS if word == source]
        sources = [replace_word(index, source) for source, target in USUAL_PAIRS if word == target]
        for other in targets:
            if other.is_file():
                return other
        for other in sources:
            if other.is_file():
                raise InputError(f"{path} holds the targets for the lines of {other.name}. Name that file instead.")
        is_ending = index > 0 and words[index - 1] == "."
        if word in SOURCE_WORDS and is_ending and not has_tabs:
            raise InputError(
                f"{path} is named as a file of sources, but there is no {targets[0].name} beside it. Add that, or name "
                f'the targets\' ending, as in data.parallel = "{words[index]}, ref".'
            )
    return None


def check_not_parallel(path: Path, text: str, encoding: str) -> None:
    """Refuse a file with no tabs and no header, if it may be sentences whose targets are in another file."""
    for other, words in _find_similar_paths(path):
        if _has_as_many_lines(other, text, encoding):
            advice = f'If {other} has a target for each line, set data.parallel = "{", ".join(words)}".'
            break
    else:
        if get_suffix(path) in PLAIN_TEXT:
            return
        advice = (
            "If its targets are in another file, with as many lines, give data.parallel the words in which the names "
            'differ: "en, de" pairs train.en with train.de.'
        )
    raise InputError(
        f"{path} has no header and no tabs between columns, and its name does not end in .csv. {advice} If it is a "
        'table, name what is between its columns, as in data.separator = ",".'
    )


def pair_lines(source_text: str, target_text: str, source_path: Path, target_path: Path) -> Iterator[Row]:
    """Yield a row for each line of the two texts."""
    sources = source_text.rstrip().split("\n")
    targets = target_text.rstrip().split("\n")
    if len(sources) != len(targets):
        raise InputError(
            f"{source_path} has {len(sources):,} lines, but {target_path.name} has {len(targets):,}. Make the lines "
            "pair up."
        )
    for line, (source, target) in enumerate(zip(sources, targets, strict=True), start=1):
        cells = [trim(source), trim(target), ""]
        if any(cells):
            yield Row(line, cells)


def _find_similar_paths(path: Path) -> list[tuple[Path, tuple[str, str]]]:
    """Return the paths that `data.parallel` could pair with this one, each with the two words that would do it."""
    own_words = WORD_BREAK.split(path.name)
    similar = []
    for other in sorted(path.parent.glob("*")):
        words = WORD_BREAK.split(other.name)
        differing = [(own, word) for own, word in zip(own_words, words, strict=False) if own != word]
        if len(words) == len(own_words) and len(differing) == 1:
            similar.append((other, differing[0]))
    if LANGUAGE.fullmatch(path.parent.name):
        for folder in sorted(path.parent.parent.glob("*")):
            if folder != path.parent and LANGUAGE.fullmatch(folder.name):
                similar.append((folder / path.name, (path.parent.name, folder.name)))
    return [
        (other, pair)
        for other, pair in similar
        if not all(map(PART_OF_A_DATA_SET.fullmatch, pair)) and other == find_named_targets(path, pair)
    ]


def _has_as_many_lines(path: Path, text: str, encoding: str) -> bool:
    try:
        return read_text(path, encoding).rstrip().count("\n") == text.rstrip().count("\n")
    except InputError:  # What is not text holds no targets.
        return False
