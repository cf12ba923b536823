"""Scores by the fairness check's verdict."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.report import plots
from cganalysis.report.content import Figure, Section, Table, Value, capital, listed, value
from cganalysis.report.scope import Scope
from cganalysis.report.study import Study
from cganalysis.store import metrics

ORDER = 50
VERDICTS = {"supported": "supported", "missing_cue": "no lexical cue", "missing_environment": "no environment"}
MOST_UNFOLDED = 14
EXPLANATION = (
    "An item is supported if the run's manifest has each of its words, links each to its category, and shows that "
    "category in the position that the item needs. The check reads no model. The verdicts hold different items in "
    "different runs, so a gap between them is a description, not an experiment."
)


def sections(study: Study) -> Iterator[Section]:
    groups = study.groups
    counts = groups[(groups["set"] == "gen") & (groups["grouping"] == "fairness")]
    if counts.empty:
        return
    counts = counts.pivot(index="run", columns="label", values="examples").reindex(columns=list(VERDICTS)).fillna(0)
    shares = counts.div(counts.sum(axis=1), axis=0)
    for chapter in study.chapters:
        # A masked language model's scores are of one hidden word, about which the check says nothing.
        parsers = chapter.done[chapter.values("surprisal_subject").isna()]
        checked = chapter.runs[chapter.runs["cell"].isin(parsers["cell"][parsers["run"].isin(shares.index)])]
        scopes = replace(chapter, runs=checked).split(["dataset"])
        for _, scope in scopes:
            yield _verdicts(scope if len(scopes) > 1 else replace(scope, title=""), shares)


def _verdicts(scope: Scope, shares: pd.DataFrame) -> Section:
    metric = "em" if scope.lacks("sem") else "sem"
    rows: list[dict[str, Any]] = []
    for cell in scope.cells():
        row: dict[str, Any] = {"cell": cell.title or "the only cell", "seeds": cell.seeds}
        for verdict, name in VERDICTS.items():
            own = shares[verdict].reindex(cell.done["run"])
            score = f"{metric}[fairness={verdict}]"
            row[f"items: {name}"] = value(stats.mean(own.to_numpy(float)), percent=True)
            row[f"score: {name}"] = None if cell.lacks(score) else cell.mean(score)
        rows.append(row)
    best = rows[pd.Series([cell.values(metric).mean() for cell in scope.cells()]).argmax()]
    parts = [
        f"{best[f'score: {name}']} on the {best[f'items: {name}'].bare} of items "
        + ("that the manifest supports" if verdict == "supported" else f"for which it has {name}")
        for verdict, name in VERDICTS.items()
        if isinstance(best[f"score: {name}"], Value)
    ]
    where = f"In the best cell ({best['cell']}), " if len(rows) > 1 else ""
    caption = (
        f"Each verdict's share of the items, and {metrics.label(metric)} on them. Means over seeds, with 95% t "
        "intervals. A score leaves out any seed that has no such item."
    )
    blocks: list[Any] = [EXPLANATION]
    for index, panel in enumerate(scope.panels()):
        if len(panel.levels("n_unique")) > 2 and not panel.length:
            about = f" ({panel.title})" if panel.title else ""
            score = f"{capital(metrics.label(metric))} by verdict{about}. A dot is a seed."
            blocks += [
                Figure(f"items-{index}", f"The items with each verdict{about}.", partial(_draw, panel, shares, None)),
                Figure(f"scores-{index}", score, partial(_draw, panel, shares, metric)),
            ]
    blocks.append(Table("verdicts", caption, pd.DataFrame(rows), folded=len(rows) > MOST_UNFOLDED))
    finding = capital(f"{where}{metrics.label(metric)} is {listed(parts)}.")
    return Section(scope, scope.heading("Fair and unfair items"), [finding], blocks)


def _draw(panel: Scope, shares: pd.DataFrame, metric: str | None, axes: Axes) -> None:
    """Against N_unique, each verdict's score, or with no metric its share of the items."""
    frames = []
    for verdict, name in VERDICTS.items():
        y = panel.values(f"{metric}[fairness={verdict}]") if metric else panel.done["run"].map(shares[verdict])
        frames.append(pd.DataFrame({"n_unique": panel.done["n_unique"], "verdict": name, metric or "em": y}))
    plots.dots(axes, pd.concat(frames), "n_unique", metric or "em", "verdict")
    if not metric:
        axes.set_ylabel("Share of the items (%)")
