"""Each source's share of the variance between runs."""

from cganalysis.analyses.base import Analysis


class Variance(Analysis):
    pass
