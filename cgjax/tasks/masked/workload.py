"""What a masked language model is evaluated on, and what its work costs in FLOPs and bytes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.fairness.surprisal import SITES, matched_pairs, surprisals
from cgjax.models.architecture import Architecture
from cgjax.models.source import ModelSource
from cgjax.streams import Stream, integers
from cgjax.tasks.workload import LOSS, Outcome, ScoredSet, Sets, Work
from cgjax.text.corpus import Corpus
from cgjax.text.packing import BatchShapes, RowShape, round_up

if TYPE_CHECKING:
    from cgjax.tasks.masked.task import Masked

PAIRS = "pairs"


class Readings(NamedTuple):
    """What a model expects in the place of each sentence's hidden word."""

    surprisal: Float[Any, "*example"]
    restored: Bool[Any, "*example"]
    """Whether the hidden word is the model's first choice."""
    preposition: Float[Any, "*example"]
    """The surprisal of the likeliest preposition."""


@dataclass(frozen=True, eq=False)
class MaskedWorkload:
    dataset: Dataset
    corpus: Corpus
    """Of the sources alone, each as its own target, and of the surprisal probe's pairs."""
    arch: Architecture
    batch_size: int
    sets: Sets
    hashes: Mapping[str, str]

    @classmethod
    def of(cls, dataset: Dataset, source: ModelSource, batch_size: int, eval_limit: int | None) -> "MaskedWorkload":
        splits = {
            name: [example._replace(target=example.source) for example in examples]
            for name, examples in {**dataset.splits, PAIRS: matched_pairs(dataset)}.items()
        }
        tokenizer, arch = source.fit(example.source for examples in splits.values() for example in examples)
        corpus = Corpus.of(replace(dataset, splits=splits), tokenizer)
        corpus.check_lengths(arch.max_length, source.name)
        return cls(dataset, corpus, arch, batch_size, Sets.of(corpus.dataset, eval_limit), source.hashes)

    @property
    def parameters(self) -> int:
        return self.arch.parameters

    @property
    def layers(self) -> int:
        return self.arch.encoder_layers

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return Metric("em", "masked-word accuracy"), LOSS

    @property
    def can_save_model(self) -> bool:
        return False

    def task(self, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Masked":
        from cgjax.tasks.masked.model import MaskedModel
        from cgjax.tasks.masked.task import Masked

        return Masked(self, MaskedModel(self.arch, dtype), dropout)

    def outcome(self, result: Mapping[str, Readings]) -> Outcome:
        """With one hidden word a sentence, exact match and token accuracy are the same."""
        sets = {}
        for name, examples in self.sets.scored.items():
            surprisal, restored, _ = result[name]
            words = self.corpus.source.tokens[self.corpus.source.starts[examples] + self.hidden[examples]]
            constant = float(np.bincount(words).max() / len(words))
            sets[name] = ScoredSet(
                rows=examples - self.corpus.offsets[name],
                metrics={"em": restored, "ta": restored.astype(float)},
                loss=surprisal.astype(float),
                tokens=np.ones(len(examples), np.int32),
                details={"hidden": self.hidden[examples]},
                baselines={"constant_em": constant, "constant_ta": constant},
            )
        pairs = result[PAIRS]
        return Outcome(sets, surprisals(pairs.surprisal, pairs.preposition) if len(pairs.surprisal) else {})

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        return rows

    def warnings(self) -> list[str]:
        return []

    @cached_property
    def read(self) -> dict[str, Int[np.ndarray, " example"]]:
        """The examples that a finished run reads."""
        return {**self.sets.scored, PAIRS: self.corpus.subset(PAIRS, None)}

    @cached_property
    def hidden(self) -> Int[np.ndarray, " example"]:
        """The place of the word that evaluation masks: the same in every run, whatever train holds."""
        corpus = self.corpus
        places = np.zeros(len(corpus.examples), np.int32)
        for name, examples in self.dataset.splits.items():
            rows = slice(corpus.offsets[name], corpus.offsets[name] + len(examples))
            words = np.maximum(corpus.source.lengths[rows] - 1, 1)
            places[rows] = integers(len(examples), 1 << 31, 0, Stream.FAIRNESS, 5) % words
        places[self.read[PAIRS]] = [SITES[corpus.examples[example].category] for example in self.read[PAIRS]]
        return places

    @cached_property
    def prepositions(self) -> Bool[np.ndarray, " vocab"]:
        return np.array([piece.strip() in PREPOSITIONS for piece in self.corpus.tokenizer.pieces])

    @cached_property
    def shapes(self) -> BatchShapes:
        return BatchShapes(self.corpus.sizes[self.dataset.pool], self.batch_size, self.arch)

    @cached_property
    def reading_row(self) -> RowShape:
        length = round_up(self.corpus.sizes.max(), 16)
        return RowShape(length, length, seats=16)

    @property
    def result_bytes(self) -> int:
        return 8 * sum(map(len, self.sets.scored.values()))

    @cached_property
    def update(self) -> Work:
        flops, values = self._forward({"train": self.dataset.pool})
        share = 3 * self.batch_size / len(self.dataset.pool)
        return Work(share * flops, share * values + 8 * self.parameters)

    @cached_property
    def probe(self) -> Work:
        return self._forward(self.sets.probed)

    @cached_property
    def score(self) -> Work:
        return self._forward(self.read)

    def training_bytes(self, batches: int, compute_bytes: int) -> int:
        return self.shapes.training_bytes(batches, compute_bytes)

    def _forward(self, sets: Mapping[str, np.ndarray]) -> Work:
        lengths = self.corpus.source.lengths[np.concatenate(list(sets.values()))].astype(float)
        costs = self.arch.forward_flops, self.arch.activations
        return Work(*(float(np.sum(cost(lengths, lengths))) for cost in costs))
