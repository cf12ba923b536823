"""Methods compared across data sets: the interquartile mean, the probability of improvement, and profiles."""

from pydantic import Field

from cganalysis.analyses.base import Analysis, Columns


class Aggregate(Analysis):
    across: Columns = Field(default=[])
    """The columns that tell the data sets apart. By default, the data's own settings."""
    methods: Columns = Field(default=[])
    """The columns that tell the methods apart. By default, all the other settings."""
