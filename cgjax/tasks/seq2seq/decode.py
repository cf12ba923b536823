"""Cached greedy decoding that resumes from a known prefix, and stops once the scores are settled.

An output is settled when it has ended, has begun one word more than the gold has, or has reached the length
limit. From there on, nothing that it could go on to say changes its exact match or its token accuracy.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from cgjax.data.tokenizer import END, START
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.rows import Rows
from cgjax.models.transformer import Transformer
from cgjax.tasks.seq2seq.corpus import Corpus
from cgjax.tasks.seq2seq.packing import round_up
from cgjax.tasks.seq2seq.rows import Resident, lay_out

PREFILL = 16
"""Known tokens enter the cache this many at a time."""
SHORTEST_CACHE = 64
SPARE = 4
"""Room in the cache past the gold's length. An output that needs more moves on to a longer cache."""

Outputs = dict[int, Int[np.ndarray, " token"]]
"""One run's output so far, for each example."""


def output_limit(gold_tokens: Any, max_length: int) -> Any:
    """The length at which greedy decoding gives up."""
    return np.minimum(2 * gold_tokens + 16, max_length)


def begins_word(spacing: Bool[Any, "vocab 3"], previous: Int[Any, "*n"], token: Int[Any, "*n"]) -> Bool[Any, "*n"]:
    """Whether a token is sure to begin a word. Missing one only makes decoding go on for longer."""
    return spacing[token, 0] & (spacing[token, 1] | spacing[previous, 2])


class Jobs(NamedTuple):
    """A batch of outputs to continue. An unused row has a limit of 0."""

    examples: Int[Any, "*lane row"]
    tokens: Int[Any, "*lane row token"]
    lengths: Int[Any, "*lane row"]
    limits: Int[Any, "*lane row"]
    words_left: Int[Any, "*lane row"]


@dataclass(frozen=True)
class Decode:
    model: Transformer
    source_length: int

    def __call__(self, data: Resident, params: Params, jobs: Jobs) -> Jobs:
        """All rows move through the positions together, each keeping its own tokens while it has any."""
        model = self.model.bind({"params": params})
        rows, length = jobs.tokens.shape
        source = lay_out(data.source, jobs.examples, jnp.arange(rows)[:, None], self.source_length)
        memory = model.encode(source)

        def feed(cache: Any, tokens: Int[Array, "row block"], start: Array) -> tuple[Array, Any]:
            segments = jnp.broadcast_to(jnp.arange(rows)[:, None], tokens.shape)
            positions = jnp.broadcast_to(start + jnp.arange(tokens.shape[1]), tokens.shape)
            block = Rows(tokens, segments, positions)
            return self.model.bind({"params": params}).decode(block, memory, cache=cache, start=start)

        def prefill(block: Array, cache: Any) -> Any:
            inputs = jnp.pad(jobs.tokens, ((0, 0), (1, 0)), constant_values=START)
            return feed(cache, jax.lax.dynamic_slice_in_dim(inputs, block * PREFILL, PREFILL, 1), block * PREFILL)[1]

        def step(carry: tuple[Array, Any, Jobs]) -> tuple[Array, Any, Jobs]:
            position, cache, jobs = carry
            previous = jnp.where(position > 0, jobs.tokens[:, position - 1], START)
            hidden, cache = feed(cache, previous[:, None], position)
            choice = self.model.bind({"params": params}).logits(hidden)[:, 0].argmax(-1)
            writing = (position == jobs.lengths) & (position < jobs.limits)
            words_left = jobs.words_left - (writing & begins_word(data.spacing, previous, choice))
            settled = writing & ((choice == END) | (words_left < 0))
            tokens = jobs.tokens.at[:, position].set(jnp.where(writing, choice, jobs.tokens[:, position]))
            limits = jnp.where(settled, 0, jobs.limits)
            return (position + 1, cache, Jobs(jobs.examples, tokens, jobs.lengths + writing, limits, words_left))

        def unsettled(carry: tuple[Array, Any, Jobs]) -> Array:
            return (carry[2].lengths < carry[2].limits).any()

        shared_prefix = jnp.where(jobs.limits > 0, jobs.lengths, length).min() * (jobs.limits > 0).any()
        blocks = shared_prefix // PREFILL
        cache = jax.lax.fori_loop(0, blocks, prefill, self.model.empty_cache(rows, length))
        return jax.lax.while_loop(unsettled, step, (blocks * PREFILL, cache, jobs))[2]


