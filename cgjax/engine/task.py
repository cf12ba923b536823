"""What the engine needs from a task."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cgjax.engine.mesh import WHOLE_BATCH, Part
from cgjax.engine.placement import Placement

Params = Any
"""A tree of arrays. Where a task is given a placement too, each array has a leading lane axis."""


class Task(Protocol):
    """One run's loss and scores. Compiled programs are cached by the task's identity, so equal cells share them.

    On a CPU, several threads call its methods at the same time. Those marked as traced run inside a program.
    """

    @property
    def data(self) -> Any:
        """A tree of arrays that stays on the devices, and that every run reads. Frozen weights belong here."""

    @property
    def pretrained(self) -> Params | None:
        """The parameters that every run starts from, if they are not drawn."""

    @property
    def fused(self) -> Mapping[str, tuple[int, int]]:
        """The parameters that an optimizer should take for several arrays, as `optimizers.Fused` describes them."""
        return {}

    def draw_params(self, key: PRNGKeyArray) -> Params:
        """Return one run's initial parameters. Traced."""

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Any:
        """Return batches of these examples, as a tree of host arrays with leading lane and update axes."""

    def rounded(self, params: Params) -> Any:
        """Return low-precision copies of one run's parameters for `loss` to read, or None. Traced.

        The optimizer writes them as it goes, which saves a pass over the parameters. If a copy has a parameter's path,
        `loss` must read that parameter in no higher precision.
        """
        return None

    def loss(
        self, params: Params, data: Any, batch: Any, key: PRNGKeyArray, rounded: Any = None, part: Part = WHOLE_BATCH
    ) -> Float[Array, ""]:
        """Return one run's loss on a part of one batch. It is the same with or without `rounded`. Traced.

        The mean over the parts must be the batch's loss, however many there are.
        """

    def curve_point(self, params: Params, placement: Placement) -> Mapping[str, Float[np.ndarray, " lane"]]:
        """Return one point of each learning curve. Early stopping reads `dev_loss`, and the recipe's `monitor`."""

    def score(
        self, params: Params, placement: Placement, lanes: Mapping[int, Int[np.ndarray, " manifest"]]
    ) -> Sequence[Any]:
        """Return the final result of each of `lanes`, or None if it diverged. Each comes with its training items."""
