"""The masked-language-model task, as the engine sees it."""

from collections.abc import Collection, Mapping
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
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.fairness.surprisal import surprisals
from cgjax.models.architecture import fused_parameters
from cgjax.models.dropout import Dropout, combine
from cgjax.models.kernels.output import cross_entropy, smoothed_cross_entropy
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import Batch, gather_tokens
from cgjax.tasks.masked.workload import PAIRS, MaskedWorkload
from cgjax.tasks.workload import Outcome, ScoredSet, joined, split_by_set
from cgjax.text.corpus import Side
from cgjax.text.packing import RowShape, pack, round_up
from cgjax.text.tokenizer import END, START

MASK = START
"""No source holds the start token, and padding is told apart by its segment."""
CHOSEN, MASKED, REPLACED = 0.15, 0.8, 0.1
"""BERT's shares: of the words, those to predict; and of these, the masked and the randomly replaced."""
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
    first, second, third = (combine(keys, jnp.array(draw)) for draw in range(3))
    chosen = (first < np.uint32(CHOSEN * 2**32)) & (rows.tokens > END)
    other = END + 1 + (third % np.uint32(vocab_size - END - 1)).astype(jnp.int32)
    shown = jnp.where(second < np.uint32((MASKED + REPLACED) * 2**32), other, rows.tokens)
    shown = jnp.where(second < np.uint32(MASKED * 2**32), MASK, shown)
    return rows._replace(tokens=jnp.where(chosen, shown, rows.tokens)), chosen


def _rows(data: DeviceData, batch: Batch) -> PackedTokens:
    rows = gather_tokens(data.sentences, batch.examples, batch.indices, batch.shape.target)
    return materialize(rows.unpadded(batch.padded.target) if batch.padded else rows)


@dataclass(frozen=True)
class PredictHidden:
    """Masks each sentence's hidden word, and returns what the model expects there."""

    model: nn.Module

    def __call__(self, shared: tuple[DeviceData, Batch], params: Params) -> Predictions:
        data, batch = shared
        rows = _rows(data, batch)
        hidden = (rows.segments >= 0) & (rows.positions == data.hidden[batch.examples[rows.segments]])
        logits: Any = self.model.apply({"params": params}, rows._replace(tokens=jnp.where(hidden, MASK, rows.tokens)))
        places = (jnp.where(hidden, rows.segments, -1).ravel() == jnp.arange(len(batch.examples))[:, None]).argmax(-1)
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
        return cls(workload, *workload.family.build(workload.arch, dtype, workload.corpus.tokenizer), dropout)

    @cached_property
    def data(self) -> DeviceData:
        prepositions = np.array([piece.strip() in PREPOSITIONS for piece in self.workload.corpus.tokenizer.pieces])
        return DeviceData(self.workload.corpus.source, self.workload.hidden, prepositions)

    @property
    def fused(self) -> Fused:
        return fused_parameters(self.workload.arch)

    def draw_params(self, key: PRNGKeyArray) -> Params:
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
        bits = jax.random.bits(key, (2, 1, 1), jnp.uint32)

        def corrupted(batch: Batch) -> tuple[PackedTokens, PackedTokens, Array, Array]:
            rows = _rows(data, batch)
            masking, dropping = combine(combine(bits, rows.segments), rows.positions)
            return rows, *corrupt(rows, masking, self.workload.arch.vocab_size), dropping

        original, shown, chosen, dropping = corrupted(batch.take_rows(rows))
        words = (corrupted(batch)[2] if rows.stride > 1 else chosen).sum()
        logits: Any = self.model.apply({"params": params}, shown, Dropout(self.dropout, dropping))
        losses = smoothed_cross_entropy(logits, original.tokens, self.workload.loss_options.smoothing)
        return jnp.where(chosen, losses, 0).sum() / (jnp.maximum(words, 1) / rows.stride)

    def curve_point(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        point: dict[str, np.ndarray] = {}
        for name, found in self._predict(self.workload.sets.on_curves, params, placement).items():
            point |= {f"{name}_loss": found.surprisal.mean(-1), f"{name}_em": found.restored.mean(-1)}
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Outcome | None]:
        found = self._predict(self.workload.evaluated, params, placement)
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
        return Outcome(sets, surprisals(pairs.surprisal, pairs.preposition) if len(pairs.surprisal) else {})

    def _predict(self, sets: Mapping[str, np.ndarray], params: Params, placement: Placement) -> dict[str, Predictions]:
        """Return arrays of shape (lane, example). The sets are spread over the calls, so that all have one shape."""
        examples, sizes = joined(sets), self.workload.corpus.sizes
        row = RowShape(length := round_up(sizes.max(), 16), length, slots=16)
        batches = np.resize(examples, (EVAL_BATCH, -(-len(examples) // EVAL_BATCH))).T.astype(np.int32)
        program, data = placement.evaluator(PredictHidden(self.model)), placement.resident(self.data)
        calls = zip(batches, pack(sizes[batches], row), strict=True)
        results = jax.device_get([program((data, Batch(*call, row)), params) for call in calls])
        found = jax.tree.map(lambda *parts: np.stack(parts, axis=-1).reshape(placement.lanes, -1), *results)
        return {name: Predictions(*(each[:, part] for each in found)) for name, part in split_by_set(sets).items()}
