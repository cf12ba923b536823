"""Some runs of a study, and the ways to divide them so that only like is compared with like."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cganalysis.analyses.base import selection
from cganalysis.io.errors import suggest
from cganalysis.report.content import Value, mean, number
from cganalysis.results.columns import LENGTHS
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.store import metrics

if TYPE_CHECKING:
    from cganalysis.report.study import Study

FULL_SCALE = "full"
HELD = "fixed"
MOST_PANELS = 12
"""That a section takes from one chapter, when no analysis is declared."""
HEADINGS = {"cell_name": "cell", "dataset": "data set", "n_unique": "N_unique", "data.pool": "pool"}
HEADINGS |= {"data.split": "split", "model.name": "model", "train.exposure": "exposure", "train.updates": "updates"}
HEADINGS |= {"data.content": "data", "model.content": "weights"}
PHRASES = {"cell_name": "{}", "dataset": "{}", "model.name": "{}", "data.pool": "{} pool", "data.split": "{} split"}


@dataclass(frozen=True, eq=False)
class Chapter:
    """The runs of one grid file at one scale, or those that no file declares an analysis for."""

    grid: str
    scale: str = ""
    description: str = ""
    overrides: Sequence[str] = ()
    planned: frozenset[str] = frozenset()
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of its cells, by their identities."""

    @property
    def title(self) -> str:
        return f"{self.grid} ({self.scale} scale)" if self.scale else self.grid


