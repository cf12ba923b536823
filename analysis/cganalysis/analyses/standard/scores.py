"""Every cell's scores and settings, and the runs that failed."""

from collections.abc import Iterator, Sequence
from typing import Any

from cganalysis.analyses.blocks import Block, Section, Table
from cganalysis.analyses.comparison import means_caption
from cganalysis.analyses.standard import methods, notices
from cganalysis.analyses.values import cell_mean, percent
from cganalysis.results.grouping import describe_seeds, find_factors, group_by
from cganalysis.results.measured import explain_missing, find_main_metric, find_manifest_columns, list_measured
from cganalysis.results.runs import Runs
from cganalysis.results.wording import counted, heading, level_text
from cganalysis.stats import NotEstimable

MAX_UNFOLDED = 12


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    return (_section(runs) for runs in chapters if len(runs.frame))


def _section(runs: Runs) -> Section:
    by = find_factors(runs, ["cell_name"] if len(runs.levels("cell_name")) > 1 else [])
    cells = group_by(runs, by)
    measured = [name for name in list_measured(runs) if runs.values(name).notna().any()]
    about = {
        "scores": ("Every cell's scores", [name for name in measured if name not in find_manifest_columns(runs)]),
        "manifests": (
            "What every cell's manifests hold",
            [name for name in measured if name in find_manifest_columns(runs)],
        ),
    }
    blocks: list[Block] = [*_baselines(runs), *notices.overlap(runs)]
    for name, (what, shown) in about.items():
        rows = [
            {heading(column): _level(column, level) for column, level in zip(by, key, strict=True)}
            | {"seeds": describe_seeds(cell)}
            | {metric.label: cell_mean(cell, metric) for metric in map(cell.metric, shown)}
            for key, cell in cells
        ]
        folded = name != "scores" or len(rows) > MAX_UNFOLDED
        if shown or name == "scores":
            blocks.append(Table(name, f"{what}. {means_caption([*map(runs.metric, shown)])}", rows, folded))
    failed = [
        {"cell": cell.title or "all", "seed": str(run.get("seed", "")), "run": run["run"], "reason": run["failure"]}
        for _, cell in cells
        for run in cell.frame[cell.frame["status"] != "done"].to_dict("records")
    ]
    if failed:
        blocks.append(Table("failed", "The runs that failed.", failed, len(failed) > MAX_UNFOLDED))
    if settings := methods.settings(runs):
        rows = [{"setting": key, "values": text} for key, text in settings.items()]
        blocks.append(Table("settings", "The values that each setting takes.", rows, folded=True))
    findings = [] if measured else [f"The scores are {NotEstimable(explain_missing(runs, find_main_metric(runs)))}."]
    return Section(runs, "All cells", findings, blocks)


def _level(column: str, level: Any) -> Any:
    return level_text(column, level) if isinstance(level, str | bool) or 0 < level < 1 else level


def _baselines(runs: Runs) -> Iterator[str]:
    columns = ["dataset", "examples", "constant_em", "constant_ta"]
    found = runs.done.reindex(columns=[*columns, "cell"]).dropna().drop_duplicates(columns)
    for name, size, em, ta, cell in found.to_numpy():
        own = runs.only(runs.frame["cell"] == cell)
        yield (
            f"The main evaluation set of {name} has {counted(int(size), 'example')}. On it, the best constant output "
            f"scores {percent(em)} {own.metric('em').label} and {percent(ta)} {own.metric('ta').label}."
        )
