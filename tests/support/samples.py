"""Scores with known statistics."""

import numpy as np


def sample(mean, sd, n):
    """With exactly that mean and standard deviation."""
    shape = np.arange(n) - (n - 1) / 2
    return mean + sd * shape / shape.std(ddof=1)