class Decoder:
    """Sorts unsettled outputs into batches of similar length, of about `tokens` cache entries and `rows` at most."""

    def __init__(self, model: Transformer, corpus: Corpus, tokens: int, rows: int) -> None:
        self._model, self._corpus, self._tokens, self._rows = (model, corpus, tokens, rows)
        self._limits = output_limit(corpus.target.lengths, model.arch.max_length)
        self._words = np.array([example.target.count(" ") + 1 for example in corpus.examples])

    def finish(self, params: Params, data: Resident, placement: Placement, outputs: Mapping[int, Outputs]) -> None:
        """Extend, in place, each lane's outputs until all are settled."""
        waiting: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

        def enqueue(lane: int, example: int) -> None:
            output = outputs[lane][example]
            if output[-1] != END and len(output) < self._limits[example] and self._words_left(example, output) >= 0:
                waiting[self._cache_length(example, len(output))][lane].append(example)

        for lane, examples in outputs.items():
            for example in examples:
                enqueue(lane, example)
        gold = self._corpus.target.lengths
        while waiting:
            length = min(waiting)
            queues = waiting.pop(length)
            for lane, queue in queues.items():
                # A batch starts at its shortest prefix and runs to its longest output.
                keys = {example: (gold[example] // (length // 8), len(outputs[lane][example])) for example in queue}
                queue.sort(key=keys.__getitem__)
            rows = max(min(self._tokens // length, self._rows), 1)
            source_length = round_up(self._corpus.source.lengths[gold <= length].max(), 8)
            program = placement.compile(Decode(self._model, source_length), in_turn=True)
            for start in range(0, max(map(len, queues.values())), rows):
                batches = {lane: queue[start : start + rows] for lane, queue in queues.items()}
                jobs = self._jobs(batches, outputs, placement.lanes, rows, length)
                done = jax.device_get(program(data, params, jobs))
                for lane, examples_done in batches.items():
                    for row, example in enumerate(examples_done):
                        outputs[lane][example] = done.tokens[lane, row, : done.lengths[lane, row]].copy()
                        if done.limits[lane, row]:
                            enqueue(lane, example)

    def _words_left(self, example: int, output: Int[np.ndarray, " token"]) -> int:
        previous = np.concatenate([[START], output[:-1]])
        return self._words[example] - begins_word(self._corpus.tokenizer.spacing, previous, output).sum()

    def _cache_length(self, example: int, known: int) -> int:
        needed = min(max(self._corpus.target.lengths[example] + SPARE, known + 1), self._limits[example])
        return max(SHORTEST_CACHE, 1 << (int(needed) - 1).bit_length())

    def _jobs(
        self, batches: Mapping[int, list[int]], outputs: Mapping[int, Outputs], lanes: int, rows: int, length: int
    ) -> Jobs:
        examples, lengths, limits, words_left = np.zeros((4, lanes, rows), np.int32)
        tokens = np.zeros((lanes, rows, length), np.int32)
        for lane, batch in batches.items():
            for row, example in enumerate(batch):
                output = outputs[lane][example]
                examples[lane, row], lengths[lane, row] = example, len(output)
                tokens[lane, row, : len(output)] = output
                limits[lane, row] = min(self._limits[example], length)
                words_left[lane, row] = self._words_left(example, output)
        return Jobs(examples, tokens, lengths, limits, words_left)
