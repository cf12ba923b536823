"""Groups the evaluated examples by length. Each bucket costs a program to verify it and a program to decode it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cgjax.models.protocol import TextArchitecture
from cgjax.text.packing import round_length, row_cost

COMPILING_FLOPS = 1.5e9
"""What compiling one layer of one program costs each run, when a few dozen runs share it."""
MIN_SAVING = 0.02
"""However large the work, a further bucket must save this fraction of it."""


class Bucket(NamedTuple):
    """The longest source and target of a group of examples."""

    source: int
    target: int


def choose_buckets(sizes: Int[np.ndarray, "example 2"], arch: TextArchitecture) -> list[Bucket]:
    """Return the buckets, shortest first, for which compiling and then scoring these examples costs the least.

    Attention pays for a bucket's length, and not for the example's. So a small set gets one bucket, and a large
    set with a tail of long examples gets several.
    """

    def work(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return row_cost(arch, source.astype(float), target.astype(float))

    example_costs = work(*sizes.T)
    price = max(COMPILING_FLOPS * arch.layers, MIN_SAVING * example_costs.sum())  # Of each further bucket.
    # A candidate holds all of the examples up to some cost.
    longest = np.unique(np.maximum.accumulate(sizes[np.argsort(example_costs)]), axis=0)
    candidates = np.unique(np.vectorize(round_length)(longest), axis=0)
    # Row n has the source tokens and the target tokens of the examples that the first n candidates hold.
    tokens = np.array([(0, 0), *(sizes[(sizes <= shape).all(-1)].sum(0) for shape in candidates)])
    source, target = candidates.T
    encoding = work(source, np.zeros_like(target))
    decoding = work(source, target) - encoding
    token_costs = np.column_stack([encoding / source, decoding / target])

    # Dynamic programming: entry n of each list is the best for the examples that the first n candidates hold.
    costs: list[float] = [0]
    plans: list[list[Bucket]] = [[]]
    for count, (shape, token_cost) in enumerate(zip(candidates.tolist(), token_costs, strict=True), start=1):
        options = np.array(costs) + (tokens[count] - tokens[:count]) @ token_cost + price
        costs.append(options.min())
        plans.append([*plans[options.argmin()], Bucket(*shape)])
    return plans[-1]


def first_fit(sizes: Int[np.ndarray, "example 2"], shapes: Sequence[tuple[int, ...]]) -> Int[np.ndarray, " example"]:
    """Return the index of the first shape whose source and target lengths hold each example."""
    return (sizes[:, None] <= np.array(shapes)[:, :2]).all(-1).argmax(-1)
