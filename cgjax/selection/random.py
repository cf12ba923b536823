"""Uniform selection without replacement."""

import numpy as np
from jaxtyping import Int

from cgjax.data.dataset import Dataset
from cgjax.streams import Stream, permutation


def select(dataset: Dataset, n_unique: int, seed: int) -> Int[np.ndarray, " manifest"]:
    """Rows of the training split: the shuffled pool, up to the row that would be one distinct example too many.

    Examples that the pool repeats thus keep their share, and a seed's smaller manifests nest in its larger.
    """
    order = permutation(len(dataset.pool), seed, Stream.MANIFEST)
    arrivals = np.sort(np.unique(dataset.first_copy[order], return_index=True)[1])
    end = arrivals[n_unique] if n_unique < len(arrivals) else len(order)
    return np.sort(dataset.pool[order[:end]])
