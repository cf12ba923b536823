"""What the engine needs from a task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cgjax.engine.mesh import ALL_ROWS, RowSlice
from cgjax.engine.placement import Placement

Params = Any
"""A tree of arrays. Where a task is given a placement too, each array has a leading lane axis."""
Scorer = Callable[[Params, Placement], Mapping[str, Float[np.ndarray, " lane"]]]
"""Gives scores of each lane's parameters, by name."""
Fused = Mapping[str, tuple[int, int]]
"""The parameters that concatenate several arrays, such as a fused query-key-value kernel.

Each key is the end of a parameter's path. Its value is the axis of concatenation, and the number of arrays.
"""


class Task(Protocol):
    """One run's loss and scores. Compiled programs are cached by the task's identity, so equal cells share them.

    On a CPU, several threads call its methods at the same time. Those marked as traced run inside a program.
    """

    @property
    def data(self) -> Any:
        """A tree of arrays that stays on the devices, and that every run reads. Frozen weights belong here."""

    @property
    def pretrained(self) -> Params | None:
        """The parameters that every run starts from, or None if each run's are random."""

    @property
    def fused(self) -> Fused:
        """The parameters that an optimizer should treat as several arrays."""
        return {}

    def init_params(self, key: PRNGKeyArray) -> Params:
        """Return one run's initial parameters. Traced."""

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Any:
        """Return batches of these examples, as a tree of host arrays with leading lane and update axes."""

    def count_microbatches(self, batch: Any) -> Int[Array, ""] | int:
        """Return how many microbatches `collate` has split one batch into. Their losses add up to its loss. Traced."""
        return 1

    def take_microbatch(self, batch: Any, index: Int[Array, ""] | int) -> Any:
        """Return one of those microbatches, for `loss`. Traced."""
        return batch

    def cast_params(self, params: Params) -> Any:
        """Return bfloat16 copies of one run's parameters for `loss` to read, or None. Traced.

        The optimizer writes them as it goes, which saves a pass over the parameters. If a copy has a parameter's path,
        `loss` must read that parameter in no higher precision.
        """
        return None

    def loss(
        self,
        params: Params,
        data: Any,
        batch: Any,
        key: PRNGKeyArray,
        bf16_params: Any = None,
        rows: RowSlice = ALL_ROWS,
    ) -> Float[Array, ""]:
        """Return one run's loss on some rows of a microbatch. It is the same with or without `bf16_params`. Traced.

        The mean over all the slices of rows must be the microbatch's loss, however many slices there are.
        """

    def measure_curve_point(self, params: Params, placement: Placement) -> Mapping[str, Float[np.ndarray, " lane"]]:
        """Return one point of each learning curve. Early stopping reads `dev_loss`, and the recipe's `monitor`."""

    def make_manifest_scorer(self, manifests: Sequence[Int[np.ndarray, " item"]], limit: int = 0) -> Scorer:
        """Return a function that scores each lane on up to `limit` of its training items. The default suits curves."""
        return lambda params, placement: {}

    def score(
        self, params: Params, placement: Placement, lanes: Mapping[int, Int[np.ndarray, " manifest"]]
    ) -> Sequence[Any]:
        """Return the final result of each of `lanes`, or None if it diverged. Each comes with its training items."""
