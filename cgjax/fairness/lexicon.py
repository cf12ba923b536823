"""The rows that introduce the words which gen tests, and the words of each category."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.fairness.sentence import categorize, is_primitive, without_fillers

EXPOSURE = "exposure_example_"


def lexicon_rows(dataset: Dataset) -> Int[np.ndarray, " row"]:
    """The rows of train that are primitives, or that COGS marks as exposure examples."""
    train = dataset.splits["train"]
    return np.flatnonzero([is_primitive(example) or example.category.startswith(EXPOSURE) for example in train])


def exposure_rows(dataset: Dataset) -> Int[np.ndarray, " row"]:
    """Those of `lexicon_rows` that are the only evidence for a word of gen."""
    train, words = dataset.splits["train"], primitive_only(dataset)
    rows = lexicon_rows(dataset)
    return np.array([row for row in rows if not is_primitive(train[row]) or train[row].source in words], int)


def primitive_only(dataset: Dataset) -> list[str]:
    """The words that gen uses in sentences, and that train has only as primitives."""
    train, gen = ({example.source for example in dataset.splits[split]} for split in ("train", "gen"))
    used = set(" ".join(source for source in train if " " in source).split())
    return sorted(train.intersection(" ".join(gen).split()) - used)


def by_category(examples: Iterable[Example]) -> dict[str, set[str]]:
    """The words that these examples' sentences use in each category."""
    found: set[tuple[str, str]] = set()
    for words in map(without_fillers, {example.source for example in examples if not is_primitive(example)}):
        found.update(zip(categorize(words), words, strict=True))
    lexicon = defaultdict(set)
    for category, word in found:
        lexicon[category].add(word)
    return lexicon
