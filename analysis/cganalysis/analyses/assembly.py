"""Runs every analysis of a report, and gathers their sections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module

from cganalysis import analyses
from cganalysis.analyses.base import Analysis
from cganalysis.analyses.blocks import UNDECLARED, Draft, Section
from cganalysis.analyses.declared import declared_in
from cganalysis.analyses.standard import details, fairness, overview, rollouts, scores, tuning
from cganalysis.results import counted, grids
from cganalysis.results.subset import RunSubset
from cganalysis.stats.multiplicity import Family

MOST_IN_FULL = 8


class Report:
    """All that a report says about some results. `name` titles the runs that belong to no grid."""

    def __init__(self, results: RunSubset, name: str) -> None:
        self.name, self.runs = name, grids.identify_cells(counted.fixed_sample(results))
        declared = grids.declared_grids(self.runs, results.sources.launches)
        found = [*sorted(declared, key=grids.only_gathers), *grids.undeclared_grids(self.runs, declared, name)]
        crowded = sum(not grids.only_gathers(runs) for runs in found) > MOST_IN_FULL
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
        """The sections of these kinds of analysis. Their declared tests are one family, and the rest another."""
        drafts = [each for kind in kinds for each in self._drafts(kind)]
        families = {
            unasked: Family.of(
                (test for spec, draft in drafts if (spec is UNDECLARED) == unasked for test in draft.tests),
                exploratory=unasked,
            )
            for unasked in (False, True)
        }
        return [
            replace(section, spec=spec, exploratory=spec is UNDECLARED and bool(draft.tests))
            for spec, draft in drafts
            for section in draft.write(families[spec is UNDECLARED])
        ]

    def _drafts(self, kind: str) -> Iterator[tuple[Analysis, Draft]]:
        module = import_module(f"cganalysis.analyses.{kind}.sections")
        for spec, runs in self.declared:
            if spec.kind == kind:
                yield from ((spec, _draft(each)) for each in module.sections(spec, runs.select(spec.where)))
        for runs in self.chapters if hasattr(module, "undeclared") else ():
            if not runs.grid.analyses:
                yield from ((UNDECLARED, _draft(each)) for each in module.undeclared(runs))


def _draft(found: Section | Draft) -> Draft:
    return found if isinstance(found, Draft) else Draft([], lambda _: [found])
