"""Adafactor, which must see each array of a fused parameter apart.

It takes its moments, its clipping and the size of its step from a whole array. T5's queries are far smaller than its
keys and values, and would take steps of their size if the three stayed joined.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from cgjax.engine.optimizers.rule import UpdateRule
from cgjax.engine.task import Params


class Adafactor(UpdateRule):
    """The weight decay, times the learning rate, is subtracted from the weights."""

    def build(self) -> optax.GradientTransformation:
        adafactor = optax.adafactor(self.learning_rate, weight_decay_rate=self.learning_rate * self.weight_decay)

        def init(params: Params) -> optax.OptState:
            return adafactor.init(self._split(params))

        def update(gradients: Params, state: optax.OptState, params: Params = None) -> tuple[Params, optax.OptState]:
            updates, state = adafactor.update(self._split(gradients), state, self._split(params))
            return self._join(updates, like=gradients), state

        return optax.GradientTransformation(init, update)

    def _split(self, tree: Params) -> Params:
        """Replace each fused parameter by a list of its arrays."""

        def split(path: Any, array: Array) -> Array | list[Array]:
            layout = self._find_layout(path)
            if layout is None:
                return array
            axis, count = layout
            return jnp.split(array, count, axis)

        return jax.tree.map_with_path(split, tree)

    def _join(self, tree: Params, like: Params) -> Params:
        """Undo `_split`."""

        def join(path: Any, _: Array, arrays: Any) -> Array:
            layout = self._find_layout(path)
            if layout is None:
                return arrays
            axis, _count = layout
            return jnp.concatenate(arrays, axis)

        return jax.tree.map_with_path(join, like, tree)

    def _find_layout(self, path: Any) -> tuple[int, int] | None:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return next((layout for suffix, layout in self.fused.items() if name.endswith(suffix)), None)
