"""The table of runs that every analysis reads, and how to choose rows and columns of it.

`grouping` divides a table into cells, and `measured` says which metrics it has.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from cganalysis.io import numerals
from cganalysis.io.errors import InputError, suggest
from cganalysis.results import columns
from cganalysis.results.sources import Sources
from cganalysis.results.wording import first_few, natural_order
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
    """The names of the runs that the grid's launches planned."""
    cell_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that the grid gives each cell, by the cell's id."""
    analyses: list[dict[str, Any]] = field(default_factory=list)
    """The grid's `[[analysis]]` tables."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.scale} scale)" if self.scale else self.name


@dataclass(frozen=True, eq=False)
class Runs:
    """A data frame with a row for each run, and what is known about where the rows came from."""

    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Failed runs are included. It always has the columns `dataset` and `status` (`done` or `failed`)."""
    sources: Sources = field(default=Sources(), repr=False)
    settings: tuple[str, ...] = ()
    """The columns that define a cell."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out on the way to these runs."""
    keeps_tuning_losers: bool = False
    """Whether the user selected by the column `chosen`, and so wants the runs that lost a hyperparameter search too."""
    outcome: str = ""
    """The column that a command was asked to analyse, which is therefore no setting."""
    title: str = ""
    """What sets these runs apart from those that they were split from."""
    grid: GridReport = field(default=GridReport(), repr=False)
    all_grids: Sequence["Runs"] = field(default=(), repr=False)
    """The runs of each grid in the report that declares analyses."""
    main_figures_only: bool = False
    """Set in a report with so many chapters that all their figures would be too many."""

    def with_notes(self, *notes: str) -> Self:
        """Return the same runs with further notes."""
        return replace(self, notes=(*self.notes, *notes))

    # Rows

    @cached_property
    def done(self) -> pd.DataFrame:
        """The rows of the runs that finished."""
        finished = self.frame["status"].to_numpy() == "done"
        return self.frame if finished.all() else self.frame[finished]

    def only(self, mask: pd.Series) -> Self:
        """Return the runs for which a Boolean series is true. It may cover more runs than these, or fewer."""
        return replace(self, frame=self.frame[mask.reindex(self.frame.index, fill_value=False)])

    def select(self, selector: Mapping[str, Sequence[Any]]) -> Self:
        """Return the runs, if any, that have one of the allowed values in each column.

        Within a grid, `cell` takes the names of cells, and a name such as `e1/high` reaches into another grid.
        """
        runs, allowed = self, dict(selector)
        if self.grid.name and "cell" in allowed:
            cells = [_find_named_cell(self, str(name)) for name in allowed.pop("cell")]
            runs = replace(self, frame=cells[0] if len(cells) == 1 else pd.concat(cells).drop_duplicates("run"))
        for column, values in allowed.items():
            runs = runs.only(_match(runs, column, values))
        return runs

    def where(self, name: str, values: Sequence[Any]) -> Self:
        """Return the runs that have any of the `values` in the column `name`. A value that none has is refused."""
        column = find_column(self, name)
        for value in values:
            if not _match(self, column, [value]).any():
                aliases = [alias for alias in self.sources.aliases.get(column, ()) if alias != label(value).casefold()]
                known = first_few([*list_choices(self, column), *aliases], 20) or "none"
                raise InputError(f"None of the chosen runs has {column} = {label(value)}. Choose from: {known}.")
        keeps_losers = self.keeps_tuning_losers or column == CHOSEN
        return replace(self.select({column: values}), keeps_tuning_losers=keeps_losers)

    # Columns

    def levels(self, column: str | None) -> list[Any]:
        """Return a column's distinct values in order: named cells as in their grid, and numbers from the least."""
        if column not in self.frame:
            return []
        found = [level for level in self.frame[column].unique().tolist() if not pd.isna(level)]
        if column == "cell_name" and self.grid.cell_names:
            order = [name for names in self.grid.cell_names.values() for name in names]
            return sorted(found, key=order.index) if set(found) <= set(order) else found
        return sorted(found, key=natural_order)

    @cached_property
    def tasks(self) -> list[tuple[Metric, ...]]:
        """The metrics that each task among these runs declares. They are empty for old stores and other trainers."""
        cells = self.frame["cell"].unique() if "cell" in self.frame else []
        return list(dict.fromkeys(self.sources.metrics.get(cell, ()) for cell in cells))

    def metric(self, name: str) -> Metric:
        """Return the metric of that name, with the label, unit and direction that it has in these runs."""
        metric = metrics.describe(name, self.tasks)
        return metric._replace(is_share=metric.is_share or name in self.sources.fractions)

    def values(self, metric: str) -> pd.Series:
        """Return a metric's value in each finished run. It is NaN where the run does not have it."""
        return pd.Series(self.array(metric), self.done.index)

    def array(self, metric: str) -> Float[np.ndarray, " run"]:
        """Return `values` as a read-only array, which is quicker."""
        if metric not in self._arrays:
            self._arrays[metric] = _read_metric(self, metric)
        return self._arrays[metric]

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {}

    def sample(self, metric: str) -> pd.Series:
        """Return one cell's values of a metric, indexed by seed, as `stats` takes them."""
        values = self.array(metric)
        seeds = pd.Index(self.done["seed"]) if "seed" in self.done else self.done.index
        present = ~np.isnan(values)
        return pd.Series(values[present], seeds[present])

    def table(self, metric: str) -> pd.DataFrame:
        """Return the frame with the metric as a column, as `stats` takes it. It is NaN in a run that failed."""
        return self.frame.assign(**{metric: self.values(metric)})


