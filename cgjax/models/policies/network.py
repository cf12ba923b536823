"""The network of the built-in policies."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cganalysis.store.layout import COLOURS
from cgjax.models.dropout import ItemDropout
from cgjax.models.kernels.matmul import matmul, matmul_weights
from cgjax.models.policies import resnet
from cgjax.models.policies.architecture import DEPTH, FILTERS, KEYPOINTS, PATCH, WIDTH
from cgjax.models.protocol import Observation, PolicyArchitecture

SPREAD = 4
"""Coordinates are centred and multiplied by this, which gives them about unit variance."""
SHARPNESS = 4
"""A gain on the keypoints' logits, so that they settle on small discs within a short training."""


class Keypoints(nn.Module):
    """A spatial softmax: each keypoint's expected position, in a feature map that the instruction gates (FiLM)."""

    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, features: Float[Array, "channel item y x"], instruction: Float[Array, "item colour"]
    ) -> Float[Array, "item coordinate"]:
        channels, items, side, _ = features.shape

        def mix(name: str, outputs: int, x: Array) -> Array:
            kernel = self.param(name, nn.initializers.he_normal(in_axis=1, out_axis=0), (outputs, len(x)))
            flat = x.reshape(len(x), -1).astype(self.dtype)
            return matmul("oc,cp->op", kernel.astype(self.dtype), flat).astype(jnp.float32).reshape(outputs, items, -1)

        film = self.param("film", nn.initializers.zeros, (2, FILTERS, len(COLOURS)))
        gain, shift = matmul("kfc,ic->kfi", film, instruction)[..., None]
        hidden = nn.relu(mix("filters", FILTERS, features.reshape(channels, -1)) * (1 + gain) + shift)
        weights = jax.nn.softmax(SHARPNESS * mix("keypoints", KEYPOINTS, hidden))
        centres = (jnp.arange(side) + 0.5) / side
        grid = jnp.stack([jnp.tile(centres, side), jnp.repeat(centres, side)], -1)
        return matmul("kip,pa->kia", weights, grid).swapaxes(0, 1).reshape(items, -1)


class Policy(nn.Module):
    """An MLP that outputs a move and the logit of closing the gripper, or else a subgoal."""

    arch: PolicyArchitecture
    dtype: DTypeLike = jnp.float32
    dropout: float = 0

    @nn.compact
    def __call__(
        self, seen: Observation, encoder: Any, dropout: ItemDropout | None = None
    ) -> Float[Array, "item output"]:
        instruction = jax.nn.one_hot(seen.instruction, len(COLOURS))
        if self.arch.sees == "state":
            places = seen.table.reshape(len(instruction), -1)
        else:
            places = Keypoints(self.dtype)(self._features(seen.table, encoder), instruction)
        flags = 2 * jnp.column_stack([instruction, seen.holding]) - 1
        x = jnp.column_stack([SPREAD * (jnp.column_stack([places, seen.gripper]) - 0.5), flags])
        for layer in range(DEPTH):
            x = nn.silu(self._dense(f"hidden_{layer}", WIDTH, x))
            if self.dropout and dropout:
                x = dropout.features(x, self.dropout, layer)
        if self.arch.says == "subgoal":
            return 0.5 + self._dense("output", 2, x) / SPREAD
        return self._dense("output", 3, x)

    def _features(self, frames: Float[Array, "3 item y x"], encoder: Any) -> Float[Array, "channel item y x"]:
        if self.arch.sees == "features":
            return jnp.moveaxis(resnet.encode(encoder, jnp.moveaxis(frames, 0, -1), self.dtype), -1, 0)
        corners = [frames[..., y::PATCH, x::PATCH] for y in range(PATCH) for x in range(PATCH)]
        return jnp.concatenate(corners)

    def _dense(self, name: str, outputs: int, x: Float[Array, "item input"]) -> Float[Array, "item output"]:
        kernel = self.param(f"{name}_kernel", nn.initializers.lecun_normal(), (x.shape[-1], outputs))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (outputs,))
        return matmul_weights("ti,io->to", x.astype(self.dtype), kernel.astype(self.dtype), jnp.float32) + bias
