"""One teacher-forced pass over a set: each example's loss, and where greedy decoding would leave the gold.

It verifies the gold as speculative decoding verifies a draft. If each of the gold's tokens is the model's first choice,
given those before it, then greedy decoding writes the gold.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.engine.compiling import locked_cache
from cgjax.engine.cpu import materialize
from cgjax.engine.task import Params
from cgjax.models.kernels.output import first_choice
from cgjax.models.network import SequenceModel
from cgjax.tasks.batches import Batch, DeviceData, gather_teacher_forced
from cgjax.tasks.seq2seq.buckets import choose_buckets, first_fit
from cgjax.tasks.seq2seq.budget import Budget, retry_on_out_of_memory
from cgjax.tasks.seq2seq.generation import PlacedModel
from cgjax.text.corpus import Corpus
from cgjax.text.packing import RUNGS, PaddedShape, RowShape, pack, round_length, round_to_ladder

PACKING_BATCH_SIZE = 256
"""Packing takes quadratic time, so it gets this many examples at once."""
MAX_EXAMPLES_PER_ROW = 16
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
    """The program that verifies one batch. Its results have the shape of the batch's packing indices."""

    model: SequenceModel

    def __call__(self, data: DeviceData, params: Params, batch: Batch) -> Verification:
        source, target, labels = materialize(gather_teacher_forced(data, batch))
        logits: Any = self.model.apply(data.variables(params), source, target)
        choices = first_choice(logits)
        losses = jax.nn.logsumexp(logits, axis=-1) - jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]
        slots = batch.indices.reshape(len(labels), -1)  # Unpadded tokens are all in one row.
        # The axes of these two masks are row, slot and token.
        in_example: Array = (target.segments[:, None] == slots[..., None]) & (target.segments[:, None] >= 0)
        is_wrong = in_example & (choices != labels)[:, None]
        first_wrong = is_wrong.argmax(-1)
        verified = Verification(
            loss=jnp.where(in_example, losses[:, None], 0).sum(-1),
            prefix_length=jnp.where(
                is_wrong.any(-1), jnp.take_along_axis(target.positions, first_wrong, -1), in_example.sum(-1)
            ),
            first_wrong_token=jnp.take_along_axis(choices, first_wrong, -1),
        )
        return jax.tree.map(lambda values: values.reshape(batch.indices.shape), verified)


class CallShape(NamedTuple):
    """The shape of one call's batch. Each is another program."""

    row: RowShape
    size: PaddedShape
    unpadded: bool
    """Whether the layers other than attention work on unpadded tokens."""


def choose_call_shapes(sizes: Int[np.ndarray, "example 2"], model: SequenceModel, budget: Budget) -> list[CallShape]:
    """Return a shape for each bucket of these examples. A row has room for the sources that fill its target side."""
    buckets = choose_buckets(sizes, model.arch)
    bucket_indices = first_fit(sizes, buckets)
    unpadded = budget.on_cpu and model.takes_unpadded_tokens()
    shapes = []
    for index, bucket in enumerate(buckets):
        source_tokens, target_tokens = sizes[bucket_indices == index].sum(0)
        ratio = source_tokens / target_tokens
        source_room = np.clip(1.25 * bucket.target * ratio, bucket.source, 4 * bucket.source)
        row = RowShape(round_length(source_room), bucket.target, slots=MAX_EXAMPLES_PER_ROW)
        filled_rows = round_to_ladder(target_tokens / bucket.target, 1)  # A small set needs no more rows than this.
        rows = min(budget.verifying_rows(model.arch, row), filled_rows)
        size = PaddedShape(rows, rows * row.source, rows * row.target)
        if unpadded:
            real_targets = ROW_FILL * min(size.target, size.source / ratio)
            source = max(round_to_ladder(real_targets * ratio, RUNGS), row.source)
            target = max(round_to_ladder(real_targets, RUNGS), row.target)
            size = PaddedShape(rows, source, target)
        shapes.append(CallShape(row, size, unpadded))
    return shapes


def extend_call_shapes(
    sizes: Int[np.ndarray, "example 2"], shapes: list[CallShape], model: SequenceModel, budget: Budget
) -> list[CallShape]:
    """Return `shapes`, followed by further ones for those of these examples that are too long for them."""
    lengths = np.array([(shape.row.source, shape.row.target) for shape in shapes])
    fits = (sizes[:, None] <= lengths).all(-1).any(-1)
    return shapes if fits.all() else shapes + choose_call_shapes(sizes[~fits], model, budget)


