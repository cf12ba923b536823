"""Independent random streams of one seed.

Only the raw output of NumPy's bit generators is used. NumPy keeps that fixed across its versions, and
does not promise the same of `Generator.permutation`.
"""

from enum import IntEnum

import numpy as np
from jaxtyping import Int, UInt32, UInt64


class Stream(IntEnum):
    """The values are part of every stored result: add to them, and never renumber."""

    MANIFEST = 0
    WEIGHTS = 1
    ORDER = 2
    DROPOUT = 3
    SPLIT = 4
    PLANNING = 5
    SCREENING = 6
    PILOT = 7
    FAIRNESS = 8
    SCENES = 9
    CANDIDATES = 10
    BACKGROUND = 11


def permutation(size: int, seed: int, stream: Stream, index: int = 0) -> Int[np.ndarray, " size"]:
    """Return the `index`-th uniform permutation of a stream."""
    return np.argsort(_draw_bits(size, seed, stream, index), kind="stable")


def integers(size: int, bound: int, seed: int, stream: Stream, index: int = 0) -> Int[np.ndarray, " size"]:
    """Return uniform draws below `bound`. A longer sample extends a shorter one."""
    return (_draw_bits(size, seed, stream, index) % np.uint64(bound)).astype(np.intp)


def key_data(seed: int, stream: Stream) -> UInt32[np.ndarray, "2"]:
    """Return the two words of a stream's Threefry key."""
    return np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(2, np.uint32)


def _draw_bits(size: int, seed: int, stream: Stream, index: int) -> UInt64[np.ndarray, " size"]:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream, index))).random_raw(size)
