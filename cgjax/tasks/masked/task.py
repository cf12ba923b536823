"""The masked-language-model task, as the engine sees it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.cpu import materialize
from cgjax.engine.mesh import ALL_ROWS, RowSlice
from cgjax.engine.placement import Placement
from cgjax.engine.task import Fused, Params, Task
from cgjax.fairness.probes import average_surprisals
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.models.architecture import fused_parameters
from cgjax.models.dropout import Dropout, combine
from cgjax.models.kernels.output import cross_entropy, smoothed_cross_entropy
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import Batch, gather_tokens
from cgjax.tasks.masked.workload import PAIRS, MaskedWorkload
from cgjax.tasks.workload import (
    CURVE_EXAMPLES,
    CurvePoint,
    Outcome,
    ScoredSet,
    concatenate_sets,
    sample_manifests,
    slices_by_set,
)
from cgjax.text.corpus import Side
from cgjax.text.packing import RUNGS, RowShape, pack, round_to_ladder, round_up
from cgjax.text.tokenizer import END, START

MASK = START
"""No source holds the start token, and padding is told apart by its segment."""
CHOSEN, MASKED, REPLACED = 0.15, 0.8, 0.1
"""BERT's fractions: of the words, those to predict; and of these, the masked and the randomly replaced."""
EVAL_BATCH = 128


class DeviceData(NamedTuple):
    """The arrays that stay on the devices."""

    sentences: Side
    hidden: Int[Any, " example"]
    prepositions: Bool[Any, " vocab"]


class Predictions(NamedTuple):
    """What a model expects in the place of each sentence's hidden word."""

    surprisal: Float[Any, "*example"]
    restored: Bool[Any, "*example"]
    """Whether the hidden word is the model's first choice."""
    preposition: Float[Any, "*example"]
    """The surprisal of the likeliest preposition."""


def corrupt(
    rows: PackedTokens, keys: UInt32[Array, "row token"], vocab_size: int
) -> tuple[PackedTokens, Bool[Array, "row token"]]:
    """Return the model's input, and which words it must predict. Each word's own key alone decides that."""
    choice_bits, treatment_bits, word_bits = (combine(keys, jnp.array(draw)) for draw in range(3))
    chosen = (choice_bits < np.uint32(CHOSEN * 2**32)) & (rows.tokens > END)
    random_word = END + 1 + (word_bits % np.uint32(vocab_size - END - 1)).astype(jnp.int32)
    shown = jnp.where(treatment_bits < np.uint32((MASKED + REPLACED) * 2**32), random_word, rows.tokens)
    shown = jnp.where(treatment_bits < np.uint32(MASKED * 2**32), MASK, shown)
    return rows._replace(tokens=jnp.where(chosen, shown, rows.tokens)), chosen


def _gather_rows(data: DeviceData, batch: Batch) -> PackedTokens:
    rows = gather_tokens(data.sentences, batch.examples, batch.indices, batch.shape.target)
    return materialize(rows.unpadded(batch.padded.target) if batch.padded else rows)


@dataclass(frozen=True)
class PredictHidden:
    """Masks each sentence's hidden word, and returns what the model expects there."""

    model: nn.Module

    def __call__(self, data: DeviceData, params: Params, batch: Batch) -> Predictions:
        rows = _gather_rows(data, batch)
        hidden = (rows.segments >= 0) & (rows.positions == data.hidden[batch.examples[rows.segments]])
        logits: Any = self.model.apply({"params": params}, rows._replace(tokens=jnp.where(hidden, MASK, rows.tokens)))
        example_if_hidden = jnp.where(hidden, rows.segments, -1).ravel()
        places = (example_if_hidden == jnp.arange(len(batch.examples))[:, None]).argmax(-1)
        logits, gold = logits.reshape(-1, logits.shape[-1])[places], rows.tokens.ravel()[places]
        likeliest = jnp.where(data.prepositions, logits, -jnp.inf).argmax(-1)
        return Predictions(cross_entropy(logits, gold), logits.argmax(-1) == gold, cross_entropy(logits, likeliest))