def find_column(runs: Runs, name: str) -> str:
    """Return the column that a user means, in any letter case. A setting's section may be left out, as in `pool`."""
    if name in runs.frame:
        return name
    wanted = columns.canonicalize(name)
    if wanted in runs.frame:
        return wanted
    matches = [column for column in runs.frame.columns if column.endswith((f".{wanted}", f"/{wanted}"))]
    if not matches:
        matches = [column for column in runs.frame.columns if columns.shorten_name(column) == wanted]
    if len(matches) == 1:
        return matches[0]
    short = columns.shorten_name(name)
    if not matches and short in columns.UNPREFIXED and short in runs.frame:
        return short
    raise InputError(f"The results have no column '{name}'. {suggest(wanted, matches or runs.frame.columns)}")


def list_choices(runs: Runs, column: str) -> list[str]:
    """Return a column's values as a user would type them."""
    choices = [label(level) for level in runs.levels(column)]
    if runs.frame[column].isna().any():
        choices.append(UNSET)
    return choices


def _read_metric(runs: Runs, metric: str) -> Float[np.ndarray, " run"]:
    if metric in runs.done:
        values = runs.done[metric].to_numpy()
        if values.dtype != float:
            values = np.asarray(pd.to_numeric(values, errors="coerce"), float)
    elif "[" in metric and "run" in runs.done:  # A score on some groups of examples, such as `em[category=a]`.
        by_run = runs.sources.group_scores(metric)
        values = np.array([by_run.get(run, np.nan) for run in runs.done["run"].tolist()], float)
    else:
        values = np.full(len(runs.done), np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    values.flags.writeable = False
    return values


def _match(runs: Runs, column: str, values: Sequence[Any]) -> pd.Series:
    """Return whether each run has one of the values. Text matches in any case, and `unset` matches an empty cell."""
    if column not in runs.frame:
        return pd.Series(False, runs.frame.index)
    texts = [label(value) for value in values]
    levels = [level for level in runs.levels(column) if any(_is_written_as(level, text) for text in texts)]
    matches = runs.frame[column].isin(levels)
    aliases = runs.sources.aliases.get(column, {})
    cells = [cell for text in texts for cell in aliases.get(text.casefold(), ())]
    if cells:
        matches |= runs.frame["cell"].isin(cells)
    if UNSET in texts:
        matches |= runs.frame[column].isna()
    return matches


def _find_named_cell(runs: Runs, name: str) -> pd.DataFrame:
    """Return the rows of this grid's cell `NAME`, or of another grid's cell `GRID/NAME` at the same scale."""
    grid, _, name = name.rpartition("/")
    if grid:
        others = [each for each in runs.all_grids if (each.grid.name, each.grid.scale) == (grid, runs.grid.scale)]
        if not others:
            return runs.frame[:0]
        same_overrides = [each for each in others if each.grid.overrides == runs.grid.overrides]
        runs = (same_overrides or others)[0]
    cells = [cell for cell, names in runs.grid.cell_names.items() if name in names]
    return runs.frame[runs.frame["cell"].isin(cells)].assign(cell_name=name)


def _is_written_as(level: Any, text: str) -> bool:
    if label(level).casefold() == text.casefold():
        return True
    number = numerals.parse(text, ".")
    if number is None or not isinstance(level, int | float):
        return False
    if float(level).is_integer() and float(number).is_integer():
        return level == number  # From a billion up, as seeds may be, `isclose` would match the next integers too.
    return math.isclose(level, number)
