"""What a report says first: the study's question and its answer, and a line for each grid."""

import re
from collections.abc import Sequence

from cganalysis.analyses.assembly import Report
from cganalysis.analyses.blocks import Figure, Section
from cganalysis.analyses.plots import DotPlot
from cganalysis.results.grids import only_includes_others
from cganalysis.results.runs import Runs
from cganalysis.results.wording import name_column

END_OF_SENTENCE = re.compile(r"(?<=\.)(?<!et al\.) (?=[A-Z“])")


def rank_findings(report: Report, sections: Sequence[Section]) -> list[Section]:
    """Return the sections that have a finding: those with a question, the other declared ones, then the rest."""
    places = {id(spec): place for place, (spec, _) in enumerate(report.declared)}
    with_findings = [section for section in sections if section.findings]
    return sorted(with_findings, key=lambda each: (not each.spec.question, places.get(id(each.spec), len(places))))


def choose_answer(report: Report, ranked: Sequence[Section]) -> Section | None:
    """Return the first section that best meets these wishes, in order: a question, a figure, and joining grids.

    A study that is spread over grids has its answer where they meet. Any one of them may show a confounded effect.
    The parts that every report has, such as the tuning, are the answer only if no analysis has a finding.
    """

    def weigh(section: Section) -> tuple[bool, ...]:
        has_question, has_figure = bool(_find_question(section)), find_figure(section) is not None
        return _is_analysis(section), has_question, has_figure, _joins_grids(report, section)

    return max(ranked, key=weigh, default=None)


def choose_figure(chosen: Section, ranked: Sequence[Section]) -> Figure | None:
    """Return the answer's first figure. If it has none, return that of its grid's next analysis that has one."""
    others = [section for section in ranked if section.runs.grid is chosen.runs.grid and _is_analysis(section)]
    return next(filter(None, map(find_figure, [chosen, *others])), None)


def _is_analysis(section: Section) -> bool:
    return bool(section.spec.kind) or section.exploratory


def _find_question(section: Section) -> str:
    """A grid's description may be a question too, which its first analysis is taken to answer."""
    grid = section.runs.grid
    is_first_kind = bool(grid.analyses) and grid.analyses[0]["kind"] == section.spec.kind
    if not section.spec.question and is_first_kind and grid.description.endswith("?"):
        return grid.description
    return section.spec.question


def _joins_grids(report: Report, section: Section) -> bool:
    """Whether its grid only gathers other grids' runs, or it reaches beyond its own grid's."""
    chapter = next((runs for runs in report.chapters if runs.grid is section.runs.grid), None)
    if chapter is None:
        return False
    return only_includes_others(chapter) or not section.runs.frame["run"].isin(chapter.frame["run"]).all()


def find_figure(section: Section) -> Figure | None:
    return next((block for block in section.blocks if isinstance(block, Figure)), None)


def ask_question(section: Section) -> str:
    """Return the question that the grid asks, or else the one that the section's figure answers, or its title."""
    question, figure = _find_question(section), find_figure(section)
    if question:
        return question
    if section.spec.title or figure is None or not isinstance(figure.plot, DotPlot):
        return section.heading
    plot = figure.plot
    columns = [column for column in (plot.x, plot.series) if column.strip() and plot.frame[column].nunique() > 1]
    if not columns:
        return f"What is the {plot.y.label}?"
    names = ["the cell" if column == "cell_name" else name_column(column) for column in columns]
    return f"How does {plot.y.label} depend on {' and '.join(names)}?"


def state_finding(section: Section) -> tuple[str, str]:
    """Return a sentence that stands without its section, as it says which runs it is about, and what follows it."""
    sentence, rest = split_first_sentence(section.findings[0])
    if section.runs.title:
        sentence = f"For {section.runs.title}: {sentence}"
    return sentence, rest


def split_first_sentence(text: str) -> tuple[str, str]:
    """Return the first sentence and the rest. A full stop within quotes belongs to a name."""
    for end in END_OF_SENTENCE.finditer(text):
        first = text[: end.start()]
        if first.count("“") == first.count("”"):
            return first, text[end.end() :]
    return text, ""


def choose_main_metric(report: Report, chapter: Runs) -> str | None:
    """Return the metric of the first analysis that a chapter declares, if its runs have that."""
    names = (spec.main_metric for spec, runs in report.declared if runs.grid is chapter.grid)
    return next((name for name in names if chapter.values(name).notna().any()), None)
