"""A verdict on two cells that stays valid when seeds are added until there is one."""

from dataclasses import dataclass
from typing import NamedTuple

from cganalysis.stats.contrasts import Equivalence, Verdict
from cganalysis.stats.estimates import ALPHA, Interval, Maybe, NotEstimable


@dataclass(frozen=True)
class Look:
    """A contrast at one of a rule's looks."""

    seeds: int
    verdict: Verdict
    difference: Maybe[float]
    interval: Maybe[Interval]
    """The intervals of all the looks and contrasts hold together with 95% confidence, wherever the rule stops."""


class Rule(NamedTuple):
    """Looks at planned numbers of seeds. The looks and the contrasts share the 5% level equally."""

    first: int
    most: int
    contrasts: int = 1

    @property
    def looks(self) -> list[int]:
        """The number of seeds doubles from the first look, up to the most."""
        return [*(n for power in range(self.most.bit_length()) if (n := self.first << power) < self.most), self.most]

    @property
    def level(self) -> float:
        return ALPHA / len(self.looks) / self.contrasts

    def look(self, seeds: int, test: Maybe[Equivalence]) -> Look:
        """Judge the two one-sided tests of the first `seeds` seeds. Any verdict but `inconclusive` stops the rule."""
        if isinstance(test, NotEstimable):
            return Look(seeds, "inconclusive", test, test)
        interval = test.difference.t_interval(1 - self.level)
        verdict: Verdict = "different" if interval.low > 0 or interval.high < 0 else "inconclusive"
        return Look(seeds, "equivalent" if test.p < self.level else verdict, test.difference.value, interval)
