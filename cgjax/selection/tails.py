"""Engineered tails: a random manifest, with examples swapped in so that it holds the pool's rare pairs."""

import numpy as np

from cgjax.errors import InputError
from cgjax.selection.request import Request, Rows


def pick(request: Request, seed: int) -> Rows:
    """Pick the first examples of each rare pair type in the seed's shuffle, so that those drawn by chance count."""
    copies, tail = request.settings.copies, request.tail
    assert copies is not None
    if not len(tail):
        raise InputError(f"The pool of {request.dataset.name} has no pairs, and so no tail. Use another strategy.")
    pairs = request.dataset.measures("train").pairs
    # This bound holds for every seed, so a design that passes cannot fail in the middle of a launch.
    candidates = np.count_nonzero(np.diff(pairs[request.rows][:, tail].indptr))
    most = min(
        len(request.forced) + min(np.minimum(request.frequency[tail], copies).sum(), candidates), len(request.rows)
    )
    if most > request.n_unique:
        raise InputError(
            f"select.copies = {copies:,} of each of the {len(tail):,} rarest pair types may take {most:,} examples, "
            f"and select.n_unique is {request.n_unique:,}. Raise that, or lower select.copies or select.rarest."
        )
    order = np.concatenate([request.forced, request.shuffled(seed)])
    order = order[request.first_occurrences(order)]
    by_type = pairs[order][:, tail].tocsc().sorted_indices()
    rank = np.arange(by_type.nnz) - np.repeat(by_type.indptr[:-1], np.diff(by_type.indptr))
    return order[np.unique(by_type.indices[rank < copies])]
