"""Reads a new evaluation file as a stored run's launch would have, and tokenizes it for its model.

The file may have words that the model lacks. This module does not import JAX.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from cgjax.data import files
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.data.settings import listed
from cgjax.errors import InputError
from cgjax.inference.saved_model import SavedModel
from cgjax.planning.requests import RequestLoader
from cgjax.tasks.workload import ScoredSet
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END, Tokenizer

STAND_IN = END + 1
"""The token that takes an unknown word's place. `UnknownWords.correct` replaces every number that depends on it."""


class NewSet:
    """`reading` has what the user said about the file. A benchmark in Python is run only if it is `trusted`."""

    def __init__(self, path: Path, reading: files.Reading, trusted: bool) -> None:
        self._path, self._reading, self.trusted = path, reading, trusted
        self._requests = RequestLoader()
        self._read = cache(lambda reading: files.read_splits({"gen": path}, reading)["gen"])

    def training_data(self, record: Mapping[str, Any]) -> Dataset | None:
        """Return the data that a run was trained on, or None if its files are gone or have changed."""
        return self._requests.reload_data(record, trusted=self.trusted)

    def corpus(self, saved: SavedModel, record: Mapping[str, Any], trained_on: Dataset | None) -> Corpus:
        """Tokenize the file for one run's model. Unless columns were given, those of its launch are tried first."""
        own = record["settings"]
        reading = self._reading._replace(
            keeps_white_space=bool(saved.pattern),
            target_lists=self._reading.target_lists or own.get("data.target_lists"),
            parallel=self._reading.parallel or tuple(listed(own.get("data.parallel"))),
        )
        as_launched = reading._replace(
            columns=reading.columns or tuple(listed(own.get("data.columns"))),
            separator=reading.separator or own.get("data.separator"),
            field=reading.field or tuple(listed(own.get("data.field"))),
        )
        try:
            examples = self._read(as_launched)
        except InputError:
            examples = self._read(reading)
        tokenizer, benchmark = saved.tokenizer(), trained_on.benchmark if trained_on else Benchmark()
        if saved.words is not None:
            tokenizer = with_stand_in(tokenizer, saved.words)
        dataset = Dataset(self._path.name, {"train": [], "gen": examples}, np.zeros(0, int), benchmark)
        corpus = Corpus.of(dataset, tokenizer)
        corpus.check_lengths(saved.arch, Path(own["model.name"]).name)
        return corpus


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
        metrics = {
            name: np.where(self.unreadable, np.zeros_like(values), values) for name, values in scored.metrics.items()
        }
        loss = np.where(self.without_loss, scored.tokens * np.log(self.vocabulary), scored.loss)
        outputs = scored.details["predictions"].tobytes().split(b"\n")
        for example in np.flatnonzero(self.unreadable):
            outputs[example] = b""
        details = {"predictions": np.frombuffer(b"\n".join(outputs), np.uint8)}
        details["cut"] = scored.details["cut"] & ~self.unreadable
        return scored._replace(metrics=metrics, loss=loss, details={**scored.details, **details})
