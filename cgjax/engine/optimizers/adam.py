"""Adam and AdamW."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from cgjax.engine.cpu import materialize
from cgjax.engine.optimizers.rule import UpdateRule, select
from cgjax.engine.task import Params

EPSILON = 1e-8


class Adam(UpdateRule):
    """As in PyTorch, the weight decay is added to the gradient."""

    def build(self) -> optax.GradientTransformation:
        adam = optax.adam(self.learning_rate, *self.settings.betas, EPSILON)
        return optax.chain(optax.add_decayed_weights(self.weight_decay), adam)

    @property
    def decoupled_decay(self) -> Float[Array, ""] | float:
        """The weight decay that bypasses the moments."""
        return 0

    def apply_gradients(
        self, params: Params, state: optax.OptState, gradients: Params, active: Bool[Array, ""]
    ) -> tuple[Params, optax.OptState]:
        """Take optax's new moments, and compute its update from them.

        Optax's own update reads the old moments, so a CPU would have to copy them, and the weights, every time.
        """
        _, new_state = self.build().update(gradients, state, params)
        new_state = materialize(select(active, new_state, state))
        count, means, squares = (optax.tree.get(new_state, name) for name in ("count", "mu", "nu"))
        mean_correction, square_correction = (1 / (1 - beta**count) for beta in self.settings.betas)

        def compute_update(param: Array, mean: Array, square: Array) -> Array:
            direction = mean * mean_correction / (jnp.sqrt(square * square_correction) + EPSILON)
            return -self.learning_rate * (direction + self.decoupled_decay * param)

        new_params = optax.apply_updates(params, jax.tree.map(compute_update, params, means, squares))
        return select(active, new_params, params), new_state


class AdamW(Adam):
    """The weight decay, times the learning rate, is subtracted from the weights."""

    def build(self) -> optax.GradientTransformation:
        return optax.adamw(self.learning_rate, *self.settings.betas, EPSILON, weight_decay=self.weight_decay)

    @property
    def decoupled_decay(self) -> Float[Array, ""]:
        return self.weight_decay
