"""The Flax module that the seq2seq task trains and decodes with. Each family's network is a subclass."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import path_aware_map
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.output import smoothed_cross_entropy
from cgjax.models.packed_tokens import PackedTokens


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
        return self.logits(self.decode(target, self.encode(source, source_dropout), dropout)[0])

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        *dropouts: Dropout,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        """Return each label's training loss, given the source's dropout and the target's."""
        return smoothed_cross_entropy(self(source, target, *dropouts).astype(jnp.float32), labels, smoothing)

    def own_inputs(
        self, source: PackedTokens, target: PackedTokens, forced: Bool[Array, "row token"], *dropouts: Dropout
    ) -> PackedTokens:
        """Return the decoder's inputs, with the model's own greedy outputs wherever they are not `forced`.

        Only a family that takes `train.teacher_forcing` needs this.
        """
        raise NotImplementedError

    @nn.nowrap
    def for_reading(self, params: Any) -> Any:
        """Return parameters that are not being trained, with each dense layer's kernel in its product's type."""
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
