"""Holm's correction for multiple comparisons, over the tests of one analysis on one metric."""

from collections.abc import Iterable, Sequence

import numpy as np

from cganalysis.stats.estimates import ALPHA, Maybe, NotEstimable


def holm(ps: Sequence[float]) -> list[float]:
    """Return the p values after Holm's correction for multiple tests, in the order given."""
    order = np.argsort(ps)
    multiplied = np.asarray(ps, float)[order] * np.arange(len(ps), 0, -1)  # The smallest of m by m, the next by m - 1.
    corrected = np.minimum(np.maximum.accumulate(multiplied), 1)
    return corrected[np.argsort(order)].tolist()


class Family:
    """The p values of tests that are corrected together.

    The correction never changes a verdict, which is read off the test's own interval so that the two always agree.
    A verdict that does not survive it is followed by a `caveat`.
    """

    def __init__(self, ps: Iterable[Maybe[float]] = (), *, exploratory: bool = False) -> None:
        known = [p for p in ps if not isinstance(p, NotEstimable)]
        self.size = len(known)
        self.exploratory = exploratory
        """Whether nobody declared the tests. They then get estimates and intervals, and no verdict."""
        # Holm's correction gives equal p values the same result, so a p can stand for its test.
        self._corrected = dict(zip(known, holm(known), strict=True))

    def corrected(self, p: Maybe[float]) -> Maybe[float]:
        """Return Holm's p for one of the family's own. Any other is a `KeyError`, unless the family is empty."""
        if isinstance(p, NotEstimable) or self.size == 0:
            return p
        return self._corrected[p]

    def survives(self, p: Maybe[float]) -> bool:
        """Return whether a p is below 5% after the correction."""
        corrected = self.corrected(p)
        return not isinstance(corrected, NotEstimable) and corrected < ALPHA

    def caveat(self, p: Maybe[float]) -> str:
        """Return the clause that follows a finding which holds alone but not after the correction, or else nothing."""
        if isinstance(p, NotEstimable) or p >= ALPHA or self.survives(p):
            return ""
        return word_correction_caveat(self.size)

    def for_separate_test(self) -> "Family":
        """Return the family of a test that stands beside these, and is not counted among them."""
        return Family(exploratory=self.exploratory)


def word_correction_caveat(comparisons: int) -> str:
    return f", though not after correcting for {comparisons:,} comparisons"


UNCORRECTED = Family()
"""For a test that stands alone: its p is left as it is."""
NO_VERDICT = Family(exploratory=True)
"""For a comparison that is only described, by its estimate and interval."""
