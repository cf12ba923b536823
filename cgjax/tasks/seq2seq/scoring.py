"""The learning curves and the final scores of the sequence-to-sequence task."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from cgjax.data.benchmark import Example
from cgjax.engine.compiling import once
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.fairness.similarity import similarities
from cgjax.models.network import SequenceModel
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.budget import Budget, within_memory
from cgjax.tasks.seq2seq.generation import Generator, Output, Sources
from cgjax.tasks.seq2seq.metrics import constant_baselines, score_outputs
from cgjax.tasks.seq2seq.references import References
from cgjax.tasks.seq2seq.verify import Verification, Verifier, call_shapes
from cgjax.tasks.workload import EvalSets, Outcome, ScoredSet, joined, split_by_set
from cgjax.text.corpus import Corpus

CONFIRMED = 16
"""The most verified examples of a run that are also decoded."""
SPARE = 8
"""By how many tokens a wrong output is expected to be longer than its gold, at most."""


def output_limit(gold_tokens: Any, longest_trained: int, max_length: Any) -> Any:
    """Return the length at which an output is cut. It has room for any target of the pool, however short the gold."""
    return np.minimum(np.maximum(2 * gold_tokens, longest_trained) + 16, max_length)


class Evaluators(NamedTuple):
    """The two verifiers share their programs."""

    curves: Verifier
    final: Verifier
    generator: Generator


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
        return DeviceData.of(self.corpus.source, self.corpus.target, self.frozen)

    def curve_point(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        """Return the loss, and the exact match as the teacher-forced pass shows it. Nothing is decoded."""
        data = placement.resident(self.data)
        verified = within_memory(self.budget, lambda budget: self._evaluators(budget).curves(params, data, placement))
        references, point = self._on_curves, {}
        lengths = self.corpus.target.lengths[references.rows]
        written = (verified.prefix_length == lengths) & self.corpus.writable[references.rows]
        right, loss, tokens = references.total(written) > 0, references.total(verified.loss), references.total(lengths)
        for name, part in split_by_set(self.sets.on_curves).items():
            point[f"{name}_loss"] = loss[:, part].sum(-1) / tokens[part].sum()
            point[f"{name}_em"] = right[:, part].mean(-1)
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        """Return each lane's scores, or None if its loss is not finite."""
        data = placement.resident(self.data)
        verified = within_memory(self.budget, lambda budget: self._evaluators(budget).final(params, data, placement))
        loss = self._scored.total(verified.loss)  # An example's loss is that of all its references.
        shown = {lane: self._shown(verified, lane) for lane in lanes if np.isfinite(loss[lane]).all()}
        results = {}
        for lane, outputs in self._outputs(params, placement, shown).items():
            parts = split_by_set(self.sets.scored).items()
            sets = {name: self._scores(name, part, outputs, loss[lane]) for name, part in parts}
            results[lane] = Outcome(sets, self._similarities(params, lane))
        return [results.get(lane) for lane in lanes]

    def _shown(self, verified: Verification, lane: int) -> dict[int, Output]:
        """Return the outputs that the teacher-forced pass shows whole: a reference, or its start and then the end."""
        rows, target, end = self._scored.rows, self.corpus.target, self.corpus.tokenizer.end
        agreed, golds = verified.prefix_length[lane], target.lengths[rows]
        ended = (agreed == golds) | (verified.first_wrong_token[lane] == end)
        items = np.searchsorted(self._scored.starts, np.arange(len(rows)), side="right") - 1
        columns = np.column_stack([items, rows, np.minimum(agreed, golds - 1)])
        return {item: np.append(target.row(row)[:length], [end]) for item, row, length in columns[ended].tolist()}

    def _outputs(
        self, params: Params, placement: Placement, shown: Mapping[int, dict[int, Output]]
    ) -> dict[int, list[Output]]:
        """Return each lane's greedy outputs. Those that are not shown are decoded, and a sample of those that are.

        If one of the sample decodes to something else, none of that run's shown outputs is trusted.
        """

        def generate(wanted: Mapping[int, np.ndarray]) -> dict[int, dict[int, Output]]:
            arguments = params, placement.resident(self.data), placement, wanted
            return within_memory(self.budget, lambda budget: self._evaluators(budget).generator.generate(*arguments))

        items = np.arange(len(self._scored.starts))
        samples = {lane: list(own)[:: len(own) // CONFIRMED + 1] for lane, own in shown.items()}
        trusted = {lane: np.setdiff1d(list(own), samples[lane]).astype(int) for lane, own in shown.items()}
        decoded = generate({lane: np.setdiff1d(items, own) for lane, own in trusted.items()})
        doubted = {
            lane: trusted[lane]
            for lane, sample in samples.items()
            if not all(np.array_equal(decoded[lane][item], shown[lane][item]) for item in sample)
        }
        for lane, outputs in generate(doubted).items():
            decoded[lane] |= outputs
        return {lane: [output for _, output in sorted((own | decoded[lane]).items())] for lane, own in shown.items()}

    def _longest_trained(self) -> int:
        """Return the length of the longest target that a run may have been trained on."""
        return int(self.corpus.target.lengths[self.corpus.dataset.pool].max())

    def _similarities(self, params: Params, lane: int) -> dict[str, float]:
        if self.corpus.tokenizer.pattern or (table := self.model.source_table(params)) is None:
            return {}
        return similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])

    def _scores(self, name: str, part: slice, outputs: list[Output], loss: np.ndarray) -> ScoredSet:
        """Score one set, which is this part of all the scored examples."""
        corpus, rows = self.corpus, self.sets.scored[name] - self.corpus.dataset.offsets[name]
        texts = [corpus.tokenizer.decode(ids) for ids in outputs[part]]
        cut = np.array([output[-1] for output in outputs[part]]) != corpus.tokenizer.end
        metrics = score_outputs(texts, self._references[part], corpus.dataset.benchmark, corpus.tokenizer.split)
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
    def _evaluators(self) -> Callable[[Budget], Evaluators]:
        return once(self._make_evaluators)

    def _make_evaluators(self, budget: Budget) -> Evaluators:
        model, corpus = self.model, self.corpus
        on_curves, scored, decoded = self._on_curves.rows, self._scored.rows, self._scored.longest
        shapes = call_shapes(corpus.sizes[np.union1d(scored, on_curves)], model, budget)
        lengths, golds = corpus.sizes[decoded].T
        limits = output_limit(golds, self._longest_trained(), model.arch.longest_target(lengths))
        generator = Generator(model, Sources(decoded, lengths, limits, golds + SPARE), corpus.tokenizer.end, budget)
        return Evaluators(
            Verifier(model, corpus, on_curves, shapes), Verifier(model, corpus, scored, shapes), generator
        )
