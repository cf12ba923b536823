"""Every cell's scores and settings, and the runs that failed."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cganalysis.report import methods
from cganalysis.report.content import Section, Table, Value, counted
from cganalysis.report.scope import Scope, heading, level_text
from cganalysis.report.study import Study
from cganalysis.stats import NotEstimable
from cganalysis.store import metrics

ORDER = 80
MOST_UNFOLDED = 12


def sections(study: Study) -> Iterator[Section]:
    return (_section(scope) for scope in study.chapters if len(scope.runs))


def _section(scope: Scope) -> Section:
    by = scope.factors(["cell_name"] if len(scope.levels("cell_name")) > 1 else [])
    cells = scope.split(by)
    measured = [name for name in scope.study.scores if scope.values(name).notna().any()]
    facts = scope.study.facts
    about = {
        "scores": ("Every cell's scores", [name for name in measured if name not in facts]),
        "manifests": ("What every cell's manifests hold", [name for name in measured if name in facts]),
    }
    blocks: list[Any] = list(_baselines(scope))
    for name, (what, shown) in about.items():
        rows = [
            {heading(column): _level(column, level) for column, level in zip(by, key, strict=True)}
            | {"seeds": cell.seeds}
            | {metrics.label(metric): cell.mean(metric) for metric in shown}
            for key, cell in cells
        ]
        folded = name != "scores" or len(rows) > MOST_UNFOLDED
        if shown or name == "scores":
            blocks.append(Table(name, f"{what}: means over seeds, with 95% t intervals.", pd.DataFrame(rows), folded))
    failed = [
        {"cell": cell.title or "all", "seed": str(run.get("seed", "")), "run": run["run"], "reason": run["failure"]}
        for _, cell in cells
        for run in cell.runs[cell.runs["status"] != "done"].to_dict("records")
    ]
    if failed:
        blocks.append(Table("failed", "The runs that failed.", pd.DataFrame(failed), len(failed) > MOST_UNFOLDED))
    if settings := methods.settings(scope):
        frame = pd.DataFrame(list(settings.items()), columns=["setting", "values"])
        blocks.append(Table("settings", "The values that each setting takes.", frame, folded=True))
    findings = [] if measured else [f"The scores are {NotEstimable(scope.lacks(scope.metric))}."]
    return Section(scope, "All cells", findings, blocks)


def _level(column: str, level: Any) -> Any:
    return level_text(column, level) if isinstance(level, str | bool) or 0 < level < 1 else level


def _baselines(scope: Scope) -> Iterator[str]:
    columns = ["dataset", "examples", "constant_em", "constant_ta"]
    for name, size, em, ta in scope.done.reindex(columns=columns).dropna().drop_duplicates().to_numpy():
        yield (
            f"The main evaluation set of {name} has {counted(int(size), 'example')}. On it, the best constant output "
            f"scores {Value(em, percent=True)} exact match and {Value(ta, percent=True)} token accuracy."
        )
