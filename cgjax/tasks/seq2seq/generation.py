"""The one generation loop, which scoring, `evaluate` and `predict` share.

A call keeps a fixed number of rows busy. Each row writes one output, at a position of its own, and when it ends, the
next source of the queue takes its place. So no row waits for a longer one, and a call's shapes do not depend on how
many sources there are.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.kernels.output import first_choice
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import DeviceData, gather_tokens
from cgjax.tasks.seq2seq.buckets import Bucket, choose_buckets, first_fit
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.text.packing import round_length, round_up
from cgjax.text.tokenizer import START

Strategy = Callable[[Float[Array, "row vocab"]], Int[Array, " row"]]
"""Chooses each row's next token from its logits."""
Output = Int[np.ndarray, " token"]
"""It ends with the end token, unless it reached its limit first."""
SOURCES_PER_ROW = 32
"""The length of a call's queue. Rows stand idle only at the end of a call."""
SOURCES_PER_THREAD = 128
"""Fewer are not worth a call of their own, which reads all the weights again at every step."""
INTAKE = 4
"""At most one row in this many gets a new source at a time."""
GROWTH = 4
"""An output that outgrows its cache starts again, in one that is this many times as long."""
STRAGGLERS = 16
"""If some must start again anyway, the last rows of a call join them, once one row in this many is left."""


class Queue(NamedTuple):
    """A call's sources, and the most tokens to write for each. Unused places come last, and have a limit of 0."""

    examples: Int[Any, "*lane place"]
    limits: Int[Any, "*lane place"]


class State(NamedTuple):
    """The loop's state. In `memory` and `cache`, each row's part is that of a batch of one."""

    waiting: Int[Array, ""]
    """The place in the queue of the first source that has not begun."""
    busy: Bool[Array, " row"]
    places: Int[Array, " row"]
    positions: Int[Array, " row"]
    previous: Int[Array, " row"]
    memory: Any
    cache: Any
    written: Int[Array, "place token"]
    """The outputs so far, with -1 after each."""


@dataclass(frozen=True)
class Generate:
    """The program that writes the outputs of one queue."""

    model: SequenceModel
    bucket: Bucket
    rows: int
    end: int
    strategy: Strategy = first_choice
    stragglers: int = 0
    """How many outputs may be left unfinished, if any has filled its cache."""

    def __call__(self, data: DeviceData, params: Params, queue: Queue) -> Int[Array, "place token"]:
        variables = data.variables(self.model.for_reading(params))
        count = (queue.limits > 0).sum()

        def refill_and_decode(state: State) -> State:
            state = self._refill(variables, state, self._next_sources(data, queue, state.waiting))
            # Decoding goes on until the next sources have rows, or if none is left, until the rows have ended.
            coming = self._next_sources(data, queue, state.waiting).segments[:, 0] >= 0
            stragglers = jnp.where((state.written[:, -1] >= 0).any(), self.stragglers, 0)
            may_stay_busy = jnp.where(coming.any(), self.rows - coming.sum(), stragglers)
            return jax.lax.while_loop(
                lambda state: state.busy.sum() > may_stay_busy,
                lambda state: self._step(variables, state, queue.limits),
                state,
            )

        first = self._idle(variables, self._next_sources(data, queue, 0), len(queue.limits))
        return jax.lax.while_loop(lambda state: state.waiting < count, refill_and_decode, first).written

    @property
    def _intake_rows(self) -> int:
        return max(self.rows // INTAKE, 1)

    @property
    def _intake_tokens(self) -> int:
        """How many source tokens are encoded together. Without padding, a quarter of the rows' room is worth it."""
        room = self._intake_rows * self.bucket.source
        return max(room // 4, self.bucket.source) if self.model.takes_unpadded_tokens() else room

    def _next_sources(self, data: DeviceData, queue: Queue, waiting: Int[Array, ""] | int) -> PackedTokens:
        """Return as many waiting sources as can be encoded together, one in a row. Each is segment 0 of its row."""
        rows = jnp.arange(self._intake_rows)
        examples, limits = (jnp.take(column, waiting + rows, mode="fill", fill_value=0) for column in queue)
        taken = (limits > 0) & (data.source.lengths[examples].cumsum() <= self._intake_tokens)
        sources = gather_tokens(data.source, examples, jnp.where(taken, rows, -1)[:, None], self.bucket.source)
        return sources._replace(segments=jnp.minimum(sources.segments, 0))

    def _encode(self, variables: Any, sources: PackedTokens) -> Any:
        """Return each source's memory, as that of a batch of one."""

        def encode(sources: PackedTokens) -> Any:
            return self.model.bind(variables).encode(sources)

        if self.model.takes_unpadded_tokens():
            return _as_batches_of_one(encode(sources.unpadded(self._intake_tokens)))
        return jax.vmap(encode)(_as_batches_of_one(sources))

    def _empty_caches(self, rows: int) -> Any:
        empty = self.model.empty_cache(1, self.bucket.target)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (rows, *jnp.shape(leaf))), empty)

    def _idle(self, variables: Any, sources: PackedTokens, places: int) -> State:
        """Return the state in which nothing has begun."""
        shapes = jax.eval_shape(self._encode, variables, sources)
        memory = jax.tree.map(lambda leaf: jnp.zeros((self.rows, *leaf.shape[1:]), leaf.dtype), shapes)
        zeros, written = jnp.zeros(self.rows, jnp.int32), jnp.full((places, self.bucket.target), -1, jnp.int32)
        return State(jnp.int32(0), zeros > 0, zeros, zeros, zeros, memory, self._empty_caches(self.rows), written)

    def _refill(self, variables: Any, state: State, sources: PackedTokens) -> State:
        """Begin these sources in rows that are free."""
        taken, order = sources.segments[:, 0] >= 0, jnp.arange(self._intake_rows)
        (free,) = jnp.nonzero(~state.busy, size=self._intake_rows)
        rows = jnp.where(taken, free, self.rows + order)

        def put(whole: Array, new: Any) -> Array:
            return whole.at[rows].set(new, mode="drop", unique_indices=True)

        return state._replace(
            waiting=state.waiting + taken.sum(),
            busy=put(state.busy, True),
            places=put(state.places, state.waiting + order),
            positions=put(state.positions, 0),
            previous=put(state.previous, START),
            memory=jax.tree.map(put, state.memory, self._encode(variables, sources)),
            cache=jax.tree.map(put, state.cache, self._empty_caches(self._intake_rows)),
        )

    def _step(self, variables: Any, state: State, limits: Int[Array, " place"]) -> State:
        """Write one more token in each busy row."""

        def next_logits(token: Array, position: Array, memory: Any, cache: Any) -> tuple[Array, Any]:
            model = self.model.bind(variables)
            column = PackedTokens(token[None, None], jnp.zeros((1, 1), jnp.int32), position[None, None])
            hidden, cache = model.decode(column, memory, cache=cache, start=position)
            return model.logits(hidden)[0, 0], cache

        logits, cache = jax.vmap(next_logits)(state.previous, state.positions, state.memory, state.cache)
        tokens = self.strategy(logits)
        places = jnp.where(state.busy, state.places, len(limits) + jnp.arange(self.rows))
        written = state.written.at[places, state.positions].set(tokens, mode="drop", unique_indices=True)
        busy = state.busy & (tokens != self.end) & (state.positions + 1 < limits[state.places])
        positions = jnp.where(busy, state.positions + 1, 0)
        return state._replace(busy=busy, positions=positions, previous=tokens, cache=cache, written=written)


