"""Builds ReCOGS from COGS, as its authors did. Their random indices and their order of ties cannot be repeated."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from cgjax.data.benchmark import Example, Splits
from cgjax.data.logical_form import LogicalForm, parse
from cgjax.streams import Stream, integers

INDICES = np.array([*range(55), 56, 59])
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
    others = sorted(split for split in cogs if split != "train")
    return {"train": _build_train(cogs["train"], variant)} | {
        split: converted(cogs[split], variant, key) for key, split in enumerate(others, start=1)
    }


def converted(cogs: Sequence[Example], variant: str, key: int) -> list[Example]:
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
    sentences = sorted((row for row in rows if not row.form.lambdas), key=lambda row: len(" ".join(row.words)))[::-1]
    # Of every six sentences, from the longest down, the first three are joined.
    category = "concat" if variant == "positional" else "length_ood"
    joined = [
        _concatenate(sentences[rank : rank + 3], category)
        for rank in range(0, len(sentences) - 2, 6)[:CONCATENATED_ROWS]
    ]
    copies = 1 if variant == "positional" else COPIES
    first: dict[tuple[str, ...], Example] = {}
    for example in _write_examples(rows * copies + joined * copies, variant, 0):
        first.setdefault(example[:3], example)
    return list(first.values())


def _find_prepositions(form: LogicalForm) -> list[str]:
    return [conjunct.predicate[-1] for conjunct in form.body if "nmod" in conjunct.predicate]


def _prepose(row: Row) -> Row:
    """Move the noun that has prepositional phrases to the front of the sentence."""
    prepositions = _find_prepositions(row.form)
    place = row.words.index(prepositions[0])
    moved = range(place - 2, place + 3 * len(prepositions))
    order = [*moved, *(place for place in range(len(row.words)) if place not in moved)]
    words = _lower_first_article(row.words)
    words = [words[place] for place in order]
    words[0] = words[0].capitalize()
    form = row.form.renumbered({old: new for new, old in enumerate(order)}).in_cogs_order(words)
    return Row(words, form, row.origin._replace(category=f"preposing_{len(prepositions)}"))


def _insert_fillers(row: Row, draws: random.Random) -> Row:
    words: list[str] = []
    places = []
    for place, word in enumerate(row.words):
        places.append(len(words))
        words.append(word)
        if 1 <= place <= len(row.words) - 3 and draws.random() > 0.5:
            words += ["um"] * draws.choice([1, 2, 3])
    return Row(words, row.form.renumbered(places), row.origin._replace(category=f"{row.origin.category}+sprinkle"))


def _concatenate(rows: Sequence[Row], category: str) -> Row:
    parts = [rows[0].words[:-1], *(_lower_first_article(row.words)[:-1] for row in rows[1:])]
    starts = accumulate(map(len, parts), initial=0)
    forms = [row.form.renumbered(range(at, at + len(row.words))) for row, at in zip(rows, starts, strict=False)]
    form = LogicalForm((), sum((f.nouns for f in forms), ()), sum((f.body for f in forms), ()), cogs=False)
    return Row([word for part in parts for word in part] + ["."], form, rows[0].origin._replace(category=category))


def _lower_first_article(words: list[str]) -> list[str]:
    return [words[0].lower() if words[0] in ("The", "A") else words[0], *words[1:]]


def _write_examples(rows: Sequence[Row], variant: str, key: int) -> list[Example]:
    targets = (str(row.form) for row in rows) if variant == "positional" else _write_random_targets(rows, variant, key)
    return [Example(" ".join(row.words), target, *row.origin[2:]) for row, target in zip(rows, targets, strict=True)]


def _write_random_targets(rows: Sequence[Row], variant: str, key: int) -> Iterator[str]:
    keys = integers(len(rows) * len(INDICES), 1 << 62, key, Stream.SPLIT, 4).reshape(-1, len(INDICES))
    templates: dict[int, str] = {}
    for row, drawn in zip(rows, INDICES[keys.argsort(kind="stable")], strict=True):
        if id(row) not in templates:  # The copies of a row are one object, and printing is the slow part.
            form = row.form
            if variant == "v1":
                form = form._replace(body=tuple(sorted(form.body, key=lambda each: "nmod" not in each.predicate)))
            templates[id(row)] = str(form.renumbered({index: f"{{{n}}}" for n, index in enumerate(form.indices())}))
        yield templates[id(row)].format(*drawn.tolist())
