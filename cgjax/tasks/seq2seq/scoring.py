"""The learning curves and the final scores of the sequence-to-sequence task."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.fairness.similarity import similarities
from cgjax.models.network import SequenceModel
from cgjax.models.protocol import TextArchitecture
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.buckets import Bucket, choose_buckets
from cgjax.tasks.seq2seq.decode import Decoder, Outputs
from cgjax.tasks.seq2seq.metrics import constant_exact_match, constant_token_accuracy, exact_match, token_accuracy
from cgjax.tasks.seq2seq.verify import Verification, Verifier, row_shapes
from cgjax.tasks.workload import EvalSets, Outcome, ScoredSet, joined, split_by_set
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END

WIDE = 256
"""From this width, a CPU spends its time in matrix products, so compiling more shapes to avoid padding pays."""


class Budget(NamedTuple):
    """The size of one evaluation call. It affects speed and memory alone."""

    verify_tokens: int
    decode_tokens: int
    decode_rows: int

    @classmethod
    def of(cls, arch: TextArchitecture, accelerator: bool, memory: int) -> "Budget":
        """Return calls large enough to fill the device, whose working memory stays under a quarter of `memory`."""
        verify, decode, rows = ACCELERATOR if accelerator else WIDE_ON_CPU if arch.width >= WIDE else NARROW_ON_CPU
        while verify > 1 and verify * 4 * arch.scoring_values > memory / 4:
            verify //= 2
        while decode > 1 and decode * 2 * 4 * arch.cached_values > memory / 4:
            decode //= 2
        return cls(verify, decode, rows)


ACCELERATOR = Budget(8192, 262_144, 2048)
WIDE_ON_CPU = Budget(2048, 16_384, 128)
"""Enough rows to be worth reading the weights for."""
NARROW_ON_CPU = Budget(1024, 4096, 32)
"""The weights are few, so a call is fastest if its activations and its keys and values stay in the CPU's caches."""


@dataclass(frozen=True, eq=False)
class Scoring:
    """The half of the task that evaluates. `task.Seq2Seq` adds the half that trains."""

    corpus: Corpus
    model: SequenceModel
    sets: EvalSets
    budget: Budget

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData(self.corpus.source, self.corpus.target, self.corpus.tokenizer.spacing)

    def curve_point(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        """Return the loss, and the exact match as the teacher-forced pass shows it. Nothing is decoded."""
        verified, point = self._curve_verifier(params, placement.share(self.data), placement), {}
        for name, part in split_by_set(self.sets.on_curves).items():
            examples = self.sets.on_curves[name]
            lengths = self.corpus.target.lengths[examples]
            right = (verified.prefix_length[:, part] == lengths) & self.corpus.writable[examples]
            point[f"{name}_loss"] = verified.loss[:, part].sum(-1) / lengths.sum()
            point[f"{name}_em"] = right.mean(-1)
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        data = placement.share(self.data)
        verified = self._verifier(params, data, placement)
        outputs = {lane: self._prefixes(verified, lane) for lane in lanes if np.isfinite(verified.loss[lane]).all()}
        self._decoder.finish(params, data, placement, outputs)
        results = {}
        for lane, written in outputs.items():
            parts = split_by_set(self.sets.scored).items()
            sets = {name: self._scores(name, written[part], verified.loss[lane, part]) for name, part in parts}
            results[lane] = Outcome(sets, self._similarities(params, lane))
        return [results.get(lane) for lane in lanes]

    def _similarities(self, params: Params, lane: int) -> dict[str, float]:
        if (table := self.model.source_table(params)) is None:
            return {}
        return similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])

    def _prefixes(self, verified: Verification, lane: int) -> Outputs:
        """Return what greedy decoding would write, as far as the teacher-forced pass shows it."""
        outputs, target, examples = [], self.corpus.target, joined(self.sets.scored)
        columns = target.starts[examples], target.lengths[examples], *(found[lane] for found in verified[1:])
        for start, length, prefix_length, wrong_token in np.column_stack(columns).tolist():
            output = target.tokens[start : start + min(prefix_length + 1, length)].copy()
            if prefix_length < length:
                output[-1] = wrong_token
            outputs.append(output)
        return outputs

    def _scores(self, name: str, outputs: Outputs, loss: np.ndarray) -> ScoredSet:
        corpus, rows = self.corpus, self.sets.scored[name]
        pairs = [(corpus.tokenizer.decode(ids), corpus.examples[row]) for ids, row in zip(outputs, rows, strict=True)]
        # An output is cut if decoding stopped before its end token, because its scores were settled.
        cut = np.array([output[-1] for output in outputs]) != END
        matches = [corpus.dataset.benchmark.matches(text, example) for text, example in pairs]
        metrics = {
            "em": np.array([exact_match(text, example.target) for text, example in pairs]),
            "ta": np.array([token_accuracy(text, example.target) for text, example in pairs]),
            **{metric: np.array([each[metric] for each in matches]) & ~cut for metric in matches[0]},
        }
        lines = np.frombuffer("".join(f"{text}\n" for text, _ in pairs).encode(), np.uint8)
        details, tokens = {"cut": cut, "predictions": lines}, corpus.target.lengths[rows]
        return ScoredSet(rows - corpus.dataset.offsets[name], metrics, loss, tokens, details, self._baselines[name])

    @cached_property
    def _baselines(self) -> dict[str, dict[str, float]]:
        golds = {name: [self.corpus.examples[row].target for row in rows] for name, rows in self.sets.scored.items()}
        return {
            name: {"constant_em": constant_exact_match(texts), "constant_ta": constant_token_accuracy(texts)}
            for name, texts in golds.items()
        }

    @cached_property
    def _evaluated_sizes(self) -> Int[np.ndarray, "example 2"]:
        """The curves and the final scores take their shapes from these, and so share their programs."""
        return self.corpus.sizes[np.union1d(joined(self.sets.scored), joined(self.sets.on_curves))]

    @cached_property
    def _buckets(self) -> list[Bucket]:
        return choose_buckets(self._evaluated_sizes, self.model.arch)

    @cached_property
    def _curve_verifier(self) -> Verifier:
        return self._verifier_of(self.sets.on_curves)

    @cached_property
    def _verifier(self) -> Verifier:
        return self._verifier_of(self.sets.scored)

    def _verifier_of(self, sets: Mapping[str, np.ndarray]) -> Verifier:
        shapes = row_shapes(self._evaluated_sizes, self._buckets)
        return Verifier(self.model, self.corpus, joined(sets), shapes, self.budget.verify_tokens)

    @cached_property
    def _decoder(self) -> Decoder:
        tokens, rows = self.budget.decode_tokens, self.budget.decode_rows
        return Decoder(self.model, self.corpus, joined(self.sets.scored), self._buckets, tokens, rows)
