"""The masked language model's metrics, its evaluated words, and its costs."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Int

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.fairness.probes import SITES, make_matched_pairs
from cgjax.models.protocol import TextFamily
from cgjax.streams import Stream, integers
from cgjax.tasks.text_workload import TextWorkload
from cgjax.tasks.workload import LOSS, EvalSets, Work, concatenate_sets
from cgjax.text.corpus import Corpus

PAIRS = "pairs"
SURPRISALS = [
    LOSS._replace(name=f"{name}_{site}", label=f"surprisal of {what} preposition on the {site}")
    for name, what in (("surprisal", "the likeliest"), ("surprisal_gold", "the sentence's own"))
    for site in SITES
]


class MaskedWorkload(TextWorkload):
    """Its corpus has each source as its own target, and the surprisal probe's sentences as the split `PAIRS`."""

    @classmethod
    def of(cls, dataset: Dataset, family: TextFamily, prefix: str = "") -> Self:
        splits = {
            name: [example._replace(target=example.source) for example in examples]
            for name, examples in {**dataset.splits, PAIRS: make_matched_pairs(dataset)}.items()
        }
        tokenizer, arch = family.fit((example.source for examples in splits.values() for example in examples), {})
        return cls(dataset, family, arch, Corpus.of(replace(dataset, splits=splits), tokenizer))

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """One word of each sentence is hidden, so `em` and `ta` are the same number."""
        accuracies = Metric("em", "masked-word accuracy"), Metric("ta", "masked-token accuracy")
        surprisals = SURPRISALS if len(self.evaluated[PAIRS]) else []
        return *accuracies, LOSS, *surprisals

    @cached_property
    def sets(self) -> EvalSets:
        return EvalSets.of(self.corpus.dataset, self.eval_limit)

    @cached_property
    def evaluated(self) -> dict[str, Int[np.ndarray, " example"]]:
        """The examples that a finished run is evaluated on: the scored sets, and the probe's sentences."""
        dataset = self.corpus.dataset
        return {**self.sets.scored, PAIRS: dataset.offsets[PAIRS] + dataset.subset(PAIRS, None)}

    @cached_property
    def hidden(self) -> Int[np.ndarray, " example"]:
        """The position of the word that evaluation masks. It is the same in every run, whatever train holds."""
        corpus, offsets, pairs = self.corpus, self.corpus.dataset.offsets, self.evaluated[PAIRS]
        positions = np.zeros(len(corpus.examples), np.int32)
        for name, examples in self.dataset.splits.items():
            rows = slice(offsets[name], offsets[name] + len(examples))
            words = np.maximum(corpus.source.lengths[rows] - 1, 1)
            positions[rows] = integers(len(examples), 1 << 31, 0, Stream.FAIRNESS, 5) % words
        positions[pairs] = [SITES[corpus.examples[example].category] for example in pairs]
        return positions

    @cached_property
    def score(self) -> Work:
        return self.cost_forward_pass(concatenate_sets(self.evaluated))