class _Call(NamedTuple):
    batch: Batch
    """Its arrays have a leading axis for the sets."""
    members: Int[np.ndarray, "set row slot"]
    """The place in its set of the example in each slot, or -1."""


class Verifier:
    """Packs sets of the corpus's examples once, and verifies any runs on them.

    `sets` has the examples of each lane. Any further lanes get the last set, so a single set serves them all. `shapes`
    gives the calls' shapes within a budget, which shrinks if the device runs out of memory.
    """

    def __init__(
        self,
        corpus: Corpus,
        sets: Sequence[Int[np.ndarray, " example"]],
        shapes: Callable[[Budget], Sequence[CallShape]],
    ) -> None:
        self._corpus, self._sets, self._shapes = corpus, sets, shapes
        self._calls = locked_cache(self._pack_calls)

    def verify(self, model: PlacedModel) -> Verification:
        """Return arrays of shape (lane, example). Past the end of a lane's set, they hold zeros."""
        return retry_on_out_of_memory(model.budget, lambda budget: self._run_calls(model, self._calls(budget)))

    def _run_calls(self, model: PlacedModel, calls: Sequence[_Call]) -> Verification:
        placement = model.placement
        program = placement.jit_evaluation(Verify(model.network))
        set_of_lane = np.minimum(np.arange(placement.lanes), len(self._sets) - 1)

        def run_call(call: _Call) -> Verification:
            return program(model.data, model.params, jax.tree.map(lambda array: array[set_of_lane], call.batch))

        shape = placement.lanes, max(map(len, self._sets))
        verified = Verification(np.zeros(shape), np.zeros(shape, int), np.zeros(shape, int))
        for call, result in zip(calls, placement.run_all(run_call, calls), strict=True):
            members = call.members[set_of_lane]
            used = members >= 0
            lanes = np.nonzero(used)[0]
            for whole, values in zip(verified, result, strict=True):
                whole[lanes, members[used]] = values[used]
        return verified

    def _pack_calls(self, budget: Budget) -> list[_Call]:
        shapes = self._shapes(budget)
        sizes = [self._corpus.sizes[examples] for examples in self._sets]
        shape_indices = [first_fit(set_sizes, [shape.row for shape in shapes]) for set_sizes in sizes]
        calls = []
        for index, shape in enumerate(shapes):
            by_set = [
                _divide_into_calls(np.flatnonzero(chosen == index), set_sizes, shape)
                for set_sizes, chosen in zip(sizes, shape_indices, strict=True)
            ]
            empty = np.full((shape.size.rows, shape.row.slots), -1)
            calls += [self._make_call(np.stack(members), shape) for members in zip_longest(*by_set, fillvalue=empty)]
        return calls

    def _make_call(self, members: Int[np.ndarray, "set row slot"], shape: CallShape) -> _Call:
        examples = np.stack([each[places.ravel()] for each, places in zip(self._sets, members, strict=True)])
        indices = np.where(members >= 0, np.arange(members[0].size).reshape(members[0].shape), -1)
        padded = shape.size if shape.unpadded else None
        return _Call(Batch(examples.astype(np.int32), indices.astype(np.int32), shape.row, padded), members)


def _divide_into_calls(
    members: Int[np.ndarray, " member"], sizes: Int[np.ndarray, "example 2"], shape: CallShape
) -> Iterator[Int[np.ndarray, "row slot"]]:
    """Pack these examples, and yield the rows of each call: as many as fit its size, and then empty ones."""
    if not len(members):
        return
    rows, size = _pack_rows(members, sizes, shape.row), shape.size
    tokens = np.where(rows[..., None] >= 0, sizes[rows], 0).sum(1)
    while len(rows):
        fits = (tokens[: size.rows].cumsum(0) <= (size.source, size.target)).all(-1)
        count = int(fits.sum())
        yield np.pad(rows[:count], ((0, size.rows - count), (0, 0)), constant_values=-1)
        rows, tokens = rows[count:], tokens[count:]


def _pack_rows(
    members: Int[np.ndarray, " member"], sizes: Int[np.ndarray, "example 2"], shape: RowShape
) -> Int[np.ndarray, "row slot"]:
    """Return the member in each slot of each row, or -1."""
    batches = np.pad(members, (0, -len(members) % PACKING_BATCH_SIZE), constant_values=-1).reshape(
        -1, PACKING_BATCH_SIZE
    )
    indices = pack(np.where(batches[..., None] >= 0, sizes[batches], 0), shape)
    batch_numbers = np.arange(len(batches))[:, None, None]
    rows = np.where(indices >= 0, batches[batch_numbers, indices], -1).reshape(-1, shape.slots)
    return rows[rows[:, 0] >= 0]
