"""What a sequence-to-sequence run evaluates, and what its work costs in FLOPs and bytes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Int

from cganalysis.store.metrics import WORDS, Metric
from cgjax.data.dataset import Dataset
from cgjax.models.architecture import Architecture
from cgjax.models.source import ModelSource
from cgjax.tasks.seq2seq.metrics import constant_exact_match, constant_token_accuracy
from cgjax.tasks.workload import LOSS, Outcome, ScoredSet, Sets, Work
from cgjax.text.corpus import Corpus
from cgjax.text.packing import BatchShapes

if TYPE_CHECKING:
    from cgjax.tasks.seq2seq.task import Scores, Seq2Seq

WIDE = 256
"""From this width, a CPU spends its time in matrix products, so compiling more shapes to avoid padding pays."""


class Budget(NamedTuple):
    """The size of one evaluation call. It affects speed and memory alone."""

    verify_tokens: int
    decode_tokens: int
    decode_rows: int


ACCELERATOR = Budget(8192, 262_144, 2048)
WIDE_ON_CPU = Budget(2048, 16_384, 128)
"""Enough rows to be worth reading the weights for."""
NARROW_ON_CPU = Budget(1024, 4096, 32)
"""The weights are few, so a call is fastest if its activations and its keys and values stay in the CPU's caches."""


@dataclass(frozen=True, eq=False)
class Seq2SeqWorkload:
    corpus: Corpus
    arch: Architecture
    batch_size: int
    sets: Sets
    source: ModelSource

    @property
    def dataset(self) -> Dataset:
        return self.corpus.dataset

    @property
    def hashes(self) -> dict[str, str]:
        return self.source.hashes

    @property
    def parameters(self) -> int:
        return self.arch.parameters

    @property
    def layers(self) -> int:
        return self.arch.encoder_layers + self.arch.decoder_layers

    @property
    def metrics(self) -> tuple[Metric, ...]:
        example = self.corpus.examples[0]
        further = (
            Metric(name, WORDS.get(name, name)) for name in self.dataset.benchmark.matches(example.target, example)
        )
        return Metric("em", "exact match"), Metric("ta", "token accuracy"), *further, LOSS

    @property
    def can_save_model(self) -> bool:
        return True

    def task(self, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Seq2Seq":
        from cgjax.tasks.seq2seq.passes import OneShape
        from cgjax.tasks.seq2seq.task import Seq2Seq

        model, params = self.source.build(self.arch, dtype, self.corpus.tokenizer.kept)
        # A subclass's own encoder or decoder may rely on each target being in its source's row.
        compact = not (accelerator or model.overrides("setup", "encode", "decode", "__call__"))
        rows = self.shapes
        if compact:
            rows = BatchShapes(self.corpus.sizes[self.dataset.pool], self.batch_size, self.arch, compact=True)
        shapes = rows if accelerator or self.arch.width >= WIDE else OneShape(rows)
        return Seq2Seq(self.corpus, model, params, shapes, dropout, self.sets, self.budget(accelerator, memory))

    def outcome(self, result: "Scores") -> Outcome:
        sets = {}
        for name, scores in result.items():
            lines = np.frombuffer("".join(f"{text}\n" for text in scores.predictions).encode(), np.uint8)
            rows = self.sets.scored[name] - self.corpus.offsets[name]
            metrics = {"em": scores.em, "ta": scores.ta, **scores.matches}
            details = {"cut": scores.cut, "predictions": lines}
            sets[name] = ScoredSet(rows, metrics, scores.loss, scores.tokens, details, self._baselines[name])
        return Outcome(sets, result.probes)

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        return rows

    def warnings(self) -> list[str]:
        corpus = self.corpus
        if lost := [example for example, kept in zip(corpus.examples, corpus.writable, strict=True) if not kept]:
            return [
                f"The tokenizer cannot write {len(lost):,} targets, so no output can match them. The first is in "
                f"{lost[0].file}, line {lost[0].line}. A model of whole words can write any target."
            ]
        return []

    @cached_property
    def result_bytes(self) -> int:
        """Predictions, which compress well, and the scores of each example."""
        examples = np.concatenate(list(self.sets.scored.values()))
        return int(self.corpus.target.lengths[examples].sum()) // 3 + 8 * len(examples)

    @cached_property
    def shapes(self) -> BatchShapes:
        return BatchShapes(self.corpus.sizes[self.corpus.dataset.pool], self.batch_size, self.arch)

    def budget(self, accelerator: bool, memory: int) -> Budget:
        """Calls large enough to fill the device, whose working memory stays under a quarter of `memory`."""
        verify, decode, rows = ACCELERATOR if accelerator else WIDE_ON_CPU if self.arch.width >= WIDE else NARROW_ON_CPU
        per_cached_token = 2 * 4 * 2 * self.arch.decoder_layers * self.arch.inner
        per_verified_token = 4 * (2 * self.arch.vocab_size + 4 * self.arch.hidden + 3 * 1024 * self.arch.heads)
        while verify > 1 and verify * per_verified_token > memory / 4:
            verify //= 2
        while decode > 1 and decode * per_cached_token > memory / 4:
            decode //= 2
        return Budget(verify, decode, rows)

    @cached_property
    def update(self) -> Work:
        pool = self.corpus.dataset.pool
        forward = self._forward(pool)
        share = 3 * self.batch_size / len(pool)
        return Work(share * forward.flops, share * forward.values + 8 * self.arch.parameters)

    @cached_property
    def probe(self) -> Work:
        return self._forward(np.concatenate(list(self.sets.probed.values())))

    @cached_property
    def score(self) -> Work:
        """Verifying every example, and decoding two in three from the start."""
        examples = np.concatenate(list(self.sets.scored.values()))
        forward = self._forward(examples)
        lengths = self.corpus.target.lengths[examples].astype(float)
        cache_reads = 3 * self.arch.decoder_layers * self.arch.inner * float((lengths**2).sum())
        return Work(forward.flops * 5 / 3, forward.values * 5 / 3 + cache_reads / 3)

    def training_bytes(self, batches: int, compute_bytes: int) -> int:
        return self.shapes.training_bytes(batches, compute_bytes)

    @cached_property
    def _baselines(self) -> dict[str, dict[str, float]]:
        golds = {name: [self.corpus.examples[row].target for row in rows] for name, rows in self.sets.scored.items()}
        return {
            name: {"constant_em": constant_exact_match(texts), "constant_ta": constant_token_accuracy(texts)}
            for name, texts in golds.items()
        }

    def _forward(self, examples: Int[np.ndarray, " example"]) -> Work:
        source, target = self.corpus.sizes[examples].T.astype(float)
        return Work(
            float(np.sum(self.arch.forward_flops(source, target))), float(np.sum(self.arch.activations(source, target)))
        )
