"""Every cell's scores and settings, and the runs that failed."""

from collections.abc import Iterator, Sequence
from typing import Any

from cganalysis.analyses.blocks import Block, Section, Table
from cganalysis.analyses.comparison import word_means_caption
from cganalysis.analyses.standard import notices
from cganalysis.analyses.standard.settings import find_settings, list_values
from cganalysis.analyses.values import summarize_cell, to_percent
from cganalysis.results.grouping import describe_seeds, find_factors, group_by
from cganalysis.results.measured import explain_missing, find_main_metric, find_manifest_columns, list_measured
from cganalysis.results.runs import Runs
from cganalysis.results.wording import format_level, name_column, pluralize
from cganalysis.stats import NotEstimable

MAX_UNFOLDED = 12


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    return (_write_section(runs) for runs in chapters if len(runs.frame))


def _write_section(runs: Runs) -> Section:
    factors = find_factors(runs, ["cell_name"] if len(runs.levels("cell_name")) > 1 else [])
    groups = group_by(runs, factors)
    cells = [cell for _, cell in groups]
    openings = [_describe_cell(factors, levels, cell) for levels, cell in groups]
    measured = [name for name in list_measured(runs) if runs.values(name).notna().any()]
    of_manifests = find_manifest_columns(runs)

    def tabulate(name: str, subject: str, metrics: list[str], *, folded: bool) -> Table:
        rows = [opening | _list_means(cell, metrics) for opening, cell in zip(openings, cells, strict=True)]
        return Table(name, f"{subject}. {word_means_caption([runs.metric(each) for each in metrics])}", rows, folded)

    blocks: list[Block] = [*_describe_baselines(runs), *notices.describe_overlap(runs)]
    scores = [name for name in measured if name not in of_manifests]
    blocks.append(tabulate("scores", "Every cell's scores", scores, folded=len(cells) > MAX_UNFOLDED))
    facts = [name for name in measured if name in of_manifests]
    if facts:
        blocks.append(tabulate("manifests", "What every cell's manifests hold", facts, folded=True))
    failed = [row for cell in cells for row in _list_failures(cell)]
    if failed:
        blocks.append(Table("failed", "The runs that failed.", failed, folded=len(failed) > MAX_UNFOLDED))
    settings = [{"setting": key, "values": list_values(key, own, "and")} for key, own in find_settings(runs).items()]
    if settings:
        blocks.append(Table("settings", "The settings that apply to these runs.", settings, folded=True))
    findings = [] if measured else [f"The scores are {NotEstimable(explain_missing(runs, find_main_metric(runs)))}."]
    return Section(runs, "All cells", findings, blocks)


def _describe_cell(factors: Sequence[str], levels: Sequence[Any], cell: Runs) -> dict[str, Any]:
    """Return the first columns of a cell's row. A fraction is given as text, which a table does not round."""
    row = {}
    for column, level in zip(factors, levels, strict=True):
        is_text = isinstance(level, str | bool) or 0 < level < 1
        row[name_column(column)] = format_level(column, level) if is_text else level
    return row | {"seeds": describe_seeds(cell)}


def _list_means(cell: Runs, names: Sequence[str]) -> dict[str, Any]:
    return {metric.label: summarize_cell(cell, metric) for metric in map(cell.metric, names)}


def _list_failures(cell: Runs) -> list[dict[str, Any]]:
    if len(cell.done) == len(cell.frame):
        return []
    return [
        {"cell": cell.title or "all", "seed": str(run.get("seed", "")), "run": run["run"], "reason": run["failure"]}
        for run in cell.frame[cell.frame["status"] != "done"].to_dict("records")
    ]


def _describe_baselines(runs: Runs) -> Iterator[str]:
    columns = ["dataset", "examples", "constant_em", "constant_ta"]
    sets = runs.done.reindex(columns=[*columns, "cell"]).dropna().drop_duplicates(columns)
    for name, size, em, ta, cell in sets.to_numpy():
        own = runs.only(runs.frame["cell"] == cell)
        yield (
            f"The main evaluation set of {name} has {pluralize(int(size), 'example')}. On it, the best constant output "
            f"scores {to_percent(em)} {own.metric('em').label} and {to_percent(ta)} {own.metric('ta').label}."
        )