@dataclass(frozen=True, eq=False)
class Scope:
    study: "Study"
    chapter: Chapter
    runs: pd.DataFrame
    """Rows of the results, failed runs included."""
    title: str = ""
    analysis: Any = None

    @cached_property
    def done(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "done"]

    @property
    def metric(self) -> str:
        """The analysis's main metric. With none declared, the first score that is there and not always zero."""
        if self.analysis:
            return self.analysis.resolve(None)
        # Where a benchmark has a semantic match, the plain one is not meant to be reached.
        names = ["sem", *self.study.scores] if HELD in self.runs else self.study.scores
        there = [name for name in names if self.values(name).notna().any()]
        nonzero = [name for name in there if self.values(name).any() and metrics.is_share(name)]
        return next((name for name in nonzero if name not in self.study.facts), (there or self.study.scores)[0])

    @property
    def seeds(self) -> str:
        """How many of a cell's runs count, and how many do not."""
        cells = tuple(set(self.runs["cell"]))
        missing = sum(run.startswith(cells) for run in self.chapter.planned & self.study.loaded.missing)
        others = {"failed": len(self.runs) - len(self.done), "missing": missing}
        absent = ", ".join(f"{count} {state}" for state, count in others.items() if count)
        return f"{len(self.done)} (+{absent})" if absent else str(len(self.done))

    @cached_property
    def length(self) -> str | None:
        """The column that was varied to change the length of training at the same N_unique."""
        for column in LENGTHS:
            usable = column in self.study.factors and "n_unique" in self.runs and self.runs[column].notna().all()
            if usable and self.runs.groupby("n_unique")[column].nunique().max() > 1:
                return column
        return None

    def levels(self, column: str | None) -> list[Any]:
        """A column's values in order: named cells as in their grid, and numbers from the least."""
        if column not in self.runs:
            return []
        found = self.runs[column].dropna().unique().tolist()
        if column == "cell_name" and self.chapter.names:
            order = [name for names in self.chapter.names.values() for name in names]
            return sorted(found, key=order.index) if set(found) <= set(order) else found
        return sorted(found, key=lambda level: (isinstance(level, str), level))

    def values(self, metric: str) -> pd.Series:
        """A metric of each finished run. It is NaN where the run does not have it."""
        if metric in self.done:
            values = np.asarray(pd.to_numeric(self.done[metric].to_numpy(), errors="coerce"), float)
        else:
            known = self.study.grouped(metric) if metrics.parse(metric).grouping else {}
            values = np.array([known.get(run, np.nan) for run in self.done["run"]], float)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), self.done.index)

    def sample(self, metric: str) -> pd.Series:
        """A cell's values of a metric by seed, for the statistics."""
        values = self.values(metric)
        return (values.set_axis(self.done["seed"]) if "seed" in self.done else values).dropna()

    def frame(self, metric: str) -> pd.DataFrame:
        """The finished runs, with the metric as a column."""
        return self.done.assign(**{metric: self.values(metric)})

    def lacks(self, metric: str, columns: Iterable[str] = ()) -> str:
        """Why no statistic of the metric by those columns can be had. It is empty if one can."""
        if self.done.empty:
            return "every run failed" if len(self.runs) else "the results have no such run"
        if absent := [column for column in columns if not self.levels(column)]:
            return f"these runs have no {absent[0]}"
        if self.values(metric).notna().any():
            return ""
        column, grouping, labels = metrics.parse(metric)
        groups = self.study.groups
        known = groups["label"][groups["grouping"] == grouping].unique().tolist()
        hint = ""
        if column not in self.done:
            hint = suggest(column, self.study.scores)
        elif known and (unknown := [label for label in labels if label not in known]):
            hint, metric = suggest(unknown[0], known), f"{grouping} '{unknown[0]}'"
        return f"these runs have no {metric}" + (f" ({hint})" if hint.startswith("Did") else "")

    def mean(self, metric: str) -> Maybe[Value]:
        values = self.values(metric)
        return mean(values, metric) if values.notna().any() else NotEstimable(self.lacks(metric))

    def where(self, selector: Any) -> "Scope":
        """The runs that a selector chooses. A name such as `e1/high` reaches into another grid."""
        allowed, runs = selection(selector), self.runs
        if names := allowed.pop("cell", None):
            found = [self.study.named(self, str(name)) for name in names]
            runs = pd.concat(found).drop_duplicates("run")
        for column, wanted in allowed.items():
            runs = runs[runs[column].isin(wanted)] if column in runs else runs[:0]
        return replace(self, runs=runs)

    def split(self, columns: Sequence[str]) -> list[tuple[tuple[Any, ...], "Scope"]]:
        """A scope for each combination of the columns' values that occurs, in order, and titled by them."""
        if not columns:
            return [((), self)]
        ranks = [{level: rank for rank, level in enumerate(self.levels(column))} for column in columns]
        groups = sorted(
            self.runs.groupby(list(columns), dropna=False, sort=False),
            key=lambda group: [rank.get(level, -1) for rank, level in zip(ranks, group[0], strict=True)],
        )
        return [(key, replace(self, runs=runs, title=describe(columns, key))) for key, runs in groups]

    def factors(self, given: Sequence[str] = (), ignored: Iterable[str] = ()) -> list[str]:
        """The given columns, and as few more as tell the cells apart in all but the ignored ones."""
        cells = self.runs.drop_duplicates("cell")
        candidates = [column for column in self.study.factors if column not in {*given, *ignored}]
        # By their text, since two files may have one name.
        codes = {column: [level_text(column, x) for x in cells[column].tolist()] for column in [*given, *candidates]}
        chosen, count = list(given), len({*zip(*(codes[column] for column in given), strict=True)}) or 1
        for column in candidates:
            if (more := len({*zip(*(codes[name] for name in [*chosen, column]), strict=True)})) > count:
                chosen, count = [*chosen, column], more
        return chosen

    def data_sets(self) -> list["Scope"]:
        return [scope for _, scope in self.split(["dataset"])] if len(self.levels("dataset")) > 1 else [self]

    def cells(self) -> list["Scope"]:
        """Each cell, titled by what sets it apart from the others."""
        named = ["cell_name"] if len(self.levels("cell_name")) == self.runs["cell"].nunique() > 1 else []
        return [cell for _, cell in self.split(self.factors(named))]

    def panels(self) -> list["Scope"]:
        """Sets of runs that differ in nothing but N_unique, the length of training and the seed."""
        return [panel for _, panel in self.split(self.factors(ignored=("n_unique", *LENGTHS)))]

    def heading(self, default: str) -> str:
        """A section's title: the declared one if there is one, and then what sets these runs apart."""
        return ": ".join(filter(None, [getattr(self.analysis, "title", "") or default, self.title]))


def column_of(name: str) -> str:
    """In a grid, `cell` means a cell's name, and not its identity."""
    return "cell_name" if name == "cell" else name


def heading(column: str) -> str:
    return HEADINGS.get(column, column.rpartition(".")[2])


def level_text(column: str, level: Any) -> str:
    if isinstance(level, str):
        return PurePath(level).name if "." in column and PurePath(level).is_absolute() else level
    return number(level).replace(",", "") if column == "seed" else number(level)


def describe(columns: Sequence[str], levels: Sequence[Any]) -> str:
    return ", ".join(
        PHRASES[column].format(text) if column in PHRASES else f"{heading(column)} {text}"
        for column, level in zip(columns, levels, strict=True)
        if not pd.isna(level) and (text := level_text(column, level))
    )