def _as_batches_of_one(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[:, None], tree)


class Sources(NamedTuple):
    """The sources that outputs may be asked for. An item is an index into these arrays."""

    examples: Int[np.ndarray, " item"]
    """Their numbers in `DeviceData.source`."""
    lengths: Int[np.ndarray, " item"]
    limits: Int[np.ndarray, " item"]
    """The most tokens in each output."""
    expected: Int[np.ndarray, " item"]
    """A length that each output is likely to stay within. It affects speed alone."""


class Generator:
    """Sorts sources into buckets of similar length, and writes any of their outputs for any run."""

    def __init__(
        self, model: SequenceModel, sources: Sources, end: int, budget: Budget, strategy: Strategy = first_choice
    ) -> None:
        self._model, self._sources, self._end, self._budget, self._strategy = model, sources, end, budget, strategy
        self._sizes = np.column_stack([sources.lengths, np.minimum(sources.expected, sources.limits)])
        self._buckets = choose_buckets(self._sizes, model.arch)
        # These are compiled only if an output outgrows the others.
        while (last := self._buckets[-1]).target < sources.limits.max():
            longer = round_length(min(GROWTH * last.target, sources.limits.max()))
            self._buckets.append(last._replace(target=longer))

    def generate(
        self, params: Params, data: DeviceData, placement: Placement, wanted: Mapping[int, Int[np.ndarray, " item"]]
    ) -> dict[int, dict[int, Output]]:
        """Return, for each lane, the output of each item that is wanted of it."""
        outputs: dict[int, dict[int, Output]] = {lane: {} for lane in wanted}
        sizes = {lane: self._sizes.copy() for lane in wanted}
        for index, bucket in enumerate(self._buckets):
            members = {lane: own[first_fit(sizes[lane][own], self._buckets) == index] for lane, own in wanted.items()}
            for lane, item, output in self._run(bucket, members, params, data, placement):
                limit = self._sources.limits[item]
                if self._end in output[-1:] or len(output) == limit:
                    outputs[lane][item] = output
                else:
                    sizes[lane][item, 1] = np.clip(limit, bucket.target + 1, GROWTH * bucket.target)
        return outputs

    def _run(
        self, bucket: Bucket, members: Mapping[int, np.ndarray], params: Params, data: DeviceData, placement: Placement
    ) -> list[tuple[int, int, Output]]:
        """Return each lane and item with its output, which may be unfinished if there is a longer bucket."""
        count = max(map(len, members.values()), default=0)
        if not count:
            return []
        threads = min(placement.threads, math.ceil(count / SOURCES_PER_THREAD))
        rows = self._budget.decoding_rows(self._model.arch, bucket, math.ceil(count / threads), len(self._sizes))
        places = SOURCES_PER_ROW * rows
        parts = round_up(math.ceil(count / places), threads)
        # The longest go first, so that a call's rows end together.
        ordered = {lane: own[np.lexsort(self._sizes[own].T)[::-1]] for lane, own in members.items()}
        calls = [{lane: own[part::parts] for lane, own in ordered.items()} for part in range(parts)]
        stragglers = rows // STRAGGLERS if bucket.target < self._buckets[-1].target else 0
        program = placement.evaluator(Generate(self._model, bucket, rows, self._end, self._strategy, stragglers))

        def write(call: Mapping[int, np.ndarray]) -> Array:
            queue = Queue(*np.zeros((2, placement.lanes, places), np.int32))
            for lane, items in call.items():
                queue.examples[lane, : len(items)] = self._sources.examples[items]
                queue.limits[lane, : len(items)] = np.minimum(self._sources.limits[items], bucket.target)
            return program(data, params, queue)

        return [
            (lane, item, tokens[tokens >= 0])
            for call, written in zip(calls, placement.run_all(write, calls), strict=True)
            for lane, items in call.items()
            for item, tokens in zip(items.tolist(), written[lane], strict=False)
        ]
