"""`generate`, the one loop that writes outputs: for scoring, `evaluate` and `predict`, with any decoding strategy.

It uses continuous batching, within each compiled call. A call keeps a fixed number of rows busy. Each row searches for
one output, at a position of its own, and when it is done, the next source of the queue takes its place. So no row waits
for a longer one, and a call's shapes do not depend on how many sources there are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import DeviceData, gather_tokens
from cgjax.tasks.seq2seq.buckets import Bucket, choose_buckets, first_fit
from cgjax.tasks.seq2seq.budget import Budget, retry_on_out_of_memory
from cgjax.tasks.seq2seq.decoding import EMPTY, GREEDY, Choice, Progress, Strategy
from cgjax.text.packing import round_length, round_up
from cgjax.text.tokenizer import START

Output = Int[np.ndarray, " token"]
"""It ends with an end token, unless it reached its limit first."""
Items = Int[np.ndarray, " item"]
"""Indices into the arrays of `Sources`."""
SOURCES_PER_ROW = 32
"""The length of a call's queue. Rows stand idle only at the end of a call."""
HYPOTHESES_PER_THREAD = 128
"""Fewer are not worth a call of their own, which reads all the weights again at every step."""
ROWS_PER_REFILLED_ROW = 4
"""At most one row in this many gets a new source in each refill."""
CACHE_GROWTH = 4
"""An output that outgrows its cache starts again, in one that is this many times as long."""
ROWS_PER_STRAGGLER = 16
"""A call may end while one row in this many is still busy, and leave those outputs to the next, longer bucket.

It does so only if some output has outgrown its cache, since that bucket's program is then needed anyway.
"""
SMALL_CACHE_BYTES = 4096
"""A hypothesis's cache of this size is not worth a loop to copy it. XLA also aborts on a barrier in so small a loop."""


class PlacedModel(NamedTuple):
    """A network with the weights of one or more runs, on their devices."""

    network: SequenceModel
    params: Params
    """Each array has a leading lane axis."""
    data: DeviceData
    placement: Placement
    budget: Budget


class Sources(NamedTuple):
    """The sources to write outputs for."""

    examples: Int[np.ndarray, " item"]
    """Their numbers in `PlacedModel.data.source`."""
    lengths: Int[np.ndarray, " item"]
    limits: Int[np.ndarray, " item"]
    """The most tokens in each output."""
    expected: Int[np.ndarray, " item"]
    """A length that each output is likely to stay within. It affects speed alone."""
    ends: tuple[int, ...]
    """The tokens that end an output."""


def generate(
    model: PlacedModel, sources: Sources, strategy: Strategy = GREEDY, wanted: Mapping[int, Items] | None = None
) -> dict[int, dict[int, Output]]:
    """Return the outputs by lane and item: of the items that are `wanted` of each lane, or of all."""
    if wanted is None:
        wanted = dict.fromkeys(range(model.placement.lanes), np.arange(len(sources.examples)))

    def generate_within(budget: Budget) -> dict[int, dict[int, Output]]:
        return _Generator(model._replace(budget=budget), sources, strategy).generate(wanted)

    return retry_on_out_of_memory(model.budget, generate_within)


