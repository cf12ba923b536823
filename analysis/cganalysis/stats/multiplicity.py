"""Corrects a family of tests for their number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from cganalysis.stats.estimates import ALPHA, Maybe, NotEstimable

Test = Iterable[Maybe[float]]
"""The p values of null hypotheses of which at most one can be true, such as no difference and a large difference."""


@dataclass(frozen=True)
class Family:
    """Tests that share one 5% chance of any false finding. In the empty family, each test has 5% to itself."""

    size: int = 1
    exploratory: bool = False
    """Whether the tests were chosen by the report, and not declared beforehand."""
    _corrected: dict[float, float] = field(default_factory=dict)

    @classmethod
    def of(cls, tests: Iterable[Test], *, exploratory: bool = False) -> Self:
        """Apply Holm's method. A test stops counting once all of its hypotheses are rejected."""
        ps = sorted((p, at) for at, test in enumerate(tests) for p in test if not isinstance(p, NotEstimable))
        left, corrected, highest = Counter(at for _, at in ps), {}, 0.0
        size = counting = len(left)
        for p, at in ps:
            corrected[p] = highest = min(max(highest, p * counting), 1.0)
            left[at] -= 1
            counting -= not left[at]
        return cls(size, exploratory, corrected)

    def corrected(self, p: Maybe[float]) -> Maybe[float]:
        """Return one of the family's p values after the correction."""
        return p if isinstance(p, NotEstimable) else self._corrected.get(p, p)

    def holds(self, p: Maybe[float]) -> bool:
        """Return whether a p value is below 5% after the correction."""
        return not isinstance(found := self.corrected(p), NotEstimable) and found < ALPHA


UNCORRECTED = Family()
