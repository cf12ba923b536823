"""Cached greedy decoding that resumes from a known prefix, and stops once the scores are settled.

An output is settled when it has ended, has begun one word more than the gold has, or has reached the length
limit. From there on, nothing that it could go on to say changes its exact match or its token accuracy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.kernels.output import first_choice
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import DeviceData, gather_tokens
from cgjax.tasks.seq2seq.buckets import Bucket, first_fit
from cgjax.text.corpus import Corpus, Side
from cgjax.text.tokenizer import END, START

SPARE = 8
"""Room in a cache past its bucket's longest gold. An output that needs more moves on to a longer cache."""
SIMILAR = 8
"""Golds whose lengths differ by less than this are batched by the length of their known prefix."""

Outputs = list[Int[np.ndarray, " token"]]
"""One run's output so far, for each example."""


def output_limit(gold_tokens: Any, max_length: Any) -> Any:
    """Return the length at which greedy decoding gives up."""
    return np.minimum(2 * gold_tokens + 16, max_length)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def begins_word(spacing: Bool[Any, "vocab 3"], previous: Int[Any, "*n"], token: Int[Any, "*n"]) -> Bool[Any, "*n"]:
    """Whether a token is sure to begin a word. Missing one only makes decoding go on for longer."""
    return spacing[token, 0] & (spacing[token, 1] | spacing[previous, 2])


class DecodeBatch(NamedTuple):
    """A batch of outputs to continue. An unused row has a limit of 0."""

    examples: Int[Any, "*lane row"]
    tokens: Int[Any, "*lane row token"]
    lengths: Int[Any, "*lane row"]
    limits: Int[Any, "*lane row"]
    words_left: Int[Any, "*lane row"]


@dataclass(frozen=True)
class Decode:
    model: SequenceModel
    source_length: int
    end: int = END

    def __call__(self, data: DeviceData, params: Params, batch: DecodeBatch) -> DecodeBatch:
        """Continue each row's output. All rows advance together, and each is fed its known tokens first."""
        model = self.model.bind(variables := data.variables(params))
        rows, length = batch.tokens.shape
        source = gather_tokens(data.source, batch.examples, jnp.arange(rows)[:, None], self.source_length)
        memory = model.encode(source)

        def choose(hidden: Array) -> Int[Array, " row"]:
            return first_choice(self.model.bind(variables).logits(hidden)[:, 0])

        def step(carry: tuple[Array, Any, DecodeBatch]) -> tuple[Array, Any, DecodeBatch]:
            position, cache, batch = carry
            previous = jnp.where(position > 0, batch.tokens[:, position - 1], START)
            column = PackedTokens(previous[:, None], jnp.arange(rows)[:, None], jnp.full((rows, 1), position))
            hidden, cache = self.model.bind(variables).decode(column, memory, cache=cache, start=position)
            writing = (position == batch.lengths) & (position < batch.limits)
            choice = jax.lax.cond(writing.any(), choose, lambda _: previous, hidden)
            words_left = batch.words_left - (writing & begins_word(data.spacing, previous, choice))
            settled = writing & ((choice == self.end) | (words_left < 0))
            tokens = batch.tokens.at[:, position].set(jnp.where(writing, choice, batch.tokens[:, position]))
            limits = jnp.where(settled, 0, batch.limits)
            lengths = batch.lengths + writing
            return position + 1, cache, DecodeBatch(batch.examples, tokens, lengths, limits, words_left)

        def unsettled(carry: tuple[Array, Any, DecodeBatch]) -> Array:
            return (carry[2].lengths < carry[2].limits).any()

        return jax.lax.while_loop(unsettled, step, (jnp.int32(0), self.model.empty_cache(rows, length), batch))[2]


