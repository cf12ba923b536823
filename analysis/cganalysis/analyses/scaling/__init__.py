"""Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

from typing import Self

from pydantic import Field, model_validator

from cganalysis.analyses.base import Analysis, Columns
from cganalysis.store import metrics


class Scaling(Analysis):
    curves: Columns = Field(default=["select.strategy"], min_length=1)

    @model_validator(mode="after")
    def _has_an_error(self) -> Self:
        if not metrics.describe(self.metric).is_share:
            raise ValueError(f"error is one less the metric, so '{self.metric}' will not do. Use a share, such as em.")
        return self
