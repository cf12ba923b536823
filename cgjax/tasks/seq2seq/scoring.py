"""The learning curves and the final scores of the sequence-to-sequence task.

Decoding is slow, so it is avoided where it can be. One teacher-forced pass (see `verify`) gives the loss, and implies
the greedy output of each example that the model gets right. The curves need no more than that. The final scores decode
the other examples, and a sample of the implied ones as a check.
"""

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
from cgjax.tasks.seq2seq.verify import CallShape, Verification, Verifier, choose_call_shapes, extend_call_shapes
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

MAX_SPOT_CHECKS = 16
"""The most implied outputs of a run that are also decoded, as a check."""
EXPECTED_EXTRA_TOKENS = 8
"""By how many tokens a wrong output is expected to be longer than its gold, at most. It affects speed alone."""


def compute_output_limit(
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
        references = self._curve_references
        verified = self._curve_verifier.verify(self._place(params, placement))
        is_correct = references.sum_by_example(self._is_exact_match(verified, references.rows)) > 0
        loss = references.sum_by_example(verified.loss)
        tokens = references.sum_by_example(self.corpus.target.lengths[references.rows])
        point = {}
        for name, span in slices_by_set(self.sets.on_curves).items():
            point[f"{name}_loss"] = loss[:, span].sum(-1) / tokens[span].sum()
            point[f"{name}_em"] = is_correct[:, span].mean(-1)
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
        sets = [sample[:count] for sample, count in zip(samples, counts, strict=True)]
        verifier = Verifier(self.corpus, sets, self._choose_shapes_with_pool)

        def score_manifests(params: Params, placement: Placement) -> CurvePoint:
            verified = verifier.verify(self._place(params, placement))
            lanes = np.minimum(np.arange(placement.lanes), len(samples) - 1)  # A padding lane repeats the last one.
            exact_match = self._is_exact_match(verified, samples[lanes]).mean(-1, where=in_sample[lanes])
            return {"train_loss": verified.loss.sum(-1) / tokens[lanes], "train_em": exact_match}

        return score_manifests

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        """Return each lane's scores, or None if its loss is not finite."""
        model = self._place(params, placement)
        verified = self._final_verifier.verify(model)
        loss = self._final_references.sum_by_example(verified.loss)  # An example's loss is that of all its references.
        finite = [lane for lane in lanes if np.isfinite(loss[lane]).all()]
        if self.strategy == GREEDY:
            implied = {lane: self._infer_outputs(verified, lane) for lane in finite}
            outputs = self._decode_other_outputs(model, implied)
        else:
            items = np.arange(len(self._final_references.starts))
            outputs = generate(model, self._sources, self.strategy, dict.fromkeys(finite, items))
        outcomes = {}
        for lane, by_item in outputs.items():
            in_order = [by_item[item] for item in range(len(by_item))]
            sets = {
                name: self._score_set(name, span, in_order[span], loss[lane, span])
                for name, span in slices_by_set(self.sets.scored).items()
            }
            outcomes[lane] = Outcome(sets, self._probe_embeddings(params, lane))
        return [outcomes.get(lane) for lane in lanes]

    def _place(self, params: Params, placement: Placement) -> PlacedModel:
        return PlacedModel(self.model, params, placement.replicate_once(self.data), placement, self.budget)

    def _is_exact_match(
        self, verified: Verification, rows: Int[np.ndarray, "*lane row"]
    ) -> Bool[np.ndarray, "lane row"]:
        """Return whether greedy decoding would write the target of each of these rows of the corpus."""
        missing = self.corpus.target.lengths[rows] - verified.prefix_length
        # Only the end token differs, and the model chose another that also ends an output.
        has_other_end = (missing == 1) & np.isin(verified.first_wrong_token, self.corpus.tokenizer.other_ends)
        return ((missing == 0) | has_other_end) & self.corpus.writable[rows]

    def _infer_outputs(self, verified: Verification, lane: int) -> dict[int, Output]:
        """Return, by item, the greedy outputs that the teacher-forced pass implies in full.

        The pass implies the tokens that agree with a reference, and the first that does not. If those end the output,
        it needs no decoding.
        """
        rows, target, tokenizer = self._final_references.rows, self.corpus.target, self.corpus.tokenizer
        lengths = target.lengths[rows]
        agreed = verified.prefix_length[lane]
        all_agree = agreed == lengths
        implied_lengths = np.where(all_agree, lengths, agreed + 1)
        last_gold_tokens = target.tokens[target.starts[rows] + lengths - 1]
        last_tokens = np.where(all_agree, last_gold_tokens, verified.first_wrong_token[lane])
        if tokenizer.target_length:
            is_complete = implied_lengths == tokenizer.target_length
        else:
            is_complete = np.isin(last_tokens, tokenizer.ends)
        implied = np.column_stack([self._final_references.owners, rows, implied_lengths, last_tokens])[is_complete]
        return {item: np.append(target.row(row)[: length - 1], [last]) for item, row, length, last in implied.tolist()}

    def _decode_other_outputs(
        self, model: PlacedModel, implied: Mapping[int, dict[int, Output]]
    ) -> dict[int, dict[int, Output]]:
        """Return each lane's outputs. Those that are not `implied` are decoded, and so is a sample of those that are.

        If one of the sample decodes to something else, all of that run's outputs are decoded.
        """
        items = np.arange(len(self._final_references.starts))
        samples, trusted, to_decode = {}, {}, {}
        for lane, known in implied.items():
            stride = len(known) // MAX_SPOT_CHECKS + 1
            samples[lane] = list(known)[::stride]
            trusted[lane] = np.setdiff1d(list(known), samples[lane]).astype(int)
            to_decode[lane] = np.setdiff1d(items, trusted[lane])
        decoded = generate(model, self._sources, GREEDY, to_decode)
        failed_check = {
            lane: trusted[lane]
            for lane, sample in samples.items()
            if not all(np.array_equal(decoded[lane][item], implied[lane][item]) for item in sample)
        }
        if failed_check:
            for lane, outputs in generate(model, self._sources, GREEDY, failed_check).items():
                decoded[lane] |= outputs
        return {lane: known | decoded[lane] for lane, known in implied.items()}

    def _find_longest_training_target(self) -> int:
        """Return the length of the longest target that a run may have been trained on."""
        return int(self.corpus.target.lengths[self.corpus.dataset.pool].max())

    def _probe_embeddings(self, params: Params, lane: int) -> dict[str, float]:
        """Return the similarities between a run's word embeddings, if it has any."""
        table = self.model.source_table(params)
        if self.corpus.tokenizer.pattern or table is None:
            return {}
        return measure_similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])

    def _score_set(
        self, name: str, span: slice, outputs: list[Output], loss: Float[np.ndarray, " example"]
    ) -> ScoredSet:
        """Score one set, which is this slice of all the scored examples."""
        dataset, tokenizer = self.corpus.dataset, self.corpus.tokenizer
        texts = [tokenizer.decode(output) for output in outputs]
        # The store keeps one prediction a line, so a line break within one becomes a carriage return.
        lines = "".join(text.replace("\n", "\r") + "\n" for text in texts)
        references = self._final_references
        tokens = references.sum_by_example(self.corpus.target.lengths[references.rows])
        return ScoredSet(
            rows=self.sets.scored[name] - dataset.offsets[name],
            metrics=score_outputs(texts, self._reference_examples[span], dataset.benchmark, tokenizer.split),
            loss=loss,
            tokens=tokens[span].astype(np.int32),
            details={
                "cut": np.array([tokenizer.is_cut(output) for output in outputs]),
                "predictions": np.frombuffer(lines.encode(), np.uint8),
            },
            baselines=self._baselines[name],
        )

    @cached_property
    def _final_references(self) -> References:
        return References.of(self.corpus, concatenate_sets(self.sets.scored))

    @cached_property
    def _curve_references(self) -> References:
        return References.of(self.corpus, concatenate_sets(self.sets.on_curves))

    @cached_property
    def _reference_examples(self) -> list[list[Example]]:
        return self._final_references.by_example(self.corpus)

    @cached_property
    def _baselines(self) -> dict[str, dict[str, float]]:
        slices, split = slices_by_set(self.sets.scored), self.corpus.tokenizer.split
        return {name: constant_baselines(self._reference_examples[span], split) for name, span in slices.items()}

    @cached_property
    def _sources(self) -> Sources:
        examples, tokenizer = self._final_references.longest, self.corpus.tokenizer
        lengths, gold_lengths = self.corpus.sizes[examples].T
        model_limit = self.model.arch.longest_target(lengths)
        if tokenizer.target_length:
            limits = np.minimum(np.full(len(examples), tokenizer.target_length), model_limit)
        else:
            limits = compute_output_limit(gold_lengths, self._find_longest_training_target(), model_limit)
        return Sources(examples, lengths, limits, expected=gold_lengths + EXPECTED_EXTRA_TOKENS, ends=tokenizer.ends)

    @cached_property
    def _curve_verifier(self) -> Verifier:
        return Verifier(self.corpus, [self._curve_references.rows], self._choose_shapes)

    @cached_property
    def _final_verifier(self) -> Verifier:
        return Verifier(self.corpus, [self._final_references.rows], self._choose_shapes)

    def _choose_shapes(self, budget: Budget) -> list[CallShape]:
        """Return the shapes for the curves and the final scores, which thus share their programs."""
        rows = np.union1d(self._final_references.rows, self._curve_references.rows)
        return choose_call_shapes(self.corpus.sizes[rows], self.model, budget)

    def _choose_shapes_with_pool(self, budget: Budget) -> list[CallShape]:
        """Return those shapes, and more if some training example is too long for them."""
        pool = self.corpus.sizes[self.corpus.dataset.pool]
        return extend_call_shapes(pool, self._choose_shapes(budget), self.model, budget)
