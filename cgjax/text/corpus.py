"""A data set as flat token arrays."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from cgjax.data.dataset import Dataset, Example
from cgjax.errors import InputError
from cgjax.text.tokenizer import Tokenizer


class Side(NamedTuple):
    """The tokens of all sources or of all targets, end to end, as NumPy arrays or their copies on a device."""

    tokens: Int[Any, " token"]
    starts: Int[Any, " example"]
    lengths: Int[Any, " example"]

    @classmethod
    def of(cls, sequences: list[list[int]]) -> "Side":
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        tokens = np.fromiter(chain.from_iterable(sequences), np.int32, lengths.sum())
        return cls(tokens, lengths.cumsum(dtype=np.int32) - lengths, lengths)

    def row(self, example: int) -> Int[np.ndarray, " token"]:
        return self.tokens[self.starts[example] :][: self.lengths[example]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """A tokenized data set. Examples are numbered through all splits, with `train` first."""

    dataset: Dataset
    tokenizer: Tokenizer
    examples: list[Example]
    source: Side
    target: Side

    @classmethod
    def of(cls, dataset: Dataset, tokenizer: Tokenizer) -> "Corpus":
        examples = [example for split in dataset.offsets for example in dataset.splits[split]]
        source = Side.of(tokenizer.encode(example.source for example in examples))
        target = Side.of(tokenizer.encode(example.target for example in examples))
        return cls(dataset, tokenizer, examples, source, target)

    @cached_property
    def sizes(self) -> Int[np.ndarray, "example 2"]:
        """Source and target lengths, in tokens."""
        return np.stack([self.source.lengths, self.target.lengths], axis=-1)

    def check_lengths(self, limit: int, model: str) -> None:
        """Refuse a data set in which a source or a target has more than `limit` tokens."""
        if len(long := np.flatnonzero(self.sizes.max(-1) > limit)):
            example, size = self.examples[long[0]], self.sizes[long[0]]
            raise InputError(
                f"{example.file}, line {example.line}: the {('source', 'target')[size.argmax()]} has "
                f"{size.max():,} tokens, and {model} takes at most {limit:,}. Nothing is truncated: shorten or "
                f"remove the examples that are too long ({len(long):,} in all)."
            )

    @cached_property
    def writable(self) -> Bool[np.ndarray, " example"]:
        """Whether a target survives the tokenizer. If it does not, no output can match it."""
        words = list({word for example in self.examples for word in example.target.split()})
        # Each word is written twice, to see that it also stays apart from the one before.
        twice = [f"{word} {word}" for word in words]
        encoded = zip(words, twice, self.tokenizer.encode(twice), strict=True)
        lost = {word for word, text, ids in encoded if self.tokenizer.decode(np.array(ids)) != text}
        return np.array([not lost or lost.isdisjoint(example.target.split()) for example in self.examples])
