"""Slopes across data sets, and the four-step audit of what they can support."""

from cganalysis.analyses.base import Analysis, MetricName


class Audit(Analysis):
    metric: MetricName = "ta"

    def statistics(self) -> list[str]:
        return ["slope", "headroom", "rank stability"]
