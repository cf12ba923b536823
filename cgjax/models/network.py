"""The Flax module that the seq2seq task trains and decodes with. Each family's network is a subclass."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, path_aware_map
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.output import smoothed_cross_entropy
from cgjax.models.packed_tokens import PackedTokens

HIDDEN_STATES = "intermediates"
"""The Flax collection that `record_state` writes. `init` leaves this one out."""


class HiddenStates(NamedTuple):
    """As in transformers: the first layer's input, and then each layer's output. The last is after any final norm."""

    source: list[Float[Array, "row token width"]]
    target: list[Float[Array, "row token width"]]
    """At the decoder's inputs, so each state predicts the target's token in its place."""


def record_state(module: nn.Module, x: Float[Array, "token row width"]) -> None:
    """Add `x` to the `HiddenStates`, if they were asked for."""
    module.sow(HIDDEN_STATES, "hidden_states", x)


class SequenceModel(nn.Module):
    """Maps a source and the target so far to the next token's logits. A subclass implements the first four methods.

    It must be causal, and keep tokens of different `segments` apart, because a row holds several examples.
    """

    arch: Any
    """The family's `TextArchitecture`."""
    dtype: DTypeLike = jnp.float32

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Any:
        """Return the memory of the source that `decode` reads: any tree of arrays."""
        raise NotImplementedError

    def decode(
        self, target: PackedTokens, memory: Any, dropout: Dropout = NO_DROPOUT, cache: Any = None, start: Any = 0
    ) -> tuple[Float[Array, "row token width"], Any]:
        """Return the hidden state after each target token, and the updated cache.

        With a cache, each row is one example, and `target` is its token at position `start`.
        """
        raise NotImplementedError

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        """Return the float32 logits for the hidden states from `decode`."""
        raise NotImplementedError

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> Any:
        """Return the cache with which `rows` outputs of up to `length` tokens start."""
        raise NotImplementedError

    def __call__(
        self,
        source: PackedTokens,
        target: PackedTokens,
        source_dropout: Dropout = NO_DROPOUT,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "row token vocab"]:
        """Return the teacher-forced logits. `target` holds the decoder's inputs."""
        return self.logits(self.teacher_force(source, target, source_dropout, dropout))

    def teacher_force(
        self, source: PackedTokens, target: PackedTokens, source_dropout: Dropout, dropout: Dropout
    ) -> Float[Array, "row token width"]:
        """Return the hidden state after each of the decoder's inputs. A subclass may have a faster way."""
        states, _ = self.decode(target, self.encode(source, source_dropout), dropout)
        return states

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        source_dropout: Dropout = NO_DROPOUT,
        dropout: Dropout = NO_DROPOUT,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        """Return each label's training loss."""
        logits = self(source, target, source_dropout, dropout)
        return smoothed_cross_entropy(logits.astype(jnp.float32), labels, smoothing)

    def feed_back_outputs(
        self,
        source: PackedTokens,
        target: PackedTokens,
        forced: Bool[Array, "row token"],
        source_dropout: Dropout,
        dropout: Dropout,
    ) -> PackedTokens:
        """Return the decoder's inputs, with the model's own greedy outputs wherever they are not `forced`.

        Only a family that takes `train.teacher_forcing` needs this.
        """
        raise NotImplementedError

    @nn.nowrap
    def hidden_states(self, variables: Any, source: PackedTokens, target: PackedTokens) -> HiddenStates:
        """Return what `encode` and `decode` pass to `record_state`, for padded rows and without dropout."""

        def by_row(recorded: Any) -> list[Float[Array, "row token width"]]:
            # A user's layers may sow arrays of their own there.
            states = [value for path, value in flatten_dict(recorded).items() if path[-1] == "hidden_states"]
            return [x.swapaxes(0, 1).astype(jnp.float32) for x in jax.tree.leaves(states)]

        memory, source_states = self.apply(variables, source, method="encode", mutable=HIDDEN_STATES)
        _, target_states = self.apply(variables, target, memory, method="decode", mutable=HIDDEN_STATES)
        return HiddenStates(by_row(source_states), by_row(target_states))

    @nn.nowrap
    def cast_for_inference(self, params: Any) -> Any:
        """Return parameters that are not being trained, with each dense layer's kernel in its matmul's dtype."""
        return path_aware_map(lambda path, array: array.astype(self.dtype) if path[-1] == "kernel" else array, params)

    @nn.nowrap
    def parameter_shapes(self) -> Any:
        """Return the shape and type of each parameter. Nothing is computed."""
        token = PackedTokens(*np.zeros((3, 1, 1), np.int32))
        return jax.eval_shape(lambda token: self.init(jax.random.key(0), token, token), token)["params"]

    @nn.nowrap
    def takes_unpadded_tokens(self) -> bool:
        """Whether it takes `PackedTokens.unpadded`, which is faster. Each array of its memory then starts with rows."""
        return False

    @nn.nowrap
    def source_table(self, params: Mapping[str, Any]) -> Any:
        """Return the parameter that embeds source tokens, or None. The similarity probe reads it."""
        return params.get("source_embedding", params.get("embedding"))
