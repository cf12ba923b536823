"""What a decoding strategy is, and the greedy one. `generation.generate` runs any strategy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cganalysis.store.layout import GREEDY_DECODING
from cgjax.models.kernels.output import first_choice

EMPTY = -1
"""Fills an output's array after its last token."""


class Progress(NamedTuple):
    """Where the search for one source's output stands."""

    position: Int[Array, ""]
    """Of the token that is being chosen, counted from 0."""
    limit: Int[Array, ""]
    """The most tokens in the output."""
    ends: tuple[int, ...]
    """The tokens that end an output. Targets of a fixed length have none."""

    @property
    def is_last(self) -> Bool[Array, ""]:
        return self.position + 1 >= self.limit

    def ends_with(self, tokens: Int[Array, "*token"]) -> Bool[Array, "*token"]:
        """Whether the output ends if each of these tokens is chosen."""
        return (tokens[..., None] == jnp.array(self.ends, jnp.int32)).any(-1) | self.is_last


class Choice(NamedTuple):
    """What a strategy makes of one step's logits."""

    state: Any
    tokens: Int[Array, " hypothesis"]
    """The token that each hypothesis is fed next."""
    output: Int[Array, " token"]
    """The result, followed by `EMPTY`. It is read once the search has ended."""
    done: Bool[Array, ""]
    parents: Int[Array, " hypothesis"] | None = None
    """The hypothesis that each one continues, if not itself. One that is a parent must be its own parent too."""


class Strategy(ABC):
    """Searches for the output of one source. Its methods are traced under `vmap`.

    Make a subclass a frozen dataclass: equal strategies then share their compiled programs.
    """

    @property
    def hypotheses(self) -> int:
        """How many continuations of a source the model is run on at each step."""
        return 1

    def __str__(self) -> str:
        """The label of the scores that it gives."""
        return repr(self)

    @abstractmethod
    def start(self, length: int) -> Any:
        """Return the state before the first token, a tree of arrays, for an output of up to `length` tokens."""

    @abstractmethod
    def step(self, state: Any, logits: Float[Array, "hypothesis vocab"], progress: Progress) -> Choice:
        """Choose the next tokens. The search ends if `progress.is_last`, whether or not it is `done`."""


class TokenByToken(Strategy):
    """A strategy that never goes back on a token. A subclass implements `choose`."""

    @abstractmethod
    def choose(self, logits: Float[Array, " vocab"], written: Int[Array, " token"]) -> Int[Array, ""]:
        """Return the next token. `written` has the tokens so far, followed by `EMPTY`."""

    def start(self, length: int) -> Int[Array, " token"]:
        return jnp.full(length, EMPTY, jnp.int32)

    def step(self, state: Int[Array, " token"], logits: Float[Array, "1 vocab"], progress: Progress) -> Choice:
        token = self.choose(logits[0], state).astype(jnp.int32)
        written = write_token(state, progress.position, token)
        return Choice(written, token[None], written, done=progress.ends_with(token))


@dataclass(frozen=True)
class Greedy(TokenByToken):
    def choose(self, logits: Float[Array, " vocab"], written: Int[Array, " token"]) -> Int[Array, ""]:
        return first_choice(logits)

    def __str__(self) -> str:
        return GREEDY_DECODING


GREEDY = Greedy()


def write_token(
    written: Int[Array, "*output token"], position: Int[Array, ""], tokens: Int[Array, "*output"]
) -> Int[Array, "*output token"]:
    """Return the outputs, each with its token at `position`."""
    return jnp.where(jnp.arange(written.shape[-1]) == position, tokens[..., None], written)
