"""The strategies that fill a manifest of N_unique examples. `screening` and `farthest` have modules of their own."""

from collections.abc import Callable, Mapping

import numpy as np

from cgjax.errors import InputError
from cgjax.selection import farthest, screening
from cgjax.selection.greedy import cover_greedily
from cgjax.selection.request import Request, Rows


def pick_nothing(request: Request, seed: int) -> Rows:
    """Leave the whole manifest to the seed's shuffle of the pool."""
    return np.zeros(0, int)


def pick_greedily(request: Request, seed: int) -> Rows:
    """Pick until no example adds a pair type. Ties go to the example that the seed's shuffle puts first."""
    order = request.shuffle_examples(seed)
    missing = request.goal[request.count_pairs(request.forced)[request.goal] == 0]
    pairs = request.dataset.measures("train").pairs[order][:, missing]
    return order[cover_greedily(pairs, request.n_unique - len(request.forced))]


def pick_tails(request: Request, seed: int) -> Rows:
    """Pick the first examples of each rare pair type in the seed's shuffle, so that those drawn by chance count."""
    copies = request.settings.copies
    assert copies is not None
    _check_room_for_tails(request, copies)
    order = np.concatenate([request.forced, request.shuffle_examples(seed)])
    order = order[request.find_first_occurrences(order)]
    by_type = request.dataset.measures("train").pairs[order][:, request.tail].tocsc().sorted_indices()
    rank_within_type = np.arange(by_type.nnz) - np.repeat(by_type.indptr[:-1], np.diff(by_type.indptr))
    return order[np.unique(by_type.indices[rank_within_type < copies])]


def _check_room_for_tails(request: Request, copies: int) -> None:
    """The bound holds for every seed, so a design that passes cannot fail in the middle of a launch."""
    tail, pairs = request.tail, request.dataset.measures("train").pairs
    if not len(tail):
        raise InputError(f"The pool of {request.dataset.name} has no pairs, and so no tail. Use another strategy.")
    with_rare_pairs = np.count_nonzero(np.diff(pairs[request.rows][:, tail].indptr))
    wanted = np.minimum(request.frequency[tail], copies).sum()
    needed = min(len(request.forced) + min(wanted, with_rare_pairs), len(request.rows))
    if needed > request.n_unique:
        raise InputError(
            f"select.copies = {copies:,} of each of the {len(tail):,} rarest pair types may take {needed:,} examples, "
            f"and select.n_unique is {request.n_unique:,}. Raise that, or lower select.copies or select.rarest."
        )


STRATEGIES: Mapping[str, Callable[[Request, int], Rows]] = {
    "random": pick_nothing,
    "greedy": pick_greedily,
    "screened": screening.pick,
    "tails": pick_tails,
    "farthest": farthest.pick,
}
"""Each gives a seed's picks, best first, or refuses the request for every seed alike."""
