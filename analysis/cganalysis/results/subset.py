"""Selecting runs, dividing them and reading their metrics, for the commands and the report alike."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cganalysis.io import numerals
from cganalysis.io.errors import InputError, suggest
from cganalysis.results import columns
from cganalysis.results.columns import HELD, LENGTHS
from cganalysis.results.sources import Sources
from cganalysis.results.wording import describe, first_few, level_text, natural_order
from cganalysis.stats.estimates import label
from cganalysis.stats.samples import UNSET
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric
from cganalysis.store.tuning import CHOSEN

FULL_SCALE = "full"


@dataclass(frozen=True, eq=False)
class GridReport:
    """One chapter of a report: a grid file at one scale, or the runs that no file declares an analysis for."""

    name: str = ""
    scale: str = ""
    description: str = ""
    overrides: Sequence[str] = ()
    planned: frozenset[str] = frozenset()
    cell_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that the grid gives each cell, by the cell's id."""
    analyses: list[dict[str, Any]] = field(default_factory=list)
    """The grid's `[[analysis]]` tables."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.scale} scale)" if self.scale else self.name


@dataclass(frozen=True, eq=False)
class RunSubset:
    """Some of the loaded runs. `factors`, `cells` and `panels` need the `cell` column that a report's runs have."""

    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each run, failed ones included. It always has `dataset`, and `status`: `done` or `failed`."""
    sources: Sources = field(default=Sources(), repr=False)
    settings: tuple[str, ...] = ()
    """The columns that define a cell."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out on the way to these runs."""
    names_the_choice: bool = False
    """Whether the user selected by the column `chosen`, and so wants the runs that lost a search too."""
    outcome: str = ""
    """The column that a command was asked to analyse, which is therefore no setting."""
    title: str = ""
    """What sets these runs apart from those that they were split from."""
    grid: GridReport = field(default=GridReport(), repr=False)
    all_grids: Sequence["RunSubset"] = field(default=(), repr=False)
    """The runs of each grid in the report that declares analyses."""
    crowded: bool = False
    """Whether the report has so many chapters that each should draw only its main figures."""

    @cached_property
    def done(self) -> pd.DataFrame:
        return self.frame[self.frame["status"] == "done"]

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def column(self, name: str) -> str:
        """The column that a user means, in any letter case. A setting's section may be left out, as in `pool`."""
        wanted = columns.canonical(name)
        if found := [own for own in (name, wanted) if own in self.frame]:
            return found[0]
        ending = [own for own in self.frame.columns if own.endswith((f".{wanted}", f"/{wanted}"))]
        if len(found := ending or [own for own in self.frame.columns if columns.short_name(own) == wanted]) == 1:
            return found[0]
        if not found and (short := columns.short_name(name)) in columns.UNPREFIXED and short in self.frame:
            return short
        raise InputError(f"The results have no column '{name}'. {suggest(wanted, found or self.frame.columns)}")

    def levels(self, column: str | None) -> list[Any]:
        """A column's values in order: named cells as in their grid, and numbers from the least."""
        found = self.frame[column].dropna().unique().tolist() if column in self.frame else []
        if column == "cell_name" and self.grid.cell_names:
            order = [name for names in self.grid.cell_names.values() for name in names]
            return sorted(found, key=order.index) if set(found) <= set(order) else found
        return sorted(found, key=natural_order)

    def choices(self, column: str) -> list[str]:
        """A column's values as a user would type them."""
        return [*map(label, self.levels(column)), *[UNSET] * bool(self.frame[column].isna().any())]

    def only(self, chosen: pd.Series) -> Self:
        """The runs for which a Boolean series is true. It may cover more runs than these, or fewer."""
        return replace(self, frame=self.frame[chosen.reindex(self.frame.index, fill_value=False)])

    def select(self, selector: Mapping[str, Sequence[Any]]) -> Self:
        """The runs, if any, that have one of the allowed values in each column.

        Within a grid, `cell` takes the names of cells, and a name such as `e1/high` reaches into another grid.
        """
        runs = self
        for column, values in sorted(selector.items(), key=lambda item: item[0] != "cell"):
            if column == "cell" and self.grid.name:
                runs = replace(self, frame=pd.concat(self._named(str(name)) for name in values).drop_duplicates("run"))
            else:
                runs = runs.only(runs._matching(column, values))
        return runs

    def where(self, name: str, values: Sequence[Any]) -> Self:
        """Return the runs that have any of the `values` in the column `name`. A value that none has is refused."""
        column = self.column(name)
        for value in values:
            if not self._matching(column, [value]).any():
                aliases = [alias for alias in self.sources.aliases.get(column, ()) if alias != label(value).casefold()]
                known = first_few([*self.choices(column), *aliases], 20) or "none"
                raise InputError(f"None of the chosen runs has {column} = {label(value)}. Choose from: {known}.")
        return replace(self.select({column: values}), names_the_choice=self.names_the_choice or column == CHOSEN)

    def split(self, by: Sequence[str], unset_rank: float = -1) -> list[tuple[tuple[Any, ...], Self]]:
        """Each combination of the columns' values that occurs, in order, with its runs, which are titled by it."""
        if not by:
            return [((), self)]
        ranks = [{level: rank for rank, level in enumerate(self.levels(column))} for column in by]
        groups = sorted(
            self.frame.groupby(list(by), dropna=False, sort=False),
            key=lambda group: [rank.get(level, unset_rank) for rank, level in zip(ranks, group[0], strict=True)],
        )
        return [(key, replace(self, frame=rows, title=describe(by, key))) for key, rows in groups]

    def parts(self, by: Sequence[str]) -> list[Self]:
        """The runs of `split`, without their keys."""
        return [part for _, part in self.split(by)]

    def factors(self, given: Sequence[str] = (), ignored: Iterable[str] = ()) -> list[str]:
        """The given columns, and as few more settings as tell the cells apart in all but the ignored ones."""
        cells = self.frame.drop_duplicates("cell")
        candidates = [column for column in self.settings if column not in {*given, *ignored}]
        # By their text, since two files may have one name.
        codes = {column: [level_text(column, x) for x in cells[column].tolist()] for column in [*given, *candidates]}
        chosen, count = list(given), len({*zip(*(codes[column] for column in given), strict=True)}) or 1
        for column in candidates:
            if (more := len({*zip(*(codes[name] for name in [*chosen, column]), strict=True)})) > count:
                chosen, count = [*chosen, column], more
        return chosen

    @property
    def cell_count(self) -> int:
        return self.frame["cell"].nunique()

    def data_sets(self) -> list[Self]:
        return self.parts(["dataset"] if len(self.levels("dataset")) > 1 else [])

    def cells(self) -> list[Self]:
        """Each cell, titled by what sets it apart from the others."""
        return self.parts(self.factors(["cell_name"] if len(self.levels("cell_name")) == self.cell_count > 1 else []))

    def panels(self) -> list[Self]:
        """The sets of runs that differ in nothing but N_unique, the length of training and the seed."""
        return self.parts(self.factors(ignored=("n_unique", *LENGTHS)))

    @cached_property
    def length(self) -> str:
        """The column, if any, that was varied to change the length of training at the same N_unique."""
        for column in LENGTHS:
            usable = column in self.settings and "n_unique" in self.frame and self.frame[column].notna().all()
            if usable and self.frame.groupby("n_unique")[column].nunique().max() > 1:
                return column
        return ""

    def seeds(self, used: int | None = None) -> str:
        """How many of a cell's runs count (by default, all that finished), and how many failed or are missing."""
        missing = sum(run.startswith(tuple(self.levels("cell"))) for run in self.grid.planned & self.sources.missing)
        others = {"failed": len(self.frame) - len(self.done), "missing": missing}
        absent = ", ".join(f"{count} {state}" for state, count in others.items() if count)
        return f"{len(self.done) if used is None else used}" + f" (+{absent})" * bool(absent)

    @cached_property
    def tasks(self) -> list[tuple[Metric, ...]]:
        """The metrics that each task among these runs declares. They are empty for old stores and other trainers."""
        return list(dict.fromkeys(self.sources.metrics.get(cell, ()) for cell in self.frame.get("cell", [])))

    def metric(self, name: str) -> Metric:
        """The metric of that name, with the label, unit and direction that it has in these runs."""
        found = metrics.describe(name, self.tasks)
        return found._replace(is_share=found.is_share or name in self.sources.fractions)

    def default_metric(self, usual: str = "em") -> str:
        """The task's main metric. Another `usual` than `em` is preferred to it, if the task has that too."""
        if not columns.is_ours(self.sources.frame):
            return columns.find_main_score(self.sources.frame, usual)
        mains = [task[0].name if task else usual for task in self.tasks]
        others = [metric.name for task in self.tasks for metric in task if metric.name != "em"]
        return usual if not mains or usual in (*mains, *others) else mains[0]

    @cached_property
    def measured(self) -> list[str]:
        """The columns that were measured, not set: the main metric, then the other shares, then the rest."""
        main, skipped = self.default_metric(), (*self.settings, *columns.BOOKKEEPING)
        found = [name for name in self.frame.select_dtypes("number").columns if name not in skipped]
        found = [name for name in found if not (name.startswith(columns.SECTIONS) and columns.is_ours(self.frame))]
        found.sort(key=lambda name: (name != main, not self.metric(name).is_share or "coverage" in name))
        return found or [main]

    @cached_property
    def facts(self) -> set[str]:
        """The columns that describe a run's manifest, and not what it learned."""
        named = filter(columns.FACT.fullmatch, self.frame.columns) if HELD in self.frame else ()
        records = (self.sources.records.get(run, {}) for run in self.frame["run"])
        return {name for record in records for name in record.get("manifest", ())}.union(named)

    @cached_property
    def leading_metric(self) -> Metric:
        """What to show when no analysis names a metric: the first score that is there and is not always zero."""
        # Where a benchmark has a semantic match, the plain one is not meant to be reached.
        names = ["sem", *self.measured] if HELD in self.frame else self.measured
        there = [name for name in names if self.values(name).notna().any()]
        scores = [n for n in there if n == self.default_metric() or (self.metric(n).is_share and n not in self.facts)]
        return self.metric(next((name for name in scores if self.values(name).any()), (there or self.measured)[0]))

    def values(self, metric: str) -> pd.Series:
        """A metric's value in each finished run. It is NaN where the run does not have it."""
        if metric in self.done:
            values = np.asarray(pd.to_numeric(self.done[metric].to_numpy(), errors="coerce"), float)
        else:
            known = self.sources.group_scores(metric) if "[" in metric else {}
            values = np.array([known.get(run, np.nan) for run in self.done.get("run", self.done.index)], float)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), self.done.index)

    def sample(self, metric: str) -> pd.Series:
        """One cell's values of a metric, indexed by seed, as `stats` takes them."""
        values = self.values(metric)
        return (values.set_axis(self.done["seed"]) if "seed" in self.done else values).dropna()

    def table(self, metric: str) -> pd.DataFrame:
        """The runs with the metric as a column, as `stats` takes them. It is NaN wherever it does not count."""
        return self.frame.assign(**{metric: self.values(metric)})

    def lacks(self, metric: str, by: Iterable[str] = ()) -> str:
        """Why these runs give no statistic of the metric by those columns. It is empty if they do."""
        if self.done.empty:
            return "every run failed" if len(self.frame) else "the results have no such run"
        if absent := [column for column in by if not self.levels(column)]:
            return f"these runs have no {absent[0]}"
        if self.values(metric).notna().any():
            return ""
        column, grouping, labels = metrics.parse(metric)
        hint = "" if column in self.done else suggest(column, self.measured)
        if grouping and not hint:
            known = self.sources.groups["label"][self.sources.groups["grouping"] == grouping].unique().tolist()
            if known and (unknown := [name for name in labels if name not in known]):
                hint, metric = suggest(unknown[0], known), f"{grouping} '{unknown[0]}'"
        return f"these runs have no {metric}" + (f" ({hint})" if hint.startswith("Did") else "")

    def _matching(self, column: str, values: Sequence[Any]) -> pd.Series:
        """Whether each run has one of the values. Text matches in any case, and `unset` matches an empty cell."""
        if column not in self.frame:
            return pd.Series(False, self.frame.index)
        texts, own = [label(value) for value in values], self.frame[column]
        found = own.isin([level for level in self.levels(column) if any(_matches(level, text) for text in texts)])
        if cells := [cell for text in texts for cell in self.sources.aliases.get(column, {}).get(text.casefold(), ())]:
            found |= self.frame["cell"].isin(cells)
        return found | (own.isna() & (UNSET in texts))

    def _named(self, name: str) -> pd.DataFrame:
        """The rows of this grid's cell `NAME`, or of another grid's cell `GRID/NAME` at the same scale."""
        grid, _, name = name.rpartition("/")
        runs: RunSubset = self
        if grid:
            others = [each for each in self.all_grids if (each.grid.name, each.grid.scale) == (grid, self.grid.scale)]
            if not others:
                return self.frame[:0]
            runs = max(others, key=lambda other: other.grid.overrides == self.grid.overrides)
        cells = [cell for cell, names in runs.grid.cell_names.items() if name in names]
        return runs.frame[runs.frame["cell"].isin(cells)].assign(cell_name=name)


def _matches(level: Any, text: str) -> bool:
    if label(level).casefold() == text.casefold():
        return True
    number = numerals.parse(text, ".")
    return isinstance(level, int | float) and number is not None and math.isclose(level, number)
