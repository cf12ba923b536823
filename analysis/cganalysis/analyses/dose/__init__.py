"""A score's response to N_unique."""

from pydantic import Field

from cganalysis.analyses.base import Analysis, Share


class Dose(Analysis):
    targets: list[Share] = Field(default=[])
    paired: bool = False

    def statistics(self) -> list[str]:
        return ["ceiling", "inflection", "rho"]
