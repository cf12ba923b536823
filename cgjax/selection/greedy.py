"""Greedy coverage: each pick is the item with the most pair types that are not covered yet."""

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array


def cover_greedily(by_item: csr_array, limit: int) -> Int[np.ndarray, " pick"]:
    """Pick rows of an items-by-types matrix, until none adds a type or there are `limit`. Earlier rows win ties."""
    by_type = by_item.tocsc()
    gains = np.diff(by_item.indptr)
    covered = np.zeros(by_item.shape[1], bool)
    picks: list[int] = []
    # Gains only fall, so one pass over the items with the best gain finds every pick at that gain.
    while gains.any():
        best = gains.max()
        for item in np.flatnonzero(gains == best).tolist():
            if gains[item] < best:
                continue
            if len(picks) >= limit:
                return np.array(picks, int)
            picks.append(item)
            types = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
            for new in types[~covered[types]].tolist():
                gains[by_type.indices[by_type.indptr[new] : by_type.indptr[new + 1]]] -= 1
            covered[types] = True
    return np.array(picks, int)
