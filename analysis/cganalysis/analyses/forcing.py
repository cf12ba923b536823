"""Whether the effect of N_unique changes when the exposure examples are forced into every manifest."""

from cganalysis.analyses.base import Analysis, Selector


class Forcing(Analysis):
    of: Selector
    """The runs with forced examples,"""
    against: Selector
    """and those without."""