class _Generator:
    """The host's half of `generate`: it sorts the sources into buckets of similar length, and those into calls."""

    def __init__(self, model: PlacedModel, sources: Sources, strategy: Strategy) -> None:
        self._model, self._sources, self._strategy = model, sources, strategy
        self._sizes = np.column_stack([sources.lengths, np.minimum(sources.expected, sources.limits)])
        self._buckets = choose_buckets(self._sizes, model.network.arch)
        # These are compiled only if an output outgrows the others.
        while self._buckets[-1].target < sources.limits.max():
            source, target = self._buckets[-1]
            self._buckets.append(Bucket(source, round_length(min(CACHE_GROWTH * target, sources.limits.max()))))

    def generate(self, wanted: Mapping[int, Items]) -> dict[int, dict[int, Output]]:
        outputs: dict[int, dict[int, Output]] = {lane: {} for lane in wanted}
        sizes = {lane: self._sizes.copy() for lane in wanted}
        for index, bucket in enumerate(self._buckets):
            members = {
                lane: items[first_fit(sizes[lane][items], self._buckets) == index] for lane, items in wanted.items()
            }
            for lane, item, output in self._run_bucket(bucket, members):
                if output is None:  # Raise its expected length, so that a later bucket takes it.
                    limit = self._sources.limits[item]
                    sizes[lane][item, 1] = np.clip(limit, bucket.target + 1, CACHE_GROWTH * bucket.target)
                else:
                    outputs[lane][item] = output
        return outputs

    def _run_bucket(self, bucket: Bucket, members: Mapping[int, Items]) -> list[tuple[int, int, Output | None]]:
        """Return each lane and item with its output, or with None if that needs a longer bucket."""
        count = max(map(len, members.values()), default=0)
        if not count:
            return []
        network, params, data, placement, budget = self._model
        hypotheses = self._strategy.hypotheses
        threads = min(placement.threads, math.ceil(count * hypotheses / HYPOTHESES_PER_THREAD))
        per_thread = math.ceil(count / threads)
        # The budget counts a row for each hypothesis, and here a row holds all of an output's hypotheses.
        budget_rows = budget.decoding_rows(
            network.arch, bucket, outputs=hypotheses * per_thread, set_size=hypotheses * len(self._sizes)
        )
        rows = max(budget_rows // hypotheses, 1)
        queue_length = SOURCES_PER_ROW * rows
        call_count = round_up(math.ceil(count / queue_length), threads)
        # The longest go first, so that a call's rows end together.
        ordered = {lane: items[np.lexsort(self._sizes[items].T)[::-1]] for lane, items in members.items()}
        calls = [{lane: items[first::call_count] for lane, items in ordered.items()} for first in range(call_count)]
        stragglers = rows // ROWS_PER_STRAGGLER if bucket.target < self._buckets[-1].target else 0
        function = Generate(
            network, bucket, rows, self._sources.ends, self._strategy, stragglers=stragglers, on_cpu=budget.on_cpu
        )
        program = placement.jit_evaluation(function)

        def run_call(call: Mapping[int, Items]) -> QueueOutputs:
            shape = placement.lanes, queue_length
            queue = Queue(examples=np.zeros(shape, np.int32), limits=np.zeros(shape, np.int32))
            for lane, items in call.items():
                queue.examples[lane, : len(items)] = self._sources.examples[items]
                queue.limits[lane, : len(items)] = self._sources.limits[items]
            return program(data, params, queue)

        results = []
        for call, outputs in zip(calls, placement.run_all(run_call, calls), strict=True):
            for lane, items in call.items():
                for item, tokens, done in zip(items.tolist(), outputs.tokens[lane], outputs.done[lane], strict=False):
                    results.append((lane, item, tokens[tokens != EMPTY] if done else None))
        return results


class Queue(NamedTuple):
    """A call's sources, and the most tokens to write for each. Unused places come last, and have a limit of 0."""

    examples: Int[Any, "*lane place"]
    limits: Int[Any, "*lane place"]


class QueueOutputs(NamedTuple):
    """The output for each place of a queue. It is not `done` if it needs a longer cache."""

    tokens: Int[Any, "*lane place token"]
    done: Bool[Any, "*lane place"]


class State(NamedTuple):
    """The loop's state. A row's `memory`, and each hypothesis's `cache`, is that of a batch of one."""

    next_place: Int[Array, ""]
    """The place in the queue of the first source that has not begun."""
    any_outgrown: Bool[Array, ""]
    """Whether some output has filled its cache before it was done."""
    outputs: QueueOutputs
    busy: Bool[Array, " row"]
    places: Int[Array, " row"]
    """The place in the queue of each row's source."""
    positions: Int[Array, " row"]
    """The position of the token that each row writes next."""
    last_tokens: Int[Array, "row hypothesis"]
    """The token that each hypothesis wrote last."""
    search: Any
    """The strategy's state, by row."""
    memory: Any
    """The encoded sources."""
    cache: Any


@dataclass(frozen=True)
class Generate:
    """The program that writes the outputs of one queue."""

    model: SequenceModel
    bucket: Bucket
    rows: int
    ends: tuple[int, ...]
    strategy: Strategy = GREEDY
    stragglers: int = 0
    """How many outputs may be left unfinished, if any has filled its cache."""
    on_cpu: bool = False

    def __call__(self, data: DeviceData, params: Params, queue: Queue) -> QueueOutputs:
        variables = data.variables(self.model.cast_for_inference(params))
        count = (queue.limits > 0).sum()

        def refill_and_decode(state: State) -> State:
            state = self._refill(variables, state, self._peek_sources(data, queue, state.next_place))
            # Decode until enough rows are free for the next sources, or if none is left, until the rows are done.
            is_coming = self._peek_sources(data, queue, state.next_place).segments[:, 0] >= 0
            stragglers = jnp.where(state.any_outgrown, self.stragglers, 0)
            max_busy = jnp.where(is_coming.any(), self.rows - is_coming.sum(), stragglers)
            return jax.lax.while_loop(
                lambda state: state.busy.sum() > max_busy,
                lambda state: self._step(variables, state, queue.limits),
                state,
            )

        first = self._make_initial_state(variables, self._peek_sources(data, queue, 0), len(queue.limits))
        return jax.lax.while_loop(lambda state: state.next_place < count, refill_and_decode, first).outputs

    @property
    def _refill_rows(self) -> int:
        return max(self.rows // ROWS_PER_REFILLED_ROW, 1)

    @property
    def _refill_tokens(self) -> int:
        """How many source tokens a refill encodes. Unpadded tokens get a quarter of what the padded rows hold."""
        room = self._refill_rows * self.bucket.source
        return max(room // 4, self.bucket.source) if self.model.takes_unpadded_tokens() else room

    def _peek_sources(self, data: DeviceData, queue: Queue, next_place: Int[Array, ""] | int) -> PackedTokens:
        """Return as many waiting sources as can be encoded together, one in a row. Each is segment 0 of its row."""
        rows = jnp.arange(self._refill_rows)
        examples = jnp.take(queue.examples, next_place + rows, mode="fill", fill_value=0)
        limits = jnp.take(queue.limits, next_place + rows, mode="fill", fill_value=0)
        taken = (limits > 0) & (data.source.lengths[examples].cumsum() <= self._refill_tokens)
        sources = gather_tokens(data.source, examples, jnp.where(taken, rows, -1)[:, None], self.bucket.source)
        return sources._replace(segments=jnp.minimum(sources.segments, 0))

    def _encode(self, variables: Any, sources: PackedTokens) -> Any:
        """Return each source's memory, as that of a batch of one."""

        def encode(sources: PackedTokens) -> Any:
            return self.model.bind(variables).encode(sources)

        if self.model.takes_unpadded_tokens():
            return _as_batches_of_one(encode(sources.unpadded(self._refill_tokens)))
        return jax.vmap(encode)(_as_batches_of_one(sources))

    def _make_empty_caches(self, rows: int) -> Any:
        return _repeat(self.model.empty_cache(1, self.bucket.target), rows, self.strategy.hypotheses)

    def _start_searches(self, rows: int) -> Any:
        return _repeat(self.strategy.start(self.bucket.target), rows)

    def _make_initial_state(self, variables: Any, sources: PackedTokens, queue_length: int) -> State:
        """Return the state in which nothing has begun."""
        memory_shapes = jax.eval_shape(self._encode, variables, sources)
        return State(
            next_place=jnp.int32(0),
            any_outgrown=jnp.bool(False),
            outputs=QueueOutputs(
                tokens=jnp.full((queue_length, self.bucket.target), EMPTY, jnp.int32),
                done=jnp.zeros(queue_length, bool),
            ),
            busy=jnp.zeros(self.rows, bool),
            places=jnp.zeros(self.rows, jnp.int32),
            positions=jnp.zeros(self.rows, jnp.int32),
            last_tokens=jnp.zeros((self.rows, self.strategy.hypotheses), jnp.int32),
            search=self._start_searches(self.rows),
            memory=jax.tree.map(lambda leaf: jnp.zeros((self.rows, *leaf.shape[1:]), leaf.dtype), memory_shapes),
            cache=self._make_empty_caches(self.rows),
        )

    def _refill(self, variables: Any, state: State, sources: PackedTokens) -> State:
        """Begin these sources in rows that are free."""
        taken = sources.segments[:, 0] >= 0
        order = jnp.arange(self._refill_rows)
        (free,) = jnp.nonzero(~state.busy, size=self._refill_rows)
        rows = jnp.where(taken, free, self.rows + order)  # A write past the last row is dropped.

        def put(whole: Array, new: Any) -> Array:
            return whole.at[rows].set(new, mode="drop", unique_indices=True)

        return state._replace(
            next_place=state.next_place + taken.sum(),
            busy=put(state.busy, True),
            places=put(state.places, state.next_place + order),
            positions=put(state.positions, 0),
            last_tokens=put(state.last_tokens, START),
            search=jax.tree.map(put, state.search, self._start_searches(self._refill_rows)),
            memory=jax.tree.map(put, state.memory, self._encode(variables, sources)),
            cache=jax.tree.map(put, state.cache, self._make_empty_caches(self._refill_rows)),
        )

    def _step(self, variables: Any, state: State, limits: Int[Array, " place"]) -> State:
        """Advance the search in each busy row by one token."""

        def next_logits(token: Array, position: Array, memory: Any, cache: Any) -> tuple[Float[Array, " vocab"], Any]:
            model = self.model.bind(variables)
            column = PackedTokens(token[None, None], jnp.zeros((1, 1), jnp.int32), position[None, None])
            hidden, cache = model.decode(column, memory, cache=cache, start=position)
            return model.logits(hidden)[0, 0], cache

        def choose(search: Any, logits: Array, position: Array, limit: Array) -> Choice:
            progress = Progress(position, limit, self.ends)
            choice = self.strategy.step(search, logits, progress)
            return choice._replace(done=choice.done | progress.is_last)

        for_a_row = jax.vmap(next_logits, in_axes=(0, None, None, 0))  # Its hypotheses share the position and memory.
        logits, cache = jax.vmap(for_a_row)(state.last_tokens, state.positions, state.memory, state.cache)
        choice = jax.vmap(choose)(state.search, logits, state.positions, limits[state.places])

        done = state.busy & choice.done
        going_on = state.busy & ~choice.done
        has_room = state.positions + 1 < self.bucket.target
        busy = going_on & has_room
        if choice.parents is not None:
            cache = self._reorder_caches(cache, choice.parents, busy)
        # A row that is not done writes past the end of the queue, which is dropped.
        places = jnp.where(done, state.places, len(limits) + jnp.arange(self.rows))
        outputs = QueueOutputs(
            state.outputs.tokens.at[places].set(choice.output, mode="drop", unique_indices=True),
            state.outputs.done.at[places].set(True, mode="drop", unique_indices=True),
        )
        return state._replace(
            any_outgrown=state.any_outgrown | (going_on & ~has_room).any(),
            outputs=outputs,
            busy=busy,
            positions=jnp.where(busy, state.positions + 1, 0),
            last_tokens=choice.tokens,
            search=choice.state,
            cache=cache,
        )

    def _reorder_caches(self, cache: Any, parents: Int[Array, "row hypothesis"], busy: Bool[Array, " row"]) -> Any:
        """Give each hypothesis its parent's cache. A CPU copies only those that change, one at a time and in place."""
        bytes_each = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(cache)) // parents.size
        if not self.on_cpu or bytes_each <= SMALL_CACHE_BYTES:
            return jax.tree.map(lambda leaf: leaf[jnp.arange(self.rows)[:, None], parents], cache)
        changes = busy[:, None] & (parents != jnp.arange(parents.shape[1]))
        rows, children = jnp.nonzero(changes, size=changes.size)

        def copy_one(index: Array, cache: Any) -> Any:
            row, child = rows[index], children[index]
            # Without the barrier, XLA would copy the whole of an array that one kernel both reads and writes.
            inherited = jax.lax.optimization_barrier(jax.tree.map(lambda leaf: leaf[row, parents[row, child]], cache))
            return jax.tree.map(lambda leaf, new: leaf.at[row, child].set(new, mode="clip"), cache, inherited)

        return jax.lax.fori_loop(0, changes.sum(), copy_one, cache)


def _as_batches_of_one(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[:, None], tree)


def _repeat(tree: Any, *counts: int) -> Any:
    """Give each array of the tree leading axes of these sizes."""
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*counts, *jnp.shape(leaf))), tree)
