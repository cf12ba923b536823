"""Greedy coverage: each pick is the example with the most pair types that are not covered yet."""

import numpy as np

from cgjax.selection.request import Request, Rows


def pick(request: Request, seed: int) -> Rows:
    """Pick until no example adds a pair type. Ties go to the example that the seed's shuffle puts first."""
    order = request.shuffled(seed)
    wanted = request.goal[request.pair_counts(request.forced)[request.goal] == 0]
    by_example = request.dataset.measures("train").pairs[order][:, wanted]
    by_type = by_example.tocsc()
    gains, covered = np.diff(by_example.indptr), np.zeros(len(wanted), bool)
    picks: list[int] = []
    # Gains only fall, so one pass over the examples with the best gain finds every pick at that gain.
    while best := gains.max():
        for place in np.flatnonzero(gains == best).tolist():
            if gains[place] < best:
                continue
            picks.append(place)
            if len(request.forced) + len(picks) >= request.n_unique:
                return order[picks]
            types = by_example.indices[by_example.indptr[place] : by_example.indptr[place + 1]]
            for new in types[~covered[types]].tolist():
                gains[by_type.indices[by_type.indptr[new] : by_type.indptr[new + 1]]] -= 1
            covered[types] = True
    return order[picks]