@dataclass(frozen=True, eq=False)
class Masked(Task):
    workload: MaskedWorkload
    model: nn.Module
    """It maps `PackedTokens` and a `Dropout` to logits."""
    pretrained: Params | None = None
    dropout: float = 0

    @classmethod
    def of(cls, workload: MaskedWorkload, dropout: float, dtype: Any, *_: Any) -> "Masked":
        model, pretrained = workload.family.build(workload.arch, dtype, workload.corpus.tokenizer)
        return cls(workload, model, pretrained, dropout)

    @cached_property
    def data(self) -> DeviceData:
        prepositions = np.array([piece.strip() in PREPOSITIONS for piece in self.workload.corpus.tokenizer.pieces])
        return DeviceData(self.workload.corpus.source, self.workload.hidden, prepositions)

    @property
    def fused(self) -> Fused:
        return fused_parameters(self.workload.arch)

    def init_params(self, key: PRNGKeyArray) -> Params:
        return self.model.init(key, PackedTokens(*jnp.zeros((3, 1, 1), jnp.int32)))["params"]

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        indices, padded = self.workload.shapes.pack(self.workload.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), indices, self.workload.shapes.row, padded)

    def loss(
        self,
        params: Params,
        data: DeviceData,
        batch: Batch,
        key: PRNGKeyArray,
        bf16_params: None = None,
        rows: RowSlice = ALL_ROWS,
    ) -> Float[Array, ""]:
        """Return the mean cross-entropy over the batch's chosen words."""
        bits, vocab_size = jax.random.bits(key, (2, 1, 1), jnp.uint32), self.workload.arch.vocab_size

        def draw_keys(tokens: PackedTokens) -> UInt32[Array, "2 row token"]:
            return combine(combine(bits, tokens.segments), tokens.positions)

        original = _gather_rows(data, batch.take_rows(rows))
        masking_keys, dropout_keys = draw_keys(original)
        shown, chosen = corrupt(original, masking_keys, vocab_size)
        chosen_in_batch = chosen
        if rows.stride > 1:  # These rows are a slice of the batch, and the mean is over all of it.
            whole = _gather_rows(data, batch)
            _, chosen_in_batch = corrupt(whole, draw_keys(whole)[0], vocab_size)
        logits: Any = self.model.apply({"params": params}, shown, Dropout(self.dropout, dropout_keys))
        losses = smoothed_cross_entropy(logits, original.tokens, self.workload.loss_options.smoothing)
        return jnp.where(chosen, losses, 0).sum() / (jnp.maximum(chosen_in_batch.sum(), 1) / rows.stride)

    def measure_curve_point(self, params: Params, placement: Placement) -> CurvePoint:
        point: dict[str, np.ndarray] = {}
        found = self._predict(self._curve_batches, params, placement)
        for name, own in _split_by_set(found, self.workload.sets.on_curves).items():
            point |= {f"{name}_loss": own.surprisal.mean(-1), f"{name}_em": own.restored.mean(-1)}
        return point

    def make_manifest_scorer(
        self, manifests: Sequence[Int[np.ndarray, " item"]], limit: int = CURVE_EXAMPLES
    ) -> Callable[[Params, Placement], CurvePoint]:
        """Return a function that gives each lane's `train_loss` and `train_em`, on a sample of its own manifest."""
        samples, counts = sample_manifests(manifests, limit)
        batches = self._pack(samples)

        def score_manifests(params: Params, placement: Placement) -> CurvePoint:
            found = self._predict(batches, params, placement)
            own = np.minimum(np.arange(placement.lanes), len(samples) - 1)  # A padding lane repeats the last one.
            in_sample = np.arange(found.restored.shape[1]) < counts[own, None]
            return {
                "train_loss": found.surprisal.mean(-1, where=in_sample),
                "train_em": found.restored.mean(-1, where=in_sample),
            }

        return score_manifests

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        found = _split_by_set(self._predict(self._final_batches, params, placement), self.workload.evaluated)
        return [self._outcome(jax.tree.map(itemgetter(lane), found)) for lane in lanes]

    def _outcome(self, found: Mapping[str, Predictions]) -> Outcome | None:
        if not all(np.isfinite(each.surprisal).all() for each in found.values()):
            return None
        corpus, hidden, sets = self.workload.corpus, self.workload.hidden, {}
        for name, examples in self.workload.sets.scored.items():
            surprisal, restored, _ = found[name]
            words = corpus.source.tokens[corpus.source.starts[examples] + hidden[examples]]
            constant = float(np.bincount(words).max() / len(words))
            sets[name] = ScoredSet(
                rows=examples - corpus.dataset.offsets[name],
                metrics={"em": restored, "ta": restored.astype(float)},
                loss=surprisal.astype(float),
                tokens=np.ones(len(examples), np.int32),
                details={"hidden": hidden[examples]},
                baselines={"constant_em": constant, "constant_ta": constant},
            )
        pairs = found[PAIRS]
        probes = average_surprisals(pairs.surprisal, pairs.preposition) if len(pairs.surprisal) else {}
        return Outcome(sets, probes)

    @cached_property
    def _curve_batches(self) -> list[Batch]:
        return self._pack(concatenate_sets(self.workload.sets.on_curves)[None])

    @cached_property
    def _final_batches(self) -> list[Batch]:
        return self._pack(concatenate_sets(self.workload.evaluated)[None])

    def _pack(self, sets: Int[np.ndarray, "set example"]) -> list[Batch]:
        """Return batches of one shape, each with a leading axis for the sets. The examples are dealt out in turn."""
        sizes, calls = self.workload.corpus.sizes, math.ceil(sets.shape[1] / EVAL_BATCH)
        length = round_up(sizes.max(), 16)
        row = RowShape(length, length, slots=16)
        examples = np.stack([np.resize(own, (EVAL_BATCH, calls)).T for own in sets], axis=1).astype(np.int32)
        indices = pack(sizes[examples.reshape(-1, EVAL_BATCH)], row)
        rows = round_to_ladder(indices.shape[1], RUNGS)  # Sets of similar lengths then share a program.
        indices = np.pad(indices, ((0, 0), (0, rows - indices.shape[1]), (0, 0)), constant_values=-1)
        indices = indices.reshape(calls, len(sets), rows, row.slots)
        return [Batch(examples[call], indices[call], row) for call in range(calls)]

    def _predict(self, batches: Sequence[Batch], params: Params, placement: Placement) -> Predictions:
        """Return arrays of shape (lane, example). Each lane has its own set, and the last serves any further lanes."""
        program, data = placement.jit_evaluation(PredictHidden(self.model)), placement.replicate_once(self.data)
        set_of_lane = np.minimum(np.arange(placement.lanes), len(batches[0].examples) - 1)
        by_lane = [jax.tree.map(itemgetter(set_of_lane), batch) for batch in batches]
        results = jax.device_get([program(data, params, batch) for batch in by_lane])
        return jax.tree.map(lambda *calls: np.stack(calls, axis=-1).reshape(placement.lanes, -1), *results)


def _split_by_set(found: Predictions, sets: Mapping[str, np.ndarray]) -> dict[str, Predictions]:
    return {name: Predictions(*(array[:, own] for array in found)) for name, own in slices_by_set(sets).items()}
