"""The kinds of plot that a figure may be, as data. A curve is a Series of y, indexed by x, in the shown units."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cganalysis.analyses.values import Value, cell_mean
from cganalysis.results.runs import Runs
from cganalysis.stats import Maybe
from cganalysis.store.metrics import Metric

DOTS = "A dot is a seed; an open mark is the mean, with its 95% interval."


class DotPlot(NamedTuple):
    """A dot for each row of the frame, and the `mean` at each level of the columns `x` and `series`. See `dots`."""

    frame: pd.DataFrame
    x: str
    y: Metric
    series: str = ""
    fit: pd.Series | None = None
    floor: float = 0
    """The score of the best constant output."""


def dots(cell: Runs, metric: Metric, y: str = "", mean: Maybe[Value] | None = None) -> pd.DataFrame:
    """A cell's rows of a `DotPlot`: its runs with their scores in the column `y`, and on each row the cell's `mean`."""
    rows = cell.done.reindex(columns=["run", "seed"]).assign(**{y or metric.name: cell.values(metric.name)})
    return rows.assign(mean=np.full(len(rows), cell_mean(cell, metric) if mean is None else mean))


class ScatterPlot(NamedTuple):
    """A mark for each row (`curve`, `cell`, `x` and `y`), and a line through the means of each curve's cells."""

    frame: pd.DataFrame
    x: Metric
    y: Metric
    fit: pd.Series | None = None
    from_zero: bool = False


class MeanPlot(NamedTuple):
    """For each name, means with their intervals at some x."""

    curves: Mapping[str, Sequence[tuple[float, Maybe[Value]]]]
    x_label: str
    y: Metric


class LinePlot(NamedTuple):
    """For each name, thin curves against the update. A `key` titles the legend, and says that the names are ordered."""

    curves: Mapping[str, Sequence[pd.Series]]
    y: Metric
    key: str


class StripPlot(NamedTuple):
    """For each name, a strip of values and a diamond at its reference value."""

    strips: Mapping[str, tuple[Sequence[float], Maybe[Value]]]
    y_label: str


class HeatMap(NamedTuple):
    """A shaded grid with a text in each square. The frames' index and columns name the axes."""

    values: pd.DataFrame
    texts: pd.DataFrame
    shade: Metric
    top: float | None = None


class Waterfall(NamedTuple):
    """Bars that each start where the one before ended, and last their sum."""

    bars: Mapping[str, Value]
    y_label: str


class Episodes(NamedTuple):
    """The first frame and the gripper's path of each episode of `Store.rollouts`."""

    arrays: Mapping[str, np.ndarray]


Plot = DotPlot | ScatterPlot | MeanPlot | LinePlot | StripPlot | HeatMap | Waterfall | Episodes
