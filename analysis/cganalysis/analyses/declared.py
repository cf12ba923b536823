"""The analyses that stored launches declare, each with the runs of its grid."""

from collections.abc import Iterator, Sequence

from cganalysis import analyses
from cganalysis.analyses.base import Analysis
from cganalysis.results.measured import find_main_metric
from cganalysis.results.runs import Runs


def find_declared_analyses(chapters: Sequence[Runs]) -> Iterator[tuple[Analysis, Runs]]:
    """Yield each table's spec with its chapter's runs. A table that names no metric gets its task's main one."""
    for runs in chapters:
        for table in runs.grid.analyses:
            spec = analyses.validate(table, f"The stored analysis of the grid {runs.grid.name}")
            metric = spec.metric if "metric" in table else find_main_metric(runs.select(spec.where), spec.metric)
            yield spec.model_copy(update={"metric": metric}), runs
