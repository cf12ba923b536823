"""`cganalysis.plot`: from results to one figure."""

import logging
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cganalysis.analyses.chart import tabulate
from cganalysis.analyses.plots import Seeds
from cganalysis.io.errors import InputError
from cganalysis.render.chart import Look, draw_chart, list_numbers
from cganalysis.render.tables import numbers_to_csv
from cganalysis.results import Results, load_results
from cganalysis.results.runs import Runs
from cganalysis.store.reader import Store

MIN_INCHES, MAX_INCHES = 1, 40
logger = logging.getLogger(__name__)


def plot(
    runs: Store | Results | pd.DataFrame | str | Path,
    x: str,
    y: str | None = None,
    hue: str | None = None,
    *,
    ax: Axes | None = None,
    col: str | None = None,
    where: Mapping[str, Any] | None = None,
    seeds: Seeds | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
    order: Sequence[Any] | None = None,
    hue_order: Sequence[Any] | None = None,
    col_order: Sequence[Any] | None = None,
    labels: Mapping[Any, str] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
    size: float | tuple[float, float] | None = None,
    save_numbers: str | Path | None = None,
    replicates: bool = False,
) -> Figure:
    """Draw a metric's seeds, and their mean with its 95% interval, in matplotlib's current style.

    Args:
        runs: A store, a file of results or a data frame.
        x: A setting or other column, a grouping of examples such as `category`, or `update` for learning curves.
        y: The metric. By default, the task's main one. Proportions are drawn in percent.
        hue: What makes the series. Each is labelled with its value.
        ax: The axes to draw on. By default, those of a new figure.
        col: What makes the panels.
        where: The values to keep of some columns, as in `{"pool": "easy"}`. Runs of different cells are never pooled.
        seeds: `dots`, `lines` or `none`. By default, lines for curves and dots for the rest.
        log_x: By default, x is logarithmic if that spaces its values more evenly.
        log_y: Whether y is logarithmic.
        order: The values of x to show, in order. `hue_order` and `col_order` do the same.
        labels: What to call some values and columns, as in `{"rotary": "RoPE", "positions": "Positions"}`.
        xlabel: The label of x. `ylabel` and `title` are alike.
        size: The width and height in inches, or the width alone for a height that fits. By default, the style's.
        save_numbers: A CSV file to write the plotted numbers to.
        replicates: Whether rows without seeds are separate runs.

    Returns:
        The figure.
    """
    if ax is not None and (col or size):
        raise InputError("col and size make a new figure, so they cannot go with ax. Remove one or the other.")
    if seeds not in (None, *get_args(Seeds)):
        raise InputError(f"seeds cannot be '{seeds}'. Choose from: {', '.join(get_args(Seeds))}.")
    width, height = _read_size(size)
    chosen: Runs = runs if isinstance(runs, Runs) else load_results(runs, replicates=replicates)
    for name, values in (where or {}).items():
        chosen = chosen.where(name, list(values) if pd.api.types.is_list_like(values) else [values])
    names = {role: name for role, name in {"x": x, "hue": hue, "col": col}.items() if name}
    chart = tabulate(chosen, y, names)
    # A label may name a column as the user did, by less than its whole name.
    labels = dict(labels or {})
    labels |= {chart.columns[role]: labels[name] for role, name in names.items() if name in labels}
    orders = {"x": order, "hue": hue_order, "col": col_order}
    look = Look(orders, labels, xlabel, ylabel, title, seeds, log_x, log_y, width, height)
    figure = draw_chart(chart, look, ax)
    if save_numbers:
        _save(Path(save_numbers), numbers_to_csv(list_numbers(chart, look)))
    for note in dict.fromkeys(chart.notes):
        logger.warning(note)
    return figure


def _read_size(size: float | Sequence[float] | None) -> tuple[float | None, float | None]:
    if size is None:
        return None, None
    inches: list[Any] = list(size) if pd.api.types.is_list_like(size) else [size]  # type: ignore[arg-type]
    are_inches = all(isinstance(x, Real) and MIN_INCHES <= float(x) <= MAX_INCHES for x in inches)
    if len(inches) not in (1, 2) or not are_inches:
        raise InputError(
            f"size is a width, or a width and a height, of {MIN_INCHES} to {MAX_INCHES} inches: not {size}."
        )
    return inches[0], inches[1] if len(inches) == 2 else None


def _save(path: Path, text: str) -> None:
    try:
        if path.exists() and not _has_plotted_numbers(path):
            raise InputError(f"{path} exists, and holds no plotted numbers. Name another file, or delete it.")
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a file in a folder that exists.") from None


def _has_plotted_numbers(path: Path) -> bool:
    """Only such a file is written over, so that a slip of the hand cannot cost the results."""
    header = path.read_bytes().partition(b"\n")[0].replace(b" (%)", b"").strip()
    return not header or header.endswith(b",mean,low,high")
