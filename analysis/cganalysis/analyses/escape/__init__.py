"""Which seeds leave the floor, by N_unique and exposure."""

from cganalysis.analyses.base import Analysis, Share


class Escape(Analysis):
    studies_the_floor = True
    threshold: Share | None = None

    def statistics(self) -> list[str]:
        return ["threshold", "log n_unique", "log exposure"]
