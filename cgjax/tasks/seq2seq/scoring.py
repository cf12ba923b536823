"""The learning curves and the final scores of the sequence-to-sequence task."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cgjax.data.benchmark import Example
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.fairness.similarity import similarities
from cgjax.models.network import SequenceModel
from cgjax.models.protocol import TextArchitecture
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.buckets import choose_buckets
from cgjax.tasks.seq2seq.decode import Decoder, Outputs
from cgjax.tasks.seq2seq.metrics import constant_baselines, score_outputs
from cgjax.tasks.seq2seq.references import References
from cgjax.tasks.seq2seq.verify import Verification, Verifier, row_shapes
from cgjax.tasks.workload import EvalSets, Outcome, ScoredSet, joined, split_by_set
from cgjax.text.corpus import Corpus

CONFIRMED = 16
"""The most verified examples of a run that are also decoded in full."""
NOTHING = np.zeros(0, np.int32)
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
    frozen: Params | None = field(default=None, kw_only=True)
    """The pretrained weights, if the runs train adapters alone."""

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData(self.corpus.source, self.corpus.target, self.corpus.tokenizer.spacing, self.frozen)

    def curve_point(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        """Return the loss, and the exact match as the teacher-forced pass shows it. Nothing is decoded."""
        verifier, _, _ = self._evaluators
        verified, point = verifier(params, placement.resident(self.data), placement), {}
        references = self._on_curves
        lengths = self.corpus.target.lengths[references.rows]
        written = (verified.prefix_length == lengths) & self.corpus.writable[references.rows]
        right, loss, tokens = references.total(written) > 0, references.total(verified.loss), references.total(lengths)
        for name, part in split_by_set(self.sets.on_curves).items():
            point[f"{name}_loss"] = loss[:, part].sum(-1) / tokens[part].sum()
            point[f"{name}_em"] = right[:, part].mean(-1)
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        (_, verifier, decoder), data = self._evaluators, placement.resident(self.data)
        # An example's loss is that of all its references. Its output starts as the longest of them shows.
        loss, *shown = verifier(params, data, placement)
        verified = Verification(self._scored.total(loss), *(each[:, self._scored.starts] for each in shown))
        prefixes = {lane: self._prefixes(verified, lane) for lane in lanes if np.isfinite(verified.loss[lane]).all()}
        # A sample is decoded from its start. If any of it leaves the verified prefix, no prefix of that run is trusted.
        outputs = {lane: self._without_sample(known, verified.prefix_length[lane]) for lane, known in prefixes.items()}
        decoder.finish(params, data, placement, outputs)
        doubted = {lane: [NOTHING] * len(own) for lane, own in outputs.items() if not _continue(own, prefixes[lane])}
        decoder.finish(params, data, placement, doubted)
        outputs |= doubted
        results = {}
        for lane, written in outputs.items():
            parts = split_by_set(self.sets.scored).items()
            sets = {name: self._scores(name, part, written, verified.loss[lane]) for name, part in parts}
            results[lane] = Outcome(sets, self._similarities(params, lane))
        return [results.get(lane) for lane in lanes]

    def _without_sample(self, prefixes: Outputs, verified: np.ndarray) -> Outputs:
        """Forget the prefixes of a few examples, spread over those that were verified whole, or else at all."""
        whole = np.flatnonzero(verified == self.corpus.target.lengths[self._scored.longest])
        among = whole if len(whole) else np.flatnonzero(verified)
        sample = set(among[:: len(among) // CONFIRMED + 1].tolist())
        return [NOTHING if item in sample else prefix for item, prefix in enumerate(prefixes)]

    def _similarities(self, params: Params, lane: int) -> dict[str, float]:
        if self.corpus.tokenizer.pattern or (table := self.model.source_table(params)) is None:
            return {}
        return similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])

    def _prefixes(self, verified: Verification, lane: int) -> Outputs:
        """Return what greedy decoding would write, as far as the teacher-forced pass shows it."""
        outputs, target, examples = [], self.corpus.target, self._scored.longest
        columns = target.starts[examples], target.lengths[examples], *(found[lane] for found in verified[1:])
        for start, length, prefix_length, wrong_token in np.column_stack(columns).tolist():
            output = target.tokens[start : start + min(prefix_length + 1, length)].copy()
            if prefix_length < length:
                output[-1] = wrong_token
            outputs.append(output)
        return outputs

    def _scores(self, name: str, part: slice, outputs: Outputs, loss: np.ndarray) -> ScoredSet:
        """Score one set, which is this part of all the scored examples."""
        corpus, rows = self.corpus, self.sets.scored[name] - self.corpus.dataset.offsets[name]
        texts = [corpus.tokenizer.decode(ids) for ids in outputs[part]]
        # An output is cut if decoding stopped before its end token, because its scores were settled.
        cut = np.array([output[-1] for output in outputs[part]]) != corpus.tokenizer.end
        metrics = score_outputs(texts, self._references[part], corpus.dataset.benchmark, corpus.tokenizer.split)
        metrics |= {metric: values & ~cut for metric, values in metrics.items() if metric not in ("em", "ta")}
        lines = np.frombuffer("".join(text.replace("\n", "\r") + "\n" for text in texts).encode(), np.uint8)
        tokens = self._scored.total(corpus.target.lengths[self._scored.rows])[part].astype(np.int32)
        return ScoredSet(rows, metrics, loss[part], tokens, {"cut": cut, "predictions": lines}, self._baselines[name])

    @cached_property
    def _scored(self) -> References:
        return References.of(self.corpus, joined(self.sets.scored))

    @cached_property
    def _on_curves(self) -> References:
        return References.of(self.corpus, joined(self.sets.on_curves))

    @cached_property
    def _references(self) -> list[list[Example]]:
        return self._scored.by_example(self.corpus)

    @cached_property
    def _baselines(self) -> dict[str, dict[str, float]]:
        parts, split = split_by_set(self.sets.scored), self.corpus.tokenizer.split
        return {name: constant_baselines(self._references[part], split) for name, part in parts.items()}

    @cached_property
    def _evaluators(self) -> tuple[Verifier, Verifier, Decoder]:
        """The verifiers of the curves and of the final scores, which share their programs, and the decoder."""
        model, corpus, budget = self.model, self.corpus, self.budget
        on_curves, scored, decoded = self._on_curves.rows, self._scored.rows, self._scored.longest
        sizes = corpus.sizes[np.union1d(scored, on_curves)]
        shapes = row_shapes(sizes, buckets := choose_buckets(sizes, model.arch))
        curves, final = (Verifier(model, corpus, each, shapes, budget.verify_tokens) for each in (on_curves, scored))
        return curves, final, Decoder(model, corpus, decoded, buckets, budget.decode_tokens, budget.decode_rows)


def _continue(outputs: Outputs, prefixes: Outputs) -> bool:
    """Whether each output starts with its prefix."""
    return all(o is p or o[: len(p)].tobytes() == p.tobytes() for o, p in zip(outputs, prefixes, strict=True))
