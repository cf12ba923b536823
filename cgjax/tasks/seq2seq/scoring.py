"""The learning curves and the final scores of the sequence-to-sequence task."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from cgjax.data.benchmark import Example
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.fairness.probes import measure_similarities
from cgjax.models.network import SequenceModel
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.decoding import GREEDY, Strategy
from cgjax.tasks.seq2seq.generation import Output, PlacedModel, Sources, generate
from cgjax.tasks.seq2seq.metrics import constant_baselines, score_outputs
from cgjax.tasks.seq2seq.references import References
from cgjax.tasks.seq2seq.verify import CallShape, Verification, Verifier, call_shapes, shapes_that_hold
from cgjax.tasks.workload import (
    CURVE_EXAMPLES,
    CurvePoint,
    EvalSets,
    Outcome,
    ScoredSet,
    concatenate_sets,
    sample_manifests,
    slices_by_set,
)
from cgjax.text.corpus import Corpus

MAX_CONFIRMED = 16
"""The most verified examples of a run that are also decoded."""
SPARE_TOKENS = 8
"""By how many tokens a wrong output is expected to be longer than its gold, at most."""


def output_limit(
    gold_tokens: Int[np.ndarray, " example"], longest_trained: int, max_length: int | np.ndarray
) -> np.ndarray:
    """Return the length at which an output is cut. It has room for any target of the pool, however short the gold."""
    return np.minimum(np.maximum(2 * gold_tokens, longest_trained) + 16, max_length)


@dataclass(frozen=True, eq=False)
class Scoring:
    """The half of the task that evaluates. `task.Seq2Seq` adds the half that trains."""

    corpus: Corpus
    model: SequenceModel
    sets: EvalSets
    budget: Budget
    frozen: Params | None = field(default=None, kw_only=True)
    """The pretrained weights, if the runs train adapters alone."""
    strategy: Strategy = field(default=GREEDY, kw_only=True)
    """How the outputs of the final scores are decoded. The curves are always greedy."""

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData.of(self.corpus.source, self.corpus.target, self.frozen)

    def measure_curve_point(self, params: Params, placement: Placement) -> CurvePoint:
        """Return the loss, and the exact match as the teacher-forced pass shows it. Nothing is decoded."""
        references = self._on_curves
        verified = self._curve_verifier.verify(self._place(params, placement))
        right = references.total(self._is_written(verified, references.rows)) > 0
        loss = references.total(verified.loss)
        tokens = references.total(self.corpus.target.lengths[references.rows])
        point = {}
        for name, own in slices_by_set(self.sets.on_curves).items():
            point[f"{name}_loss"] = loss[:, own].sum(-1) / tokens[own].sum()
            point[f"{name}_em"] = right[:, own].mean(-1)
        return point

    def make_manifest_scorer(
        self, manifests: Sequence[Int[np.ndarray, " item"]], limit: int = CURVE_EXAMPLES
    ) -> Callable[[Params, Placement], CurvePoint]:
        """Return a function that gives each lane's `train_loss` and `train_em`, on a sample of its own manifest.

        The samples are packed once, for the programs that the other scores use.
        """
        samples, counts = sample_manifests(manifests, limit)
        in_sample = np.arange(samples.shape[1]) < counts[:, None]
        tokens = self.corpus.target.lengths[samples].sum(-1, where=in_sample)
        lanes = [own[:count] for own, count in zip(samples, counts, strict=True)]
        verifier = Verifier(self.corpus, lanes, self._call_shapes_with_pool)

        def score_manifests(params: Params, placement: Placement) -> CurvePoint:
            verified = verifier.verify(self._place(params, placement))
            own = np.minimum(np.arange(placement.lanes), len(samples) - 1)  # A padding lane repeats the last one.
            right = self._is_written(verified, samples[own]).mean(-1, where=in_sample[own])
            return {"train_loss": verified.loss.sum(-1) / tokens[own], "train_em": right}

        return score_manifests

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        """Return each lane's scores, or None if its loss is not finite."""
        model = self._place(params, placement)
        verified = self._final_verifier.verify(model)
        loss = self._scored.total(verified.loss)  # An example's loss is that of all its references.
        finite = [lane for lane in lanes if np.isfinite(loss[lane]).all()]
        if self.strategy == GREEDY:
            outputs = self._greedy_outputs(model, {lane: self._read_outputs(verified, lane) for lane in finite})
        else:
            items = np.arange(len(self._scored.starts))
            outputs = generate(model, self._sources, self.strategy, dict.fromkeys(finite, items))
        outcomes = {}
        for lane, by_item in outputs.items():
            in_order = [by_item[item] for item in range(len(by_item))]
            sets = {
                name: self._score_set(name, own, in_order[own], loss[lane, own])
                for name, own in slices_by_set(self.sets.scored).items()
            }
            outcomes[lane] = Outcome(sets, self._probe(params, lane))
        return [outcomes.get(lane) for lane in lanes]

    def _place(self, params: Params, placement: Placement) -> PlacedModel:
        return PlacedModel(self.model, params, placement.replicate_once(self.data), placement, self.budget)

    def _is_written(self, verified: Verification, rows: Int[np.ndarray, "*lane row"]) -> Bool[np.ndarray, "lane row"]:
        """Return whether greedy decoding would write the target of each of these rows of the corpus."""
        missing = self.corpus.target.lengths[rows] - verified.prefix_length
        has_other_end = (missing == 1) & np.isin(verified.first_wrong_token, self.corpus.tokenizer.other_ends)
        return ((missing == 0) | has_other_end) & self.corpus.writable[rows]

    def _read_outputs(self, verified: Verification, lane: int) -> dict[int, Output]:
        """Return, by item, the greedy outputs that the teacher-forced pass shows whole.

        The pass shows the tokens that agree with a reference, and the first that does not.
        """
        rows, target, tokenizer = self._scored.rows, self.corpus.target, self.corpus.tokenizer
        lengths, agreed = target.lengths[rows], verified.prefix_length[lane]
        all_agree = agreed == lengths
        shown_lengths = np.where(all_agree, lengths, agreed + 1)
        last_gold_tokens = target.tokens[target.starts[rows] + lengths - 1]
        last_tokens = np.where(all_agree, last_gold_tokens, verified.first_wrong_token[lane])
        if tokenizer.target_length:
            is_whole = shown_lengths == tokenizer.target_length
        else:
            is_whole = np.isin(last_tokens, tokenizer.ends)
        shown = np.column_stack([self._scored.owners, rows, shown_lengths, last_tokens])[is_whole]
        return {item: np.append(target.row(row)[: length - 1], [last]) for item, row, length, last in shown.tolist()}

    def _greedy_outputs(
        self, model: PlacedModel, shown: Mapping[int, dict[int, Output]]
    ) -> dict[int, dict[int, Output]]:
        """Return each lane's outputs. Those that the pass has not `shown` are decoded, and a sample of those it has.

        If one of the sample decodes to something else, none of that run's shown outputs is trusted.
        """
        items = np.arange(len(self._scored.starts))
        samples = {lane: list(own)[:: len(own) // MAX_CONFIRMED + 1] for lane, own in shown.items()}
        trusted = {lane: np.setdiff1d(list(own), samples[lane]).astype(int) for lane, own in shown.items()}
        others = {lane: np.setdiff1d(items, own) for lane, own in trusted.items()}
        decoded = generate(model, self._sources, GREEDY, others)
        doubted = {
            lane: trusted[lane]
            for lane, sample in samples.items()
            if not all(np.array_equal(decoded[lane][item], shown[lane][item]) for item in sample)
        }
        if doubted:
            for lane, outputs in generate(model, self._sources, GREEDY, doubted).items():
                decoded[lane] |= outputs
        return {lane: own | decoded[lane] for lane, own in shown.items()}

    def _longest_trained(self) -> int:
        """Return the length of the longest target that a run may have been trained on."""
        return int(self.corpus.target.lengths[self.corpus.dataset.pool].max())

    def _probe(self, params: Params, lane: int) -> dict[str, float]:
        """Return the similarities between a run's word embeddings, if it has any."""
        table = self.model.source_table(params)
        if self.corpus.tokenizer.pattern or table is None:
            return {}
        return measure_similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])

    def _score_set(
        self, name: str, own: slice, outputs: list[Output], loss: Float[np.ndarray, " example"]
    ) -> ScoredSet:
        """Score one set, which is this slice of all the scored examples."""
        dataset, tokenizer = self.corpus.dataset, self.corpus.tokenizer
        texts = [tokenizer.decode(output) for output in outputs]
        lines = "".join(text.replace("\n", "\r") + "\n" for text in texts)
        return ScoredSet(
            rows=self.sets.scored[name] - dataset.offsets[name],
            metrics=score_outputs(texts, self._references[own], dataset.benchmark, tokenizer.split),
            loss=loss,
            tokens=self._scored.total(self.corpus.target.lengths[self._scored.rows])[own].astype(np.int32),
            details={
                "cut": np.array([tokenizer.is_cut(output) for output in outputs]),
                "predictions": np.frombuffer(lines.encode(), np.uint8),
            },
            baselines=self._baselines[name],
        )

    @cached_property
    def _scored(self) -> References:
        return References.of(self.corpus, concatenate_sets(self.sets.scored))

    @cached_property
    def _on_curves(self) -> References:
        return References.of(self.corpus, concatenate_sets(self.sets.on_curves))

    @cached_property
    def _references(self) -> list[list[Example]]:
        return self._scored.by_example(self.corpus)

    @cached_property
    def _baselines(self) -> dict[str, dict[str, float]]:
        slices, split = slices_by_set(self.sets.scored), self.corpus.tokenizer.split
        return {name: constant_baselines(self._references[own], split) for name, own in slices.items()}

    @cached_property
    def _sources(self) -> Sources:
        examples, tokenizer = self._scored.longest, self.corpus.tokenizer
        lengths, golds = self.corpus.sizes[examples].T
        room = self.model.arch.longest_target(lengths)
        if tokenizer.target_length:
            limits = np.minimum(np.full(len(examples), tokenizer.target_length), room)
        else:
            limits = output_limit(golds, self._longest_trained(), room)
        return Sources(examples, lengths, limits, golds + SPARE_TOKENS, tokenizer.ends)

    @cached_property
    def _curve_verifier(self) -> Verifier:
        return Verifier(self.corpus, [self._on_curves.rows], self._call_shapes)

    @cached_property
    def _final_verifier(self) -> Verifier:
        return Verifier(self.corpus, [self._scored.rows], self._call_shapes)

    def _call_shapes(self, budget: Budget) -> list[CallShape]:
        """Return the shapes for the curves and the final scores, which thus share their programs."""
        return call_shapes(self.corpus.sizes[np.union1d(self._scored.rows, self._on_curves.rows)], self.model, budget)

    def _call_shapes_with_pool(self, budget: Budget) -> list[CallShape]:
        pool = self.corpus.sizes[self.corpus.dataset.pool]
        return shapes_that_hold(pool, self._call_shapes(budget), self.model, budget)
