"""Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

from typing import Self

from pydantic import model_validator

from cganalysis import metrics
from cganalysis.analyses.base import Analysis, Column


class Scaling(Analysis):
    curves: Column = "select.strategy"

    @model_validator(mode="after")
    def _has_an_error(self) -> Self:
        if not metrics.is_share(self.metric):
            raise ValueError(f"error is one less the metric, so '{self.metric}' will not do. Use a share, such as em.")
        return self
