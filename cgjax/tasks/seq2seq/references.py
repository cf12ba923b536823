"""The references of the examples that a model is scored on, as rows of the corpus."""

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from cgjax.data.benchmark import Example
from cgjax.text.corpus import Corpus


class References(NamedTuple):
    """Most examples have one reference. Each is verified, while an example is decoded only once."""

    rows: Int[np.ndarray, " reference"]
    """One example's after another's, with the longest first."""
    starts: Int[np.ndarray, " example"]
    """Where each example's rows start."""

    @classmethod
    def of(cls, corpus: Corpus, examples: Int[np.ndarray, " example"]) -> "References":
        """Find the references of these examples, which are numbered through all splits."""
        dataset, lengths = corpus.dataset, corpus.target.lengths.tolist()
        splits, offsets = list(dataset.offsets), list(dataset.offsets.values())
        rows: list[int] = []
        starts = []
        for example in examples.tolist():
            index = bisect_right(offsets, example) - 1
            split, offset = splits[index], offsets[index]
            own = [offset + row for row in dataset.reference_rows(split, example - offset)]
            starts.append(len(rows))
            rows += sorted(own, key=lengths.__getitem__, reverse=True)
        return cls(np.array(rows, int), np.array(starts, int))

    @property
    def longest(self) -> Int[np.ndarray, " example"]:
        """The row of each example's longest reference, which sets how long its output may be."""
        return self.rows[self.starts]

    @property
    def owners(self) -> Int[np.ndarray, " reference"]:
        """The example that each reference belongs to."""
        return np.searchsorted(self.starts, np.arange(len(self.rows)), side="right") - 1

    def sum_by_example(self, values: Shaped[np.ndarray, "*lane reference"]) -> Shaped[np.ndarray, "*lane example"]:
        """Sum a value of each reference over each example's references."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def by_example(self, corpus: Corpus) -> list[list[Example]]:
        """Return the references of each example."""
        references = [corpus.examples[row] for row in self.rows.tolist()]
        return [references[start:end] for start, end in pairwise([*self.starts.tolist(), len(references)])]
