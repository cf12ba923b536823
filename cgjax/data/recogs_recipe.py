"""Builds ReCOGS from COGS, as its authors did. Their random indices and their order of ties cannot be repeated."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cgjax.data.benchmark import Example, Splits
from cgjax.data.logical_form import Conjunct, LogicalForm, parse
from cgjax.streams import Stream, integers

INDICES = np.array([*range(55), 56, 59])
"""The numbers that a random index can be."""
INDEX_DRAW = 4
"""An index into `Stream.SPLIT`."""
EDITED_FRACTION = 0.05
"""The fraction of rows that are preposed, and that of rows that get fillers."""
COPIES = 5
CONCATENATED_ROWS = 3072


class Row(NamedTuple):
    """A sentence whose form has the places of its words as indices."""

    words: list[str]
    form: LogicalForm
    origin: Example

    @classmethod
    def of(cls, example: Example) -> "Row":
        return cls(example.source.split(), parse(example.target), example)

    def in_recogs(self) -> "Row":
        return self._replace(form=self.form.to_recogs(self.words))


def build(cogs: Splits, variant: str) -> dict[str, list[Example]]:
    splits = {"train": _build_train(cogs["train"], variant)}
    for key, split in enumerate(sorted(cogs.keys() - {"train"}), start=1):
        splits[split] = convert(cogs[split], variant, key)
    return splits


def convert(cogs: Sequence[Example], variant: str, key: int) -> list[Example]:
    """Rewrite COGS's examples in a variant's notation. `key` seeds the random indices."""
    return _write_examples([Row.of(example).in_recogs() for example in cogs], variant, key)


def _build_train(cogs: Sequence[Example], variant: str) -> list[Example]:
    rows = [Row.of(example) for example in cogs]
    if variant != "v1":
        draws = random.Random(42)
        rows = [
            _prepose(row) if _find_prepositions(row.form) and draws.random() < EDITED_FRACTION else row for row in rows
        ]
        rows = [_insert_fillers(row, draws) if draws.random() < EDITED_FRACTION else row for row in rows]
    rows = [row.in_recogs() for row in rows]
    joined = _join_longest(rows, "concat" if variant == "positional" else "length_ood")
    copies = 1 if variant == "positional" else COPIES
    first: dict[tuple[str, ...], Example] = {}
    for example in _write_examples(rows * copies + joined * copies, variant, 0):
        first.setdefault((example.source, example.target, example.category), example)
    return list(first.values())


def _join_longest(rows: Sequence[Row], category: str) -> list[Row]:
    """Of every six sentences, from the longest down, concatenate the first three."""
    sentences = [row for row in rows if not row.form.lambdas]
    sentences.sort(key=lambda row: len(" ".join(row.words)))
    sentences.reverse()  # Unlike `reverse=True`, this reverses ties too.
    starts = range(0, len(sentences) - 2, 6)[:CONCATENATED_ROWS]
    return [_concatenate(sentences[start : start + 3], category) for start in starts]


def _find_prepositions(form: LogicalForm) -> list[str]:
    return [conjunct.predicate[-1] for conjunct in form.body if "nmod" in conjunct.predicate]


def _prepose(row: Row) -> Row:
    """Move the noun that has prepositional phrases to the front of the sentence."""
    prepositions = _find_prepositions(row.form)
    place = row.words.index(prepositions[0])
    moved = range(place - 2, place + 3 * len(prepositions))  # `a cake`, and then `on the bed` for each phrase.
    order = [*moved, *(place for place in range(len(row.words)) if place not in moved)]
    words = _lower_first_article(row.words)
    words = [words[place] for place in order]
    words[0] = words[0].capitalize()
    form = row.form.renumbered({old: new for new, old in enumerate(order)}).in_cogs_order(words)
    return Row(words, form, row.origin._replace(category=f"preposing_{len(prepositions)}"))


def _insert_fillers(row: Row, draws: random.Random) -> Row:
    """Put one to three `um`s after half of the words, but for the first and the last two."""
    words: list[str] = []
    places = []
    for place, word in enumerate(row.words):
        places.append(len(words))
        words.append(word)
        if 1 <= place <= len(row.words) - 3 and draws.random() > 0.5:
            words += ["um"] * draws.choice([1, 2, 3])
    return Row(words, row.form.renumbered(places), row.origin._replace(category=f"{row.origin.category}+sprinkle"))


def _concatenate(rows: Sequence[Row], category: str) -> Row:
    """Join sentences into one, with a single full stop."""
    words: list[str] = []
    nouns: tuple[Conjunct, ...] = ()
    body: tuple[Conjunct, ...] = ()
    for number, row in enumerate(rows):
        form = row.form.renumbered(range(len(words), len(words) + len(row.words)))
        nouns += form.nouns
        body += form.body
        sentence = row.words if number == 0 else _lower_first_article(row.words)
        words += sentence[:-1]
    return Row([*words, "."], LogicalForm((), nouns, body, cogs=False), rows[0].origin._replace(category=category))


def _lower_first_article(words: list[str]) -> list[str]:
    return [words[0].lower() if words[0] in ("The", "A") else words[0], *words[1:]]


def _write_examples(rows: Sequence[Row], variant: str, key: int) -> list[Example]:
    targets = (str(row.form) for row in rows) if variant == "positional" else _write_random_targets(rows, variant, key)
    return [
        row.origin._replace(source=" ".join(row.words), target=target)
        for row, target in zip(rows, targets, strict=True)
    ]


def _write_random_targets(rows: Sequence[Row], variant: str, key: int) -> Iterator[str]:
    """Yield each row's form, with its indices taken from a shuffle of `INDICES` of its own."""
    sort_keys = integers(len(rows) * len(INDICES), 1 << 62, key, Stream.SPLIT, INDEX_DRAW).reshape(-1, len(INDICES))
    shuffles = INDICES[sort_keys.argsort(kind="stable")]
    templates: dict[int, str] = {}
    for row, drawn in zip(rows, shuffles, strict=True):
        if id(row) not in templates:  # The copies of a row are one object, and printing is the slow part.
            templates[id(row)] = _write_template(row.form, variant)
        yield templates[id(row)].format(*drawn.tolist())


def _write_template(form: LogicalForm, variant: str) -> str:
    """Write a form with `{0}`, `{1}` and so on for its indices. In `v1`, the `nmod` conjuncts come first."""
    if variant == "v1":
        form = form._replace(body=tuple(sorted(form.body, key=lambda conjunct: "nmod" not in conjunct.predicate)))
    fields = {index: f"{{{number}}}" for number, index in enumerate(form.indices())}
    return str(form.renumbered(fields))
