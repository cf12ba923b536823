"""Positions that need no parameters: sinusoids that are added to the embeddings, and rotations of queries and keys."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

SINUSOID_THETA = 10_000.0


def frequencies(width: int, theta: float) -> Float[np.ndarray, " half"]:
    """Return the radians by which each pair of features turns from one position to the next. The first's is 1."""
    return (1 / theta ** (np.arange(0, width, 2, dtype=np.float32) / width)).astype(np.float32)


def sinusoids(positions: Int[Array, "*token"], width: int) -> Float[Array, "*token width"]:
    """Return the sines, and then the cosines."""
    angles = positions[..., None] * frequencies(width, SINUSOID_THETA)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)[..., :width]


def rotate(
    x: Float[Array, "*token heads*depth"], angles: Float[Array, "*token half"], depth: int
) -> Float[Array, "*token heads*depth"]:
    """Rotate the first `2 * half` features of each head. As in transformers, feature i pairs with i + half."""
    half = angles.shape[-1]
    heads = x.astype(jnp.float32).reshape(*x.shape[:-1], -1, depth)
    pairs = heads[..., : 2 * half].reshape(*heads.shape[:-1], 2, half)
    first, second = pairs[..., 0, :], pairs[..., 1, :]
    cos, sin = jnp.cos(angles)[..., None, :], jnp.sin(angles)[..., None, :]
    rotated = jnp.stack([first * cos - second * sin, second * cos + first * sin], -2).reshape(*heads.shape[:-1], -1)
    if 2 * half < depth:
        rotated = jnp.concatenate([rotated, heads[..., 2 * half :]], -1)
    return rotated.reshape(x.shape).astype(x.dtype)
