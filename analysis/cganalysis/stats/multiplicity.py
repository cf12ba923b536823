"""Corrects the tests of one analysis, on one metric, for their number."""

from collections.abc import Iterable

from cganalysis.stats.estimates import ALPHA, Maybe, NotEstimable, holm


class Family:
    """Tests with Holm's correction. It qualifies a verdict, which is always that of the test's own interval."""

    def __init__(self, ps: Iterable[Maybe[float]] = (), *, exploratory: bool = False) -> None:
        known = [p for p in ps if not isinstance(p, NotEstimable)]
        self.size = len(known)
        self.exploratory = exploratory
        """Whether nobody declared the tests. They then get estimates and intervals, and no verdict."""
        self._corrected = dict(zip(known, holm(known), strict=True))

    def corrected(self, p: Maybe[float]) -> Maybe[float]:
        """Return Holm's p for one of the family's own. Any other is a `KeyError`, unless the family is empty."""
        return p if isinstance(p, NotEstimable) or not self.size else self._corrected[p]

    def survives(self, p: Maybe[float]) -> bool:
        """Return whether a p is below 5% after the correction."""
        corrected = self.corrected(p)
        return not isinstance(corrected, NotEstimable) and corrected < ALPHA

    def caveat(self, p: Maybe[float]) -> str:
        """Return the clause that follows a finding which holds alone but not after the correction, or else nothing."""
        if isinstance(p, NotEstimable) or p >= ALPHA or self.survives(p):
            return ""
        return not_after_correcting(self.size)

    def alone(self) -> "Family":
        """Return the family of a test that stands beside these, and is not counted among them."""
        return Family(exploratory=self.exploratory)


def not_after_correcting(comparisons: int) -> str:
    return f", though not after correcting for {comparisons:,} comparisons"


UNCORRECTED = Family()
NO_VERDICT = Family(exploratory=True)
