"""Whether the effect of N_unique changes when the exposure examples are forced into every manifest."""

from cganalysis.analyses.base import Analysis, Selector


class Forcing(Analysis):
    """`of` selects the runs with forced examples, and `against` those without."""

    of: Selector
    against: Selector
    paired: bool = False
