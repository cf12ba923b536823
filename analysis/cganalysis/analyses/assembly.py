"""Runs every analysis of a report, and gathers their sections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cganalysis import analyses
from cganalysis.analyses.blocks import Section, write_as_family
from cganalysis.analyses.declared import find_declared_analyses
from cganalysis.analyses.standard import details, fairness, overview, rollouts, scores, tuning
from cganalysis.results import exclusions, grids
from cganalysis.results.runs import Runs

MAX_FULL_CHAPTERS = 8
"""In a report on more grids, each draws only its main figures."""
STANDARD_PARTS = (tuning, fairness, rollouts, scores, details)
"""The modules whose sections any report may have, whatever its grids declare."""


class Report:
    """All that a report says about some results. `name` titles the runs that belong to no grid."""

    def __init__(self, results: Runs, name: str) -> None:
        self.name = name
        self.runs = grids.identify_cells(exclusions.drop_added_runs(results))
        declared = grids.declared_grids(self.runs, results.sources.launches)
        chapters = [
            *sorted(declared, key=grids.only_includes_others),
            *grids.undeclared_grids(self.runs, declared, name),
        ]
        main_figures_only = sum(not grids.only_includes_others(runs) for runs in chapters) > MAX_FULL_CHAPTERS
        self.chapters = [replace(runs, main_figures_only=main_figures_only) for runs in chapters]
        """The runs of each chapter. A grid comes after those that it includes."""
        self.declared = list(find_declared_analyses(self.chapters))
        """Each `[[analysis]]` table, in the order of the grids' files, with its chapter's runs."""

    def sections(self) -> list[Section]:
        return list(self.generate_sections())

    def generate_sections(self) -> Iterator[Section]:
        """Yield each section when it is ready, so that its figures can be drawn while the next is computed."""
        analysed = []
        for kind in analyses.KINDS:
            for section in self._generate_kind(kind):
                analysed.append(section)
                yield section
        with_own_runs = [runs for runs in self.chapters if not grids.only_includes_others(runs)]
        if with_own_runs:
            for part in STANDARD_PARTS:
                yield from part.sections(with_own_runs)
        yield from overview.make_storyboards(analysed)
        yield from overview.compare_with_published(self.declared, analysed)

    def of_kinds(self, kinds: Sequence[str]) -> list[Section]:
        return [section for kind in kinds for section in self._generate_kind(kind)]

    def _generate_kind(self, kind: str) -> Iterator[Section]:
        """Yield the sections of one kind. Each analysis is a family of tests of its own, so no other can change it."""
        module = analyses.import_kind(kind)
        for spec, runs in self.declared:
            if spec.kind == kind:
                for section in write_as_family(module.sections(spec, runs.select(spec.where))):
                    yield replace(section, spec=spec)
        if not hasattr(module, "undeclared"):
            return
        for runs in self.chapters:
            if not runs.grid.analyses:
                for section in write_as_family(module.undeclared(runs), exploratory=True):
                    yield replace(section, exploratory=bool(section.findings))
