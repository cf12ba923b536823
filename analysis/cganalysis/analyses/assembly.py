"""Runs every analysis of a report, and gathers their sections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cganalysis import analyses
from cganalysis.analyses.blocks import Section, write_as_family
from cganalysis.analyses.declared import declared_in
from cganalysis.analyses.standard import details, fairness, overview, rollouts, scores, tuning
from cganalysis.results import counted, grids
from cganalysis.results.runs import Runs

MAX_IN_FULL = 8


class Report:
    """All that a report says about some results. `name` titles the runs that belong to no grid."""

    def __init__(self, results: Runs, name: str) -> None:
        self.name, self.runs = name, grids.identify_cells(counted.fixed_sample(results))
        declared = grids.declared_grids(self.runs, results.sources.launches)
        found = [*sorted(declared, key=grids.only_gathers), *grids.undeclared_grids(self.runs, declared, name)]
        crowded = sum(not grids.only_gathers(runs) for runs in found) > MAX_IN_FULL
        self.chapters = [replace(runs, crowded=crowded) for runs in found]
        """The runs of each chapter. A grid comes after those that it includes."""
        self.declared = list(declared_in(self.chapters))

    def sections(self) -> list[Section]:
        found = self.of_kinds(analyses.KINDS)
        if own := [runs for runs in self.chapters if not grids.only_gathers(runs)]:
            found += [
                section for module in (tuning, fairness, rollouts, scores, details) for section in module.sections(own)
            ]
        return [*found, *overview.storyboard(found), *overview.published(self.declared, found)]

    def of_kinds(self, kinds: Sequence[str]) -> list[Section]:
        return [section for kind in kinds for section in self._of_kind(kind)]

    def _of_kind(self, kind: str) -> Iterator[Section]:
        """Each analysis is worded by itself, so that no other can change its findings."""
        module = analyses.import_kind(kind)
        for spec, runs in self.declared:
            if spec.kind == kind:
                for section in write_as_family(module.sections(spec, runs.select(spec.where))):
                    yield replace(section, spec=spec)
        for runs in self.chapters if hasattr(module, "undeclared") else ():
            if not runs.grid.analyses:
                for section in write_as_family(module.undeclared(runs), exploratory=True):
                    yield replace(section, exploratory=bool(section.findings))
