"""Scores a saved model on examples with words that its vocabulary lacks. This module does not import JAX."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from cgjax.data.benchmark import Example
from cgjax.tasks.workload import ScoredSet
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END, Tokenizer

STAND_IN = END + 1
"""The token that takes an unknown word's place. `UnknownWords.correct` replaces every number that depends on it."""


def with_stand_in(tokenizer: Tokenizer, words: list[str]) -> Tokenizer:
    """Return a tokenizer that takes any text, from one that has a token for each of these words and for no other."""
    known = set(words)
    return replace(tokenizer, encode_word=lambda word: tokenizer.encode_word(word) if word in known else [STAND_IN])


class UnknownWords(NamedTuple):
    """For each example of a corpus's `gen`, where it has words that the model lacks."""

    unreadable: Bool[np.ndarray, " example"]
    """The source has one, so the model has no output."""
    unwritable: Bool[np.ndarray, " example"]
    """Every reference has one, so no output can be right."""
    without_loss: Bool[np.ndarray, " example"]
    """The stand-in is in the source or in some reference."""
    vocabulary: int

    @classmethod
    def of(cls, corpus: Corpus, words: list[str] | None) -> "UnknownWords":
        """`words` is the vocabulary, unless it is of subwords. Those can read any source, and need no stand-in."""
        dataset, split = corpus.dataset, corpus.tokenizer.split
        if words is None:
            in_source, in_target = np.zeros(len(corpus.examples), bool), ~corpus.writable
        else:
            known = set(words)
            in_source = np.array([not known.issuperset(split(example.source)) for example in corpus.examples])
            in_target = np.array([not known.issuperset(split(example.target)) for example in corpus.examples])
        rows = dataset.example_rows("gen")
        references = [in_target[dataset.reference_rows("gen", row)] for row in rows.tolist()]
        unwritable = np.array([own.all() for own in references])
        without_loss = in_source[rows] | np.array([words is not None and own.any() for own in references])
        return cls(in_source[rows], unwritable, without_loss, len(corpus.tokenizer.pieces))

    @property
    def wrong(self) -> int:
        """How many examples are wrong whatever the model has learned."""
        return int((self.unreadable | self.unwritable).sum())

    def first(self, corpus: Corpus) -> Example:
        """Return the first of the examples that `wrong` counts."""
        return corpus.examples[corpus.dataset.example_rows("gen")[(self.unreadable | self.unwritable).argmax()]]

    def correct(self, scored: ScoredSet) -> ScoredSet:
        """Give an unreadable source an empty output that scores 0, and each stand-in's example the loss of a guess."""
        metrics = {name: values * ~self.unreadable for name, values in scored.metrics.items()}
        loss = np.where(self.without_loss, scored.tokens * np.log(self.vocabulary), scored.loss)
        outputs = scored.details["predictions"].tobytes().split(b"\n")
        for example in np.flatnonzero(self.unreadable):
            outputs[example] = b""
        details = {"predictions": np.frombuffer(b"\n".join(outputs), np.uint8)}
        details["cut"] = scored.details["cut"] & ~self.unreadable
        return scored._replace(metrics=metrics, loss=loss, details={**scored.details, **details})
