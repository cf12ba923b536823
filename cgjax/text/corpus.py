"""A data set as flat token arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from cgjax.data.dataset import Dataset, Example
from cgjax.errors import InputError
from cgjax.text.packing import round_to_ladder
from cgjax.text.tokenizer import Tokenizer

MIN_TOKENS, MIN_EXAMPLES = 2**20, 2**16


class Side(NamedTuple):
    """The tokens of all sources or of all targets, end to end, as NumPy arrays or their copies on a device."""

    tokens: Int[Any, " token"]
    starts: Int[Any, " example"]
    lengths: Int[Any, " example"]

    @classmethod
    def of(cls, sequences: Sequence[list[int]]) -> "Side":
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        tokens = np.fromiter(chain.from_iterable(sequences), np.int32, lengths.sum())
        return cls(tokens, lengths.cumsum(dtype=np.int32) - lengths, lengths)

    def padded(self) -> "Side":
        """Pad the arrays to powers of two, so that data of another size needs no other program."""

        def pad(array: np.ndarray, minimum: int) -> np.ndarray:
            return np.pad(array, (0, round_to_ladder(max(len(array), minimum), 1) - len(array)))

        return Side(pad(self.tokens, MIN_TOKENS), pad(self.starts, MIN_EXAMPLES), pad(self.lengths, MIN_EXAMPLES))

    def row(self, example: int) -> Int[np.ndarray, " token"]:
        start = self.starts[example]
        return self.tokens[start : start + self.lengths[example]]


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
        source = Side.of(tokenizer.encode_sources(example.source for example in examples))
        target = Side.of(tokenizer.encode_targets(example.target for example in examples))
        return cls(dataset, tokenizer, examples, source, target)

    @cached_property
    def sizes(self) -> Int[np.ndarray, "example 2"]:
        """Source and target lengths, in tokens."""
        return np.stack([self.source.lengths, self.target.lengths], axis=-1)

    def check_lengths(self, arch: Any, model: str) -> None:
        """Refuse a data set in which an example has more tokens than a `TextArchitecture` takes."""
        source, target = self.sizes.T
        too_long = np.flatnonzero((source > arch.max_length) | (target > arch.longest_target(source)))
        if not len(too_long):
            return
        example = self.examples[too_long[0]]
        source_length, target_length = self.sizes[too_long[0]]
        if max(source_length, target_length) <= arch.max_length:
            what = f"the source and the target have {source_length + target_length - 1:,} tokens together"
        elif source_length >= target_length:
            what = f"the source has {source_length:,} tokens"
        else:
            what = f"the target has {target_length:,} tokens"
        raise InputError(
            f"{example.file}, line {example.line}: {what}, and {model} takes at most {arch.max_length:,}. Nothing "
            f"is truncated: shorten or remove the examples that are too long ({len(too_long):,} in all)."
        )

    @cached_property
    def writable(self) -> Bool[np.ndarray, " example"]:
        """Whether a target survives the tokenizer. If it does not, no output can match it."""
        lost = self._lost_words(example.target for example in self.examples)
        return np.array([not lost or lost.isdisjoint(example.target.split()) for example in self.examples])

    @cached_property
    def merged_sources(self) -> tuple[Example, Example] | None:
        """The first two examples whose sources differ, but have the same tokens."""
        if not self._lost_words(example.source for example in self.examples):
            return None
        first_by_tokens: dict[bytes, Example] = {}
        for index, example in enumerate(self.examples):
            first = first_by_tokens.setdefault(self.source.row(index).tobytes(), example)
            if first.source != example.source:
                return first, example
        return None

    def _lost_words(self, texts: Iterable[str]) -> set[str]:
        """Return the words of these texts that the tokenizer does not read back as they were written."""
        words = {word for text in texts for word in text.split()}
        return {word for word in words if not self.tokenizer.reads_back(word)}
