"""An apparent effect of coverage, split by three contrasts that control more and more."""

from pydantic import Field

from cganalysis.analyses.base import Analysis, Contrast


class Decomposition(Analysis):
    contrasts: list[Contrast] = Field(min_length=3, max_length=3)
    paired: bool = False

    def statistics(self) -> list[str]:
        return ["apparent", "diversity", "typicality", "coverage"]
