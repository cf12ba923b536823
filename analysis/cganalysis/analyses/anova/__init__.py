"""A factorial analysis of variance."""

from itertools import combinations

from pydantic import Field

from cganalysis.analyses.base import Analysis, Columns


class Anova(Analysis):
    factors: Columns = Field(min_length=1, max_length=4)
    block: bool = False

    def statistics(self) -> list[str]:
        sizes = range(1, len(self.factors) + 1)
        return [f"eta_sq {':'.join(term)}" for size in sizes for term in combinations(self.factors, size)]
