"""Runs every analysis of a report, and gathers their sections."""

from dataclasses import replace
from importlib import import_module

from cganalysis import analyses
from cganalysis.analyses.base import Analysis
from cganalysis.analyses.blocks import Section
from cganalysis.analyses.standard import details, fairness, overview, rollouts, scores
from cganalysis.io.errors import InputError
from cganalysis.results import grids
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import listed

MOST_CELLS = 5000
"""Of a CSV file."""
MOST_IN_FULL = 8


class Report:
    """All that a report says about some results. `name` titles the runs that belong to no grid."""

    def __init__(self, results: RunSubset, name: str) -> None:
        self.name, self.runs = name, grids.identify_cells(results)
        if not results.sources.stores and self.runs.cell_count > MOST_CELLS:
            raise InputError(
                f"{name} has {self.runs.cell_count:,} combinations of {listed(self.runs.settings)}, and a report's "
                f"limit is {MOST_CELLS:,} cells. Give it a row a run, and remove any such column that is no setting."
            )
        declared = grids.declared_grids(self.runs)
        found = [*sorted(declared, key=grids.only_gathers), *grids.undeclared_grids(self.runs, declared, name)]
        crowded = sum(not grids.only_gathers(runs) for runs in found) > MOST_IN_FULL
        self.chapters = [replace(runs, crowded=crowded) for runs in found]
        """The runs of each chapter. A grid comes after those that it includes."""
        self.declared = [(_spec(table, runs), runs) for runs in self.chapters for table in runs.grid.analyses]

    def sections(self) -> list[Section]:
        found = [section for kind in analyses.KINDS for section in self.of_kind(kind)]
        if own := [runs for runs in self.chapters if not grids.only_gathers(runs)]:
            found += [section for module in (fairness, rollouts, scores, details) for section in module.sections(own)]
        return [*found, *overview.storyboard(found), *overview.published(self.declared, found)]

    def of_kind(self, kind: str) -> list[Section]:
        module = import_module(f"cganalysis.analyses.{kind}.sections")
        found = [
            replace(section, spec=spec)
            for spec, runs in self.declared
            if spec.kind == kind
            for section in module.sections(spec, runs.select(spec.where))
        ]
        if hasattr(module, "undeclared"):
            found += [
                section for runs in self.chapters if not runs.grid.analyses for section in module.undeclared(runs)
            ]
        return found


def _spec(table: dict[str, object], runs: RunSubset) -> Analysis:
    """A stored table's spec. If it names no metric, it takes the one that its runs' task leads with."""
    spec = analyses.validate(table, f"The stored analysis of the grid {runs.grid.name}")
    metric = spec.metric if "metric" in table else runs.select(spec.where).default_metric(spec.metric)
    return spec.model_copy(update={"metric": metric})
