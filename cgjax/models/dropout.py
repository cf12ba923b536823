"""Dropout whose masks do not depend on how a batch is packed, or divided among devices.

Each token carries a 32-bit key, and a mask entry is a hash of (token key, site, column). The mask is thus
the same wherever packing puts the token, and costs two integer multiplications an entry, which fuse with the
operation that is being masked.
"""

import zlib
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.cpu import materialize


def scramble(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finalizer: a bijection in which every input bit affects every output bit."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def combine(keys: UInt32[Array, "..."], counter: Int[Array, "..."]) -> UInt32[Array, "..."]:
    """Return a new key for each value of a counter."""
    return scramble(keys + (counter.astype(jnp.uint32) + 1) * np.uint32(0x9E3779B9))


@partial(jax.tree_util.register_dataclass, data_fields=["keys", "layer"], meta_fields=["rate", "layer_paths"])
@dataclass(frozen=True)
class Dropout:
    """Dropout over the tokens of one side of a batch. Without keys it does nothing."""

    rate: float = 0.0
    keys: UInt32[Array, "row token"] | None = None
    layer_paths: tuple[str, ...] = ()
    layer: Int[Array, ""] | int | None = None
    """Within one of several layers that are traced as one, a site is named from that layer's path."""

    def transposed(self) -> "Dropout":
        """Return the same dropout, for arrays whose row and token axes are swapped."""
        return self if self.keys is None else Dropout(self.rate, self.keys.T)

    def of_columns(self, columns: slice | Int[Array, " column"]) -> "Dropout":
        return self if self.keys is None else Dropout(self.rate, self.keys[:, columns])

    def followed_by(self, other: "Dropout") -> "Dropout":
        """Return the dropout of `PackedTokens.followed_by`."""
        if self.keys is None or other.keys is None:
            return Dropout()
        return Dropout(other.rate, jnp.concatenate([self.keys, other.keys], 1))

    def fold_in(self, repetition: int) -> "Dropout":
        """Return a dropout with other masks, for a layer that is applied several times."""
        return self if self.keys is None else Dropout(self.rate, combine(self.keys, jnp.array(repetition)))

    def features(self, x: Float[Array, "row token feature"], site: str) -> Float[Array, "row token feature"]:
        """Return `x` after dropout. `site` names this use of it, and salts the mask."""
        keep = self.feature_mask(x.shape[-1], site)
        if keep is None:
            return x
        return jnp.where(keep, x.astype(jnp.float32) * (1 / (1 - self.rate)), 0).astype(x.dtype)

    def feature_mask(self, features: int, site: str) -> Bool[Array, "row token feature"] | None:
        """Return which features to keep, or None for all."""
        if self.keys is None or self.rate == 0:
            return None
        return self.keep(self.keys[..., None], jnp.arange(features), site)

    def attention_mask(
        self, heads: int, positions: Int[Array, "row key"], site: str
    ) -> Bool[Array, "row head token key"] | None:
        """Return which attention weights to keep, given each attended token's position in its own example."""
        if self.keys is None or self.rate == 0:
            return None
        columns = positions[:, None, None, :] * heads + jnp.arange(heads)[:, None, None]
        return self.keep(self.keys[:, None, :, None], columns, site)

    def keep(self, keys: UInt32[Array, "..."], columns: Int[Array, "..."], site: str) -> Bool[Array, "..."]:
        salt = self._salt(site)
        # Both operands are already scrambled, and only the top bits are compared, so the two outer shifts
        # of a full finalizer would add nothing.
        x = (materialize(keys) ^ materialize(combine(materialize(salt), columns))) * np.uint32(0x85EBCA6B)
        x = (x ^ (x >> 15)) * np.uint32(0xC2B2AE35)
        return x >= np.uint32(int(self.rate * 2**32))

    def _salt(self, site: str) -> UInt32[Array, ""]:
        if self.layer is None:
            return jnp.uint32(zlib.crc32(site.encode()))
        return jnp.array([zlib.crc32(f"{path}/{site}".encode()) for path in self.layer_paths], jnp.uint32)[self.layer]


NO_DROPOUT = Dropout()


@dataclass(frozen=True)
class ItemDropout:
    """Dropout over a policy's observations, which are these `items` of a batch of `count`."""

    key: PRNGKeyArray
    items: Int[Array, " item"]
    count: int

    def features(self, x: Float[Array, "item feature"], rate: float, site: int) -> Float[Array, "item feature"]:
        """Return `x` after dropout. `site` numbers this use of it."""
        keep = jax.random.bernoulli(jax.random.fold_in(self.key, site), 1 - rate, (self.count, x.shape[1]))
        return x * (keep[self.items] / (1 - rate))
