"""The base of every optimizer. Its rates are values in the program, so that lanes may differ in them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.task import Fused, Params

T = TypeVar("T")


@dataclass(frozen=True)
class UpdateRule(ABC):
    """An optimizer within one update of one run. A subclass need only give its optax transformation."""

    settings: Optimizer
    learning_rate: Float[Array, ""]
    weight_decay: Float[Array, ""]
    fused: Fused

    @abstractmethod
    def build(self) -> optax.GradientTransformation:
        """Return the transformation. Checkpoints store its state by position, so that must keep its shape."""

    def apply_gradients(
        self, params: Params, state: optax.OptState, gradients: Params, active: Bool[Array, ""]
    ) -> tuple[Params, optax.OptState]:
        """Return the parameters and the optimizer's state after one update, or unchanged if it is not `active`."""
        updates, new_state = self.build().update(gradients, state, params)
        new_params = optax.apply_updates(params, updates)
        return select(active, new_params, params), select(active, new_state, state)


def select(condition: Bool[Array, ""], if_true: T, if_false: T) -> T:
    """Choose between two trees of the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