class Decoder:
    """Decodes some examples in batches of similar length, of about `tokens` cache entries and `rows` at most."""

    def __init__(
        self,
        model: SequenceModel,
        corpus: Corpus,
        examples: Int[np.ndarray, " example"],
        buckets: Sequence[Bucket],
        tokens: int,
        rows: int,
    ) -> None:
        self._model, self._examples, self._spacing = model, examples, corpus.tokenizer.spacing
        self._gold_lengths = corpus.target.lengths[examples]
        self._end = corpus.tokenizer.end
        self._limits = output_limit(self._gold_lengths, model.arch.longest_target(corpus.source.lengths[examples]))
        self._words = np.array([corpus.examples[example].target.count(" ") + 1 for example in examples.tolist()])
        self._first_buckets = first_fit(corpus.sizes[examples], buckets)
        longest = int(self._limits.max())
        caches = [(source, min(target + SPARE, longest)) for source, target in buckets]
        # The last cache is compiled only if an output outgrows all the others.
        caches.append((buckets[-1].source, longest))
        rows = min(rows, power_of_two(len(examples)))
        self._shapes = [(source, max(min(tokens // length, rows), 1), length) for source, length in caches]

    def finish(self, params: Params, data: DeviceData, placement: Placement, outputs: Mapping[int, Outputs]) -> None:
        """Extend, in place, each lane's outputs until all are settled."""
        waiting = {lane: self._unsettled(written, np.arange(len(written))) for lane, written in outputs.items()}
        for index, (source, rows, length) in enumerate(self._shapes):
            queues = {}
            for lane, unsettled in waiting.items():
                known = np.array([len(outputs[lane][item]) for item in unsettled.tolist()], int)
                # A batch runs to its longest output, and needs no logits before its shortest prefix. The longest
                # go first, which leaves the batch with empty rows to the shortest.
                order = np.lexsort((known, self._gold_lengths[unsettled] // SIMILAR))[::-1]
                queues[lane] = unsettled[order][((self._first_buckets[unsettled] <= index) & (known < length))[order]]
            calls = [
                {lane: queue[start : start + rows] for lane, queue in queues.items()}
                for start in range(0, max(map(len, queues.values()), default=0), rows)
            ]
            program = placement.evaluator(Decode(self._model, source, self._end))
            results = [
                program(data, params, self._batch(call, outputs, placement.lanes, rows, length)) for call in calls
            ]
            for call, done in zip(calls, jax.device_get(results), strict=True):
                for lane, items in call.items():
                    for item, tokens, count in zip(items, done.tokens[lane], done.lengths[lane], strict=False):
                        outputs[lane][item] = tokens[:count].copy()
            waiting = {lane: self._unsettled(outputs[lane], items) for lane, items in waiting.items()}

    def _unsettled(self, outputs: Outputs, items: Int[np.ndarray, " item"]) -> Int[np.ndarray, " unsettled"]:
        written = _concatenated(outputs, items)
        last = np.append([START], written.tokens)[written.starts + written.lengths]
        ended = (written.lengths > 0) & (last == self._end)
        return items[~ended & (written.lengths < self._limits[items]) & (self._words_left(written, items) >= 0)]

    def _words_left(self, written: Side, items: Int[np.ndarray, " item"]) -> Int[np.ndarray, " item"]:
        previous = np.roll(written.tokens, 1)
        previous[written.starts[written.lengths > 0]] = START
        begun = np.append([0], begins_word(self._spacing, previous, written.tokens).cumsum())
        return self._words[items] - (begun[written.starts + written.lengths] - begun[written.starts])

    def _batch(
        self, call: Mapping[int, np.ndarray], outputs: Mapping[int, Outputs], lanes: int, rows: int, length: int
    ) -> DecodeBatch:
        examples, lengths, limits, words_left = np.zeros((4, lanes, rows), np.int32)
        tokens = np.zeros((lanes, rows, length), np.int32)
        for lane, items in call.items():
            written, used = _concatenated(outputs[lane], items), (lane, slice(len(items)))
            examples[used], lengths[used] = self._examples[items], written.lengths
            limits[used], words_left[used] = np.minimum(self._limits[items], length), self._words_left(written, items)
            tokens[lane, np.arange(length) < lengths[lane, :, None]] = written.tokens
        return DecodeBatch(examples, tokens, lengths, limits, words_left)


def _concatenated(outputs: Outputs, items: Int[np.ndarray, " item"]) -> Side:
    """Return these outputs end to end."""
    chosen = [outputs[item] for item in items.tolist()]
    lengths = np.array([len(output) for output in chosen], int)
    return Side(np.concatenate([np.zeros(0, np.int32), *chosen]), lengths.cumsum() - lengths, lengths)
