"""Stochastic gradient descent, without momentum."""

import optax

from cgjax.engine.optimizers.rule import UpdateRule


class SGD(UpdateRule):
    """As in PyTorch, the weight decay is added to the gradient."""

    def build(self) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(self.weight_decay), optax.sgd(self.learning_rate))
