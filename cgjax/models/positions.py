"""Positions that need no parameters: sinusoids that are added to the embeddings, and rotations of queries and keys."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

BASE = 10_000.0


def angles(positions: Int[Array, "*token"], width: int, base: float = BASE) -> Float[Array, "*token half"]:
    """Return an angle for each pair of features. The first pair turns by one radian a position."""
    return positions[..., None] * (1 / base ** (np.arange(0, width, 2, dtype=np.float32) / width)).astype(np.float32)


def sinusoids(positions: Int[Array, "*token"], width: int) -> Float[Array, "*token width"]:
    """Return the sines and the cosines, scaled to unit variance."""
    turned = angles(positions, width)
    return 2**0.5 * jnp.concatenate([jnp.sin(turned), jnp.cos(turned)], -1)[..., :width]


def rotated(
    x: Float[Array, "*token heads*depth"], turned: Float[Array, "*token half"]
) -> Float[Array, "*token heads*depth"]:
    """Rotate each head's features by these `angles`. As in transformers, feature i pairs with i + depth / 2."""
    halves = x.astype(jnp.float32).reshape(*x.shape[:-1], -1, 2, turned.shape[-1])
    first, second, cos, sin = (
        halves[..., 0, :],
        halves[..., 1, :],
        jnp.cos(turned)[..., None, :],
        jnp.sin(turned)[..., None, :],
    )
    return jnp.stack([first * cos - second * sin, second * cos + first * sin], -2).reshape(x.shape).astype(x.dtype)
