"""Which evaluation examples every seed, no seed or only some get right."""

from pydantic import Field

from cganalysis.analyses.base import Analysis, Selector


class Items(Analysis):
    """`of` and `against` select the two cells to compare. By default those are the best and the worst."""

    of: Selector = Field(default={})
    against: Selector = Field(default={})
