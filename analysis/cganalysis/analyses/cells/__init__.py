"""Means of cells side by side, and contrasts between them."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from cganalysis.analyses.base import Analysis, CellName, Columns, Contrast, MetricName, Share
from cganalysis.store.metrics import describe


def _labelled(value: Any) -> Any:
    return {describe(str(name)).label: name for name in value} if isinstance(value, list) else value


class Cells(Analysis):
    by: Columns = Field(default=["cell"], min_length=1)
    labels: dict[CellName, str] = Field(default={})
    metrics: Annotated[dict[str, MetricName], BeforeValidator(_labelled)] = Field(default={})
    contrasts: list[Contrast] = Field(default=[])
    within: Columns = Field(default=[])
    margin: Share | None = None
    paired: bool = False

    def statistics(self) -> list[str]:
        return [contrast.name for contrast in self.contrasts]

    def shown(self) -> dict[str, str]:
        return self.metrics or super().shown()

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not all(self.statistics()):
            raise ValueError('every contrast needs a name. Add name = "..." to each.')
        return self
