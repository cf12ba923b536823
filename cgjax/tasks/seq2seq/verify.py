"""One teacher-forced pass over a set: each example's loss, and where greedy decoding would leave the gold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.engine.cpu import materialize
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.kernels.output import first_choice
from cgjax.models.network import SequenceModel
from cgjax.tasks.batches import Batch, DeviceData, teacher_forcing
from cgjax.tasks.seq2seq.buckets import choose_buckets, first_fit
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.text.corpus import Corpus
from cgjax.text.packing import RUNGS, PaddedShape, RowShape, pack, round_length, round_to_ladder

PACKED_TOGETHER = 256
ROW_FILL = 0.75
"""Packing fills at least about this much of a row."""


class Verification(NamedTuple):
    """What a teacher-forced pass shows of each example."""

    loss: Float[Any, "*example"]
    """Summed over the target's tokens."""
    prefix_length: Int[Any, "*example"]
    """How many leading tokens of the gold are the model's first choice."""
    first_wrong_token: Int[Any, "*example"]
    """The model's choice at the first token where they differ."""


@dataclass(frozen=True)
class Verify:
    model: SequenceModel

    def __call__(self, shared: tuple[DeviceData, Batch], params: Params) -> Verification:
        data, batch = shared
        source, target, labels = materialize(teacher_forcing(data, batch))
        logits: Any = self.model.apply(data.variables(params), source, target)
        choices = first_choice(logits)
        losses = jax.nn.logsumexp(logits, axis=-1) - jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]
        slots = batch.indices.reshape(len(labels), -1)  # Unpadded tokens are all in one row.
        own: Array = (target.segments[:, None] == slots[..., None]) & (target.segments[:, None] >= 0)
        wrong = own & (choices != labels)[:, None]
        first = wrong.argmax(-1)
        verified = Verification(
            loss=jnp.where(own, losses[:, None], 0).sum(-1),
            prefix_length=jnp.where(wrong.any(-1), jnp.take_along_axis(target.positions, first, -1), own.sum(-1)),
            first_wrong_token=jnp.take_along_axis(choices, first, -1),
        )
        return jax.tree.map(lambda values: values.reshape(batch.indices.shape), verified)


class CallShape(NamedTuple):
    row: RowShape
    size: PaddedShape
    unpadded: bool
    """Whether only attention works on the rows."""


def call_shapes(sizes: Int[np.ndarray, "example 2"], model: SequenceModel, budget: Budget) -> list[CallShape]:
    """Return a shape for each bucket of these examples. A row has room for the sources that fill its target side."""
    buckets, unpadded = choose_buckets(sizes, model.arch), budget.unpads and model.takes_unpadded_tokens()
    shapes, own_buckets = [], first_fit(sizes, buckets)
    for index, bucket in enumerate(buckets):
        source, target = sizes[own_buckets == index].sum(0)
        room = np.clip(1.25 * bucket.target * source / target, bucket.source, 4 * bucket.source)
        row = RowShape(round_length(room), bucket.target, slots=16)
        enough = round_to_ladder(target / bucket.target, 1)  # A few examples get no more rows than they fill.
        rows = min(budget.verifying_rows(model.arch, row), enough)
        size = PaddedShape(rows, rows * row.source, rows * row.target)
        if unpadded:
            tokens = ROW_FILL * min(size.target, size.source * target / source)
            sides = tokens * source / target, tokens
            size = PaddedShape(rows, *np.maximum([round_to_ladder(side, RUNGS) for side in sides], row[:2]).tolist())
        shapes.append(CallShape(row, size, unpadded))
    return shapes


class Verifier:
    """Packs a set once, into calls of these shapes, and verifies any run on it."""

    def __init__(
        self, model: SequenceModel, corpus: Corpus, examples: Int[np.ndarray, " example"], shapes: Sequence[CallShape]
    ) -> None:
        self._verify, self._count = Verify(model), len(examples)
        self._calls: list[tuple[Batch, np.ndarray]] = []
        sizes = corpus.sizes[examples]
        own_buckets = first_fit(sizes, [shape.row for shape in shapes])
        for index, shape in enumerate(shapes):
            members = np.flatnonzero(own_buckets == index)
            if not len(members):
                continue
            for block in _divide(_packed(members, sizes, shape.row), sizes, shape.size):
                indices = np.where(block >= 0, np.arange(block.size).reshape(block.shape), -1).astype(np.int32)
                padded = shape.size if shape.unpadded else None
                self._calls.append((Batch(examples[block.ravel()].astype(np.int32), indices, shape.row, padded), block))

    def __call__(self, params: Params, data: DeviceData, placement: Placement) -> Verification:
        """Return arrays of shape (lane, example)."""
        program = placement.evaluator(self._verify)
        results = placement.run_all(lambda batch: program((data, batch), params), (batch for batch, _ in self._calls))
        verified = Verification(*(np.zeros((placement.lanes, self._count), kind) for kind in (float, int, int)))
        for (_, block), result in zip(self._calls, results, strict=True):
            for whole, part in zip(verified, result, strict=True):
                whole[:, block[block >= 0]] = part[:, block >= 0]
        return verified


def _divide(
    rows: Int[np.ndarray, "row slot"], sizes: Int[np.ndarray, "example 2"], size: PaddedShape
) -> Iterator[Int[np.ndarray, "call_row slot"]]:
    """Yield the rows of each call: as many as fit its size, and then empty ones."""
    tokens = np.where(rows[..., None] >= 0, sizes[rows], 0).sum(1)
    while len(rows):
        count = (tokens[: size.rows].cumsum(0) <= size[1:]).all(-1).sum()
        yield np.pad(rows[:count], ((0, size.rows - count), (0, 0)), constant_values=-1)
        rows, tokens = rows[count:], tokens[count:]


def _packed(members: np.ndarray, sizes: Int[np.ndarray, "example 2"], shape: RowShape) -> Int[np.ndarray, "row slot"]:
    """Pack these examples into rows. Packing takes quadratic time, so it gets a few hundred at a time."""
    batches = np.pad(members, (0, -len(members) % PACKED_TOGETHER), constant_values=-1).reshape(-1, PACKED_TOGETHER)
    indices = pack(np.where(batches[..., None] >= 0, sizes[batches], 0), shape)
    rows = np.where(indices >= 0, batches[np.arange(len(batches))[:, None, None], indices], -1).reshape(-1, shape.slots)
    return rows[rows[:, 0] >= 0]
