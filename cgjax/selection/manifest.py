"""A run's manifest, and what is stored about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Int

from cgjax.data.dataset import Dataset
from cgjax.selection.random import select
from cgjax.selection.settings import Select


@dataclass(frozen=True)
class Manifest:
    rows: Int[np.ndarray, " manifest"]
    """Rows of the training split, with repeats."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Stored as `manifest_NAME`."""
    groupings: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    """For an evaluation split and a grouping's name, a label for each of the split's rows."""


def choose(dataset: Dataset, settings: Select, seed: int) -> Manifest:
    return Manifest(select(dataset, settings.n_unique or dataset.n_unique, seed))
