"""What an example shows of each of its words: the word's category, and the position that it stands in."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from cgjax.data.benchmark import Example
from cgjax.fairness.sentence import MODIFIER, NOUN, PP, Sentence, is_primitive

ENTRY = "lexical entry"
SUBJECT = "as subject"
"""The start of a subject's position, which ends with its role."""


class Context(NamedTuple):
    category: str
    position: str
    """Words that follow the category's name: `as subject (agent)`, `in "theme was _"`. For an entry, its shape."""

    def __str__(self) -> str:
        return f"{self.category} {self.position}".strip()


class Use(NamedTuple):
    word: str
    context: Context


SUBJECT_PP = Context(PP, "on the subject")


def uses(example: Example) -> tuple[Use, ...]:
    """Return each word of an example with its context, in order."""
    return _uses(example.source, example.target)


@lru_cache(maxsize=1 << 18)
def _uses(source: str, target: str) -> tuple[Use, ...]:
    example = Example(source, target)
    if is_primitive(example):
        shape = " ".join("_" if token == source else token for token in target.split())
        return (_use(source, ENTRY, f'"{shape}"'),)
    sentence = Sentence.of(example)
    positions = dict(_positions(sentence))
    return tuple(
        [
            _use(word, category, positions.get(place, ""))
            for place, (word, category) in enumerate(zip(sentence.words, sentence.categories, strict=True))
        ]
    )


@cache
def _use(word: str, category: str, position: str) -> Use:
    return Use(word, Context(category, position))


def _positions(sentence: Sentence) -> Iterator[tuple[int, str]]:
    """The position of each noun and verb, of each PP by its preposition, and of each clause by its `that`."""
    words, subjects = sentence.words, sentence.subjects()
    functions: dict[int, str] = {}
    frames: dict[int, list[tuple[int, str]]] = defaultdict(list)
    modifiers = []
    for role, head, argument in sentence.relations:
        if role == MODIFIER:
            modifiers.append((head, argument))
        elif argument in sentence.lemmas:
            frames[head].append((argument, "that clause" if role == "ccomp" else "to verb"))
        elif argument < head:
            functions[argument] = f"subject ({role})" if argument == subjects[head] else "fronted object"
            frames[head].append((argument, role))
        elif (marker := words[argument - 1 - (sentence.categories[argument] == NOUN)]) in ("by", "to"):
            functions[argument] = f"{marker}-phrase"
            frames[head].append((argument, f"{marker} {role}"))
        else:
            functions[argument] = "indirect object" if role == "recipient" else "direct object"
            frames[head].append((argument, role))
    for noun, function in functions.items():
        yield noun, f"as {function}"
    for verb, parts in frames.items():
        if words[verb - 1] == "to":
            yield verb, 'in "to _"'
        else:
            parts.append((verb, "was _" if words[verb - 1] == "was" else "_"))
            yield verb, f'in "{" ".join([part for _, part in sorted(parts)])}"'
    depths: dict[int, int] = {}
    for head, noun in sorted(modifiers):
        depths[noun] = depths.get(head, 0) + 1
        yield noun, "in a PP"
        yield (
            head + 1,
            f"nested {depths[noun]} deep" if head in depths else f"on the {functions[head].partition(' (')[0]}",
        )
    clauses: dict[int, int] = {}
    for _, head, verb in sorted(each for each in sentence.relations if each.role == "ccomp"):
        clauses[verb] = clauses.get(head, 0) + 1
        yield head + 1, f"nested {clauses[verb]} deep"
