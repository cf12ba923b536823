"""Contrasts to whose cells a launch adds seeds until each has a verdict."""

from typing import Self

from pydantic import Field, model_validator

from cganalysis.analyses.base import Analysis, Columns, Contrast
from cganalysis.store.metrics import describe

MAX_SEEDS = 10_000


class Sequential(Analysis):
    contrasts: list[Contrast] = Field(min_length=1)
    margin: float = Field(gt=0)
    max_seeds: int = Field(ge=2, le=MAX_SEEDS)
    within: Columns = Field(default=[])
    paired: bool = False
    first_look: int | None = Field(None, ge=2)
    """The seeds at the first look. A launch sets it to the grid's own number, unless the table does."""
    seeds: list[int] = Field(default=[])
    """All the seeds that may be run, in order. A launch sets it."""

    @model_validator(mode="after")
    def _plain_contrasts(self) -> Self:
        if any(contrast.against_metric for contrast in self.contrasts):
            raise ValueError("a sequential contrast is between two cells. Remove against_metric.")
        if (self.first_look or 0) > self.max_seeds:
            raise ValueError("first_look is above max_seeds. Lower it.")
        if self.margin >= 1 and describe(self.metric).is_share:
            raise ValueError(f"margin: scores are fractions. Write {self.margin:g}% as {self.margin / 100:g}.")
        return self
