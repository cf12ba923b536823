"""Beam search that gives the outputs of transformers' `generate(num_beams=...)` at its defaults.

A finished hypothesis is ranked by its mean log-probability, with the end token counted (`length_penalty=1`). The search
stops when `beams` hypotheses have finished, and the best open one, if it ended now, would rank below them all
(`early_stopping=False`).
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.tasks.seq2seq.decoding import EMPTY, Choice, Progress, Strategy, write_token

BLOCK = 128
"""A large vocabulary is searched in blocks of this many tokens."""


class Beams(NamedTuple):
    written: Int[Array, "beam token"]
    log_probabilities: Float[Array, " beam"]
    """Of the open hypotheses, summed over their tokens. An unused beam has minus infinity."""
    finished_scores: Float[Array, " beam"]
    """Of the best finished hypotheses, in descending order."""
    best: Int[Array, " token"]
    """The finished hypothesis with the highest score."""


@dataclass(frozen=True)
class BeamSearch(Strategy):
    beams: int

    @property
    def hypotheses(self) -> int:
        return self.beams

    def __str__(self) -> str:
        return f"beam search with {self.beams} beams"

    def start(self, length: int) -> Beams:
        nothing = jnp.full(self.beams, -jnp.inf)
        written = jnp.full((self.beams, length), EMPTY, jnp.int32)
        return Beams(written, nothing.at[0].set(0), nothing, written[0])

    def step(self, state: Beams, logits: Float[Array, "beam vocab"], progress: Progress) -> Choice:
        count = (1 + len(progress.ends)) * self.beams  # However many of these end, enough go on.
        totals, parents, tokens = _best_candidates(logits, state.log_probabilities, count)
        written = write_token(state.written[parents], progress.position, tokens)
        ends, length = progress.ends_with(tokens), progress.position + 1

        finishes = ends & (jnp.arange(len(totals)) < self.beams)
        scores = jnp.where(finishes, totals / length, -jnp.inf)
        best = jnp.where(scores.max() > state.finished_scores[0], written[scores.argmax()], state.best)
        finished_scores, _ = jax.lax.top_k(jnp.concatenate([state.finished_scores, scores]), self.beams)

        open_totals, chosen = jax.lax.top_k(jnp.where(ends, -jnp.inf, totals), self.beams)
        stops = open_totals[0] / length <= finished_scores[-1]
        # A sum only falls, so no open hypothesis can score more than this. Stopping here changes no output.
        is_decided = open_totals[0] / progress.limit <= finished_scores[0]

        order = _order_by_parent(parents[chosen])
        chosen = chosen[order]
        beams = Beams(written[chosen], open_totals[order], finished_scores, best)
        return Choice(beams, tokens[chosen], best, stops | is_decided, parents[chosen])


def _best_candidates(
    logits: Float[Array, "beam vocab"], log_probabilities: Float[Array, " beam"], count: int
) -> tuple[Float[Array, " candidate"], Int[Array, " candidate"], Int[Array, " candidate"]]:
    """Return the summed log-probability, the beam and the token of the likeliest continuations, the best first.

    They all lie in the `count` blocks with the highest maxima, so only those blocks are sorted.
    """
    beams, vocab = logits.shape
    size = min(BLOCK, vocab)
    offsets = log_probabilities - jax.nn.logsumexp(logits, axis=-1)
    blocks = jnp.pad(logits, ((0, 0), (0, -vocab % size)), constant_values=-jnp.inf).reshape(beams, -1, size)
    maxima = blocks.max(-1) + offsets[:, None]
    _, best_blocks = jax.lax.top_k(maxima.ravel(), min(count, maxima.size))
    beam, block = jnp.divmod(best_blocks, blocks.shape[1])
    candidates = blocks[beam, block] + offsets[beam, None]
    totals, places = jax.lax.top_k(candidates.ravel(), min(count, candidates.size))
    which, within = jnp.divmod(places, size)
    return totals, beam[which], jnp.minimum(block[which] * size + within, vocab - 1)


def _order_by_parent(parents: Int[Array, " beam"]) -> Int[Array, " beam"]:
    """Return an order of the new hypotheses that gives each parent's place to its first child.

    That child's cache is then in place already. Further children take the places of the beams that have none.
    """
    places = jnp.arange(len(parents))
    is_child = parents == places[:, None]
    has_child, first_child = is_child.any(-1), is_child.argmax(-1)
    further_children = jnp.argsort(first_child[parents] == places, stable=True)
    return jnp.where(has_child, first_child, further_children[jnp.cumsum(~has_child) - 1])
