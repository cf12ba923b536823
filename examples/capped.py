"""A model of your own: a small transformer whose logits are softly capped."""

import jax.numpy as jnp

from cgjax.models.architecture import from_scratch
from cgjax.models.transformer import Transformer

ARCHITECTURE = from_scratch(layers=1, width=32, heads=2, hidden=64, max_length=64)
CAP = 10


class Capped(Transformer):
    def logits(self, x):
        return CAP * jnp.tanh(super().logits(x) / CAP)
