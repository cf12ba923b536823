"""The rows that introduce the words which gen tests, and the words of each category."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.fairness.sentence import categorize, is_primitive, without_fillers

EXPOSURE = "exposure_example_"


def find_lexicon_rows(dataset: Dataset) -> Int[np.ndarray, " row"]:
    """Return the rows of train that are primitives, or that COGS marks as exposure examples."""
    train = dataset.splits["train"]
    return np.flatnonzero([is_primitive(example) or example.category.startswith(EXPOSURE) for example in train])


def find_exposure_rows(dataset: Dataset) -> Int[np.ndarray, " row"]:
    """Return those of the lexicon's rows that are the only evidence for a word of gen."""
    train, words = dataset.splits["train"], find_primitive_only(dataset)
    rows = find_lexicon_rows(dataset)
    return np.array([row for row in rows if not is_primitive(train[row]) or train[row].source in words], int)


def find_primitive_only(dataset: Dataset) -> list[str]:
    """Return the words that gen uses in sentences, and that train has only as primitives."""
    sources = {example.source for example in dataset.splits["train"]}
    in_sentences = {word for source in sources if " " in source for word in source.split()}
    in_gen = {word for example in dataset.splits["gen"] for word in example.source.split()}
    return sorted((sources & in_gen) - in_sentences)


def group_words_by_category(examples: Iterable[Example]) -> dict[str, set[str]]:
    """Return the words that these examples' sentences use in each category."""
    lexicon = defaultdict(set)
    for source in {example.source for example in examples if not is_primitive(example)}:
        words = without_fillers(source)
        for category, word in zip(categorize(words), words, strict=True):
            lexicon[category].add(word)
    return lexicon
