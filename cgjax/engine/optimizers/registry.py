"""The optimizers that a grid can name, with what each one needs. JAX is not imported."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class OptimizerEntry(NamedTuple):
    rule: str
    """Where its `UpdateRule` is, as `module:Class`. The module is imported only when training starts."""
    keys: tuple[str, ...] = ()
    """The keys of `[train]` that it uses, and some other optimizer does not."""
    weight_decay: float = 0.0
    """The default of `train.weight_decay`."""
    needs_whole_arrays: bool = False
    """Whether it takes means along an array's axes, and so cannot update one device's slice of it alone."""


OPTIMIZERS = {
    "adamw": OptimizerEntry("cgjax.engine.optimizers.adam:AdamW", keys=("betas",), weight_decay=0.01),
    "adam": OptimizerEntry("cgjax.engine.optimizers.adam:Adam", keys=("betas",)),
    "adafactor": OptimizerEntry("cgjax.engine.optimizers.adafactor:Adafactor", needs_whole_arrays=True),
    "sgd": OptimizerEntry("cgjax.engine.optimizers.sgd:SGD"),
}


class Optimizer(NamedTuple):
    """The part of a recipe that is compiled into the program, so that lanes cannot differ in it."""

    name: str = "adamw"
    betas: tuple[float, float] = (0.9, 0.999)
    accumulate: int = 1
    """The number of microbatches into which the user has each device split its batch."""

    @property
    def entry(self) -> OptimizerEntry:
        return OPTIMIZERS[self.name]

    def make_rule(self, learning_rate: Any, weight_decay: Any, fused: Any = None) -> Any:
        """Return the optimizer's `UpdateRule` at this learning rate and weight decay."""
        return resolve_name(self.entry.rule)(self, learning_rate, weight_decay, fused or {})
