"""The kinds of plot that a figure may be, as data. A curve is a Series of y, indexed by x, in the shown units."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from cganalysis.analyses.values import Value, summarize_cell
from cganalysis.results.runs import Runs
from cganalysis.stats import Maybe
from cganalysis.store.metrics import Metric

DOTS = "A dot is a seed, and each mean is drawn with its 95% interval."
NO_AXIS_TITLE, NO_LEGEND_TITLE = " ", "  "
"""Names for the columns `x` and `series` of a `DotPlot` whose levels speak for themselves."""

Scale = Literal["auto", "linear", "log", "category"]
Seeds = Literal["dots", "lines", "none"]


class DotPlot(NamedTuple):
    """A dot for each row of the frame, and the `mean` at each level of the columns `x` and `series`. See `dots`.

    Numbers are drawn in order, and texts as they come in the frame. The means are joined along a numeric axis.
    """

    frame: pd.DataFrame
    x: str
    y: Metric
    series: str = ""
    fit: pd.Series | None = None
    floor: float = 0
    """The score of the best constant output."""
    scale: Scale = "auto"
    """For numbers, `auto` is whichever of `linear` and `log` spaces the levels more evenly."""
    seeds: Seeds = "dots"
    """With `lines`, the rows of each `seed` are joined."""
    log_y: bool = False
    levels: Sequence[Any] = ()
    """The levels of x in order, for a panel that must keep a place for those that only other panels have."""
    colours: Mapping[Any, Any] | None = None
    """The colour of each series, in order, for the same reason."""


def dots(cell: Runs, metric: Metric, y: str = "", mean: Maybe[Value] | None = None) -> pd.DataFrame:
    """A cell's rows of a `DotPlot`: its runs with their scores in the column `y`, and on each row the cell's `mean`."""
    rows = cell.done.reindex(columns=["run", "seed"]).assign(**{y or metric.name: cell.values(metric.name)})
    return rows.assign(mean=np.full(len(rows), summarize_cell(cell, metric) if mean is None else mean))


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
    key: str = ""
    log_x: bool = False
    threshold: float | None = None
    """Where to draw a horizontal line."""
    dashed: Mapping[str, Sequence[pd.Series]] | None = None
    """For the same names, the curves of a second metric, such as the training score. They keep their name's colour."""
    line_names: tuple[str, str] = ("held-out", "training")
    """What the legend calls the solid curves and the dashed ones, if there are both."""
    steps: bool = False
    """Whether each value holds until the next point, as in a Kaplan-Meier curve."""


class AgreementPlot(NamedTuple):
    """A mark for each row's `x` and `y`, on equal axes with the line y = x.

    If the frame has them, `low` and `high` are the interval of y, and `series` gives the marks their colours.
    """

    frame: pd.DataFrame
    x_label: str
    y_label: str


class StripPlot(NamedTuple):
    """For each name, a strip of values and a diamond at its reference value."""

    strips: Mapping[str, tuple[Sequence[float], Maybe[Value]]]
    y_label: str


class HeatMap(NamedTuple):
    """A shaded grid, with a text in each square if they fit. The names of the index and the columns label the axes."""

    values: pd.DataFrame
    """The first row is drawn at the bottom."""
    texts: pd.DataFrame | None
    shade: Metric
    top: float | None = None
    signed: bool = False
    """Whether the values are effects, which are shaded from blue through white at zero to red."""


class Waterfall(NamedTuple):
    """Bars that each start where the one before ended, and last their sum."""

    bars: Mapping[str, Value]
    y_label: str


class Episodes(NamedTuple):
    """The first frame and the gripper's path of each episode of `Store.rollouts`."""

    arrays: Mapping[str, np.ndarray]


Plot = DotPlot | ScatterPlot | MeanPlot | LinePlot | AgreementPlot | StripPlot | HeatMap | Waterfall | Episodes
