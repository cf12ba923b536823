"""How a budget of D episodes is shared among K contexts."""

import heapq

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from cganalysis.io.errors import InputError

MAX_EPISODES = 10**12


def even(episodes: int, count: int) -> Int[np.ndarray, " context"]:
    """Return how many of the `episodes` each of `count` contexts gets. Any remainder goes to the first contexts."""
    check_budget(episodes, count)
    each, remainder = divmod(episodes, count)
    counts = np.full(count, each, np.int64)
    counts[:remainder] += 1
    return counts


def adaptive(episodes: int, losses: ArrayLike, collected: ArrayLike = 1) -> Int[np.ndarray, " context"]:
    """Return how many of the `episodes` each context gets, if each goes to the context whose loss is then highest.

    `losses` were measured with the episodes already `collected`, which count towards the budget. A context's loss is
    taken to fall as 1 / m, and the result makes the highest as low as it can be.
    """
    losses = np.asarray(losses, float)
    counts = np.broadcast_to(collected, losses.shape).astype(np.int64)
    if losses.ndim != 1 or not (np.isfinite(losses) & (losses >= 0) & (counts >= 1)).all():
        raise InputError("Give each context one finite loss that is not negative, from at least one episode.")
    check_budget(episodes, int(counts.sum()))
    needs = (losses / losses.max() if losses.any() else np.ones(len(losses))) * counts
    # Every context gets at least its proportional part of the spare episodes, so that few are left to place one by one.
    counts = np.maximum(counts, np.floor(needs / needs.sum() * (episodes - counts.sum())).astype(np.int64))
    queue = [(-need / count, row) for row, (need, count) in enumerate(zip(needs, counts, strict=True))]
    heapq.heapify(queue)
    for _ in range(episodes - counts.sum()):
        row = queue[0][1]
        counts[row] += 1
        heapq.heapreplace(queue, (-needs[row] / counts[row], row))
    return counts


def check_budget(episodes: int, least: int) -> None:
    if not 1 <= least <= episodes <= MAX_EPISODES:
        raise InputError(
            f"A budget of {episodes:,} episodes will not do: every context needs one, and keeps those that it has. "
            f"Give between {least:,} and {MAX_EPISODES:,}."
        )
