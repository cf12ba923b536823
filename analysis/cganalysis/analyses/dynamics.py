"""When each seed memorizes its training examples and when it generalizes, from the learning curves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cganalysis.analyses.blocks import Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import word_p
from cganalysis.analyses.plots import LinePlot
from cganalysis.analyses.selectors import Sides, explain_unless_two_cells, find_sides
from cganalysis.analyses.specs import Dynamics
from cganalysis.analyses.values import Value, get_field, make_p_columns, quote_published
from cganalysis.results.curves import DIGITS, load_curves
from cganalysis.results.grouping import describe_seeds, split_cells, split_data_sets
from cganalysis.results.measured import find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_level, format_number, join_words, pluralize
from cganalysis.stats import Maybe, NotEstimable, Permutation
from cganalysis.stats.estimates import ALPHA, CannotEstimate, estimator, require
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.survival import Survival, Times, find_first_stay, kaplan_meier, log_rank
from cganalysis.store.metrics import Metric

TITLE = "When the seeds generalize"
DEFAULT_THRESHOLD = 0.9
DENSE_CURVE_POINTS = 20
"""A grid that asks for this many curve points is taken to be about its curves."""
MAX_DRAWN_CELLS = 8
MAX_UNFOLDED_SEEDS = 40
MAX_SENTENCES = 4
MIN_COMPARED_SEEDS = 4
SUBJECTS = {"memorized": "training {}", "generalized": "held-out {}", "reached": "{}"}
"""What is timed for each event, given the metric's label."""

Curves = Mapping[str, pd.DataFrame]
"""Each run's curve points, indexed by update, by the run's name."""


class Threshold(NamedTuple):
    """What a curve must do to count as there."""

    metric: Metric
    level: float
    hold: int | None = None
    """The points in a row at which it must be at or past the level. By default, all up to the last."""

    def passes(self, values: np.ndarray) -> np.ndarray:
        """Return whether each value is at or past the level, allowing for the rounding of a stored curve."""
        excess = values - self.level if self.metric.higher_is_better else self.level - values
        return excess >= -abs(self.level) * 10**-DIGITS

    def __str__(self) -> str:
        side = "above" if self.metric.higher_is_better else "below"
        duration = f" for {pluralize(self.hold, 'curve point')}" if self.hold else ""
        return f"at or {side} {quote_published(self.level, percent=self.metric.is_share)}{duration}"


@dataclass(frozen=True)
class TimeComparison:
    """Two cells' times, read at the curve points that they share."""

    of: Survival
    against: Survival
    log_rank: Permutation
    last_update: float
    all_points_shared: bool


def sections(spec: Dynamics, runs: Runs) -> Iterator[Section | Draft]:
    pairs = [sides for contrast in spec.contrasts for sides in find_sides(runs, contrast, spec.within)]
    if not spec.contrasts:
        pairs = pair_if_two_cells(runs)
    yield analyse(runs, runs.metric(spec.metric), spec.threshold, spec.hold, pairs)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    asks_for_curves = "log" in runs.levels("train.curve_spacing") or any(
        points >= DENSE_CURVE_POINTS for points in runs.levels("train.curve_points")
    )
    if asks_for_curves:
        for data_set in split_data_sets(runs):
            found = analyse(data_set, data_set.metric(find_main_metric(data_set)))
            if isinstance(found, Draft):
                yield found


def pair_if_two_cells(runs: Runs) -> list[Sides]:
    """Return the one comparison that needs no declaring."""
    cells = split_cells(runs)
    return [Sides(cells[0], cells[1])] if len(cells) == 2 else []


def analyse(
    runs: Runs, metric: Metric, level: float | None = None, hold: int | None = None, pairs: Sequence[Sides] = ()
) -> Section | Draft:
    """Find when each seed's curve of the metric first stays at `level`, and compare the `pairs` of cells on that."""
    points = load_curves(runs)
    columns = _choose_columns(points, metric)
    if isinstance(columns, NotEstimable):
        return Section(runs, TITLE, [f"The time to generalize is {columns}."], data=columns)
    curves = {str(run): rows.set_index("update") for run, rows in points.groupby("run")}
    cells = {cell.title: cell for cell in split_cells(runs)}
    if level is None and not metric.is_share:
        why = NotEstimable(f"{metric.label} is no proportion, and so has no default threshold. Set one")
        figures = list(_draw_curves(runs, cells, curves, columns, metric, None))
        return Section(runs, TITLE, [f"The time to generalize is {why}."], figures, data=why)
    threshold = Threshold(metric, DEFAULT_THRESHOLD if level is None else level, hold)
    return _draft(runs, cells, curves, columns, threshold, pairs)


@estimator
def _choose_columns(points: pd.DataFrame, metric: Metric) -> dict[str, str]:
    """Return the curves to time, each under the word for its event. The last is the one that cells are compared on."""
    names = [name for name in points.columns.drop(["run", "update"]) if points[name].notna().any()]
    if not names:
        raise CannotEstimate("these runs have no curves. They are in a store, or in a curves.csv beside its results")
    if f"gen_{metric.name}" in names:
        events = {"memorized": f"train_{metric.name}", "generalized": f"gen_{metric.name}"}
        return {event: column for event, column in events.items() if column in names}
    if metric.name in names:
        return {"reached": metric.name}
    choices = join_words([name.removeprefix("gen_") for name in names], "or")
    raise CannotEstimate(f"these runs have no curve of {metric.name}. Choose {choices}")


# Times


def read_times(
    cell: Runs, curves: Curves, column: str, threshold: Threshold, points: pd.Index | None = None
) -> pd.DataFrame:
    """Return the `update` and `reached` of each run, by its name. With `points`, curves are read at those alone.

    A run that diverged will never get there, so it is censored at the cell's last update, and not at its own. A
    finished run without the curve has no row.
    """
    by_run = {run: _get_curve(curves, run, column, points) for run in cell.frame["run"]}
    finished = set(cell.done["run"])
    ends = [curve.index[-1] for run, curve in by_run.items() if len(curve) and run in finished]
    planned_end = np.nanmax(cell.frame[["updates", "train.updates"]].astype(float)) if points is None else points.max()
    cell_end = max(ends, default=planned_end)
    rows = {}
    for run, curve in by_run.items():
        updates, passes = curve.index.to_numpy(), threshold.passes(curve.to_numpy())
        if run not in finished:
            updates, passes = np.append(updates, cell_end), np.append(passes, False)
        if len(updates):
            first = find_first_stay(passes, threshold.hold)
            rows[run] = (updates[-1], False) if first is None else (updates[first], True)
    return pd.DataFrame(list(rows.values()), list(rows), ["update", "reached"])


def _get_curve(curves: Curves, run: str, column: str, points: pd.Index | None = None) -> pd.Series:
    if run not in curves:
        return pd.Series([], dtype=float)
    curve = curves[run][column].dropna()
    return curve if points is None else curve[curve.index.isin(points)]


def _to_times(table: pd.DataFrame) -> Times:
    return Times(table["update"].to_numpy(float), table["reached"].to_numpy(bool))


@estimator
def compare_times(sides: Sides, curves: Curves, column: str, threshold: Threshold) -> TimeComparison:
    """Compare two cells at the same updates. Finer points, or a longer run, would otherwise decide the test."""
    fault = explain_unless_two_cells(sides.of, sides.against)
    if fault:
        raise CannotEstimate(fault)
    cells = sides.of, sides.against
    by_cell = [[_get_curve(curves, run, column).index for run in cell.done["run"]] for cell in cells]
    shared, all_shared = _find_shared_points([[points for points in cell if len(points)] for cell in by_cell])
    of, against = (_to_times(read_times(cell, curves, column, threshold, shared)) for cell in cells)
    test = require(log_rank(of, against))
    return TimeComparison(require(kaplan_meier(of)), require(kaplan_meier(against)), test, shared.max(), all_shared)


def _find_shared_points(cells: Sequence[Sequence[pd.Index]]) -> tuple[pd.Index, bool]:
    """Return the updates, up to the shorter cell's end, that every run has until it stops, and whether that is all."""
    runs = [points for cell in cells for points in cell]
    if not runs:
        raise CannotEstimate("no finished run of either cell has a curve")
    end = min(max(points[-1] for points in cell) for cell in cells if cell)
    every = pd.Index(np.unique(np.concatenate(runs)))
    shared = every[every <= end]
    for points in runs:
        shared = shared[shared.isin(points) | (shared > points[-1])]
    coarser = min(max(np.sum(points <= end) for points in cell) for cell in cells if cell)
    if len(shared) < max(coarser / 2, 1):
        raise CannotEstimate(
            "the two cells' curve points are at different updates. Give them the same train.updates, "
            "train.curve_points and train.curve_spacing"
        )
    return shared, len(shared) == len(every)


# The section


def _draft(
    runs: Runs,
    cells: Mapping[str, Runs],
    curves: Curves,
    columns: Mapping[str, str],
    threshold: Threshold,
    pairs: Sequence[Sides],
) -> Draft:
    main_event = list(columns)[-1]
    times = {
        title: {event: read_times(cell, curves, column, threshold) for event, column in columns.items()}
        for title, cell in cells.items()
    }
    fits = {title: {event: kaplan_meier(_to_times(own[event])) for event in columns} for title, own in times.items()}
    comparisons = [(sides, compare_times(sides, curves, columns[main_event], threshold)) for sides in pairs]
    seeds = {title: _list_seeds(cell, times[title]) for title, cell in cells.items()}
    without_curve = len(runs.frame) - sum(len(own[main_event]) for own in times.values())
    if without_curve:
        runs = runs.with_notes(
            f"Finished runs left out because they have no curve of {threshold.metric.name}: {without_curve}."
        )
    data = {
        "metric": threshold.metric.name,
        "threshold": threshold.level,
        "cells": [{"cell": title, "seeds": seeds[title], **fits[title]} for title in cells],
        "contrasts": [
            {"of": sides.of.title, "against": sides.against.title, "at": sides.at, "comparison": comparison}
            for sides, comparison in comparisons
        ],
    }
    quantities = [
        Quantity(event, _get_median(fit), cells[title].frame) for title in cells for event, fit in fits[title].items()
    ]

    def write(family: Family) -> Iterator[Section]:
        findings = [
            _word_comparison(sides, found, main_event, threshold, family)
            for sides, found in comparisons[:MAX_SENTENCES]
        ]
        if len(comparisons) > MAX_SENTENCES:
            findings[-1] += f" The table has {len(comparisons) - MAX_SENTENCES} more."
        for event in reversed(list(columns)):
            already_said = event == main_event and len(cells) == 2 and any(found for _, found in comparisons)
            if not already_said:
                subject = SUBJECTS[event].format(threshold.metric.label)
                findings.append(_word_cells({title: own[event] for title, own in fits.items()}, subject, threshold))
        main_figure, *other_figures = _draw_curves(runs, cells, curves, columns, threshold.metric, threshold.level)
        blocks: list[Block] = [
            main_figure,
            *_draw_fractions(cells, curves, fits, main_event, threshold),
            _tabulate_cells(cells, fits, threshold),
        ]
        if comparisons:
            blocks.append(_tabulate_comparisons(comparisons, main_event, family))
        blocks += [_tabulate_seeds(seeds, list(columns), threshold), *other_figures]
        yield Section(runs, TITLE, findings, blocks, quantities, data)

    return Draft([get_field(comparison, "log_rank", "p") for _, comparison in comparisons], write)


def _list_seeds(cell: Runs, times: Mapping[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """Return a record for each run. An event has its `update`, which is the last one if it was not `reached`."""
    records = []
    for run in cell.frame[["seed", "run", "status"]].to_dict("records"):
        for event, table in times.items():
            if run["run"] in table.index:
                update, reached = table.loc[run["run"]]
                run[event] = {"update": int(update), "reached": bool(reached)}
        records.append({str(key): value for key, value in run.items()})
    return records


def _get_median(fit: Maybe[Survival]) -> Maybe[Value]:
    if isinstance(fit, NotEstimable):
        return fit
    if fit.median is None:
        return NotEstimable("fewer than half of the seeds reach the threshold")
    low, high = fit.median_interval or (None, None)
    return Value(fit.median, digits=0) if high is None else Value(fit.median, low, high, digits=0)


# Sentences


def _word_update(update: float | None, fit: Survival) -> str:
    return f"over {format_number(fit.last_update)}" if update is None else format_number(update)


def _word_interval(fit: Survival) -> Maybe[str]:
    if isinstance(fit.median_interval, NotEstimable):
        return fit.median_interval
    low, high = fit.median_interval
    return f"[{format_number(low)}, {_word_update(high, fit)}]"


def _word_seeds(fit: Survival) -> str:
    """As in "9 of 10 seeds, at a median update of 9,400 [8,000, 12,000]"."""
    seeds = f"{fit.reached} of {pluralize(fit.seeds, 'seed')}"
    if fit.median is None:
        return f"{seeds} within {format_number(fit.last_update)} updates"
    return f"{seeds}, at a median update of {format_number(fit.median)} {_word_interval(fit) or ''}".rstrip()


def _word_cells(fits: Mapping[str, Maybe[Survival]], subject: str, threshold: Threshold) -> str:
    """Say when the only cell gets there, or else the soonest cell and the latest."""
    known = {title: fit for title, fit in fits.items() if isinstance(fit, Survival)}
    if not known:
        return f"When {subject} comes to stay {threshold} is {next(iter(fits.values()))}."
    order = sorted(known, key=lambda title: _rank_by_time(known[title]))
    soonest, latest = order[0], order[-1]
    claim = f"{subject} comes to stay {threshold} in"
    if not any(fit.reached for fit in known.values()):
        last_update = max(fit.last_update for fit in known.values())
        return f"{capitalize(claim)} no seed, within {format_number(last_update)} updates."
    if len(fits) == 1:
        return f"{capitalize(claim)} {_word_seeds(known[soonest])}."
    first = f"With “{soonest}”, the soonest of {len(fits)} cells" if len(fits) > 2 else f"With “{soonest}”"
    text = f"{first}, {claim} {_word_seeds(known[soonest])}."
    if latest != soonest:
        last = f"With “{latest}”, the latest" if len(fits) > 2 else f"With “{latest}”"
        text += f" {last}, it does in {_word_seeds(known[latest])}."
    return text


def _rank_by_time(fit: Survival) -> tuple[float, float]:
    """Sort cells by their median update, and then by the fraction of their seeds that get there."""
    median = np.inf if fit.median is None else fit.median
    return median, -fit.reached / fit.seeds


def _judge(comparison: TimeComparison) -> str:
    if comparison.log_rank.p >= ALPHA:
        return "no clear difference"
    return "sooner" if comparison.log_rank.difference > 0 else "later"


def _word_comparison(
    sides: Sides, comparison: Maybe[TimeComparison], event: str, threshold: Threshold, family: Family
) -> str:
    opening = f"with {sides.at}, " if sides.at else ""
    of, against = f"“{sides.of.title}”", f"“{sides.against.title}”"
    if isinstance(comparison, NotEstimable):
        return capitalize(f"{opening}the comparison of {of} with {against} is {comparison}.")
    test, verdict = comparison.log_rank, _judge(comparison)
    label = SUBJECTS[event].format(threshold.metric.label)
    if verdict == "no clear difference":
        claim = f"the seeds show no clear difference between {of} and {against} in when {label} stays {threshold}"
    else:
        claim = f"{label} comes to stay {threshold} {verdict} in {of} than in {against}{family.caveat(test.p)}"
    numbers = f"{_word_seeds(comparison.of)}, against {_word_seeds(comparison.against)}"
    text = f"{opening}{claim}: {numbers} (log-rank permutation test, {word_p(test.p, family)})."
    if not comparison.all_points_shared:
        text += (
            f" Both are read at the curve points that they share, up to update {format_number(comparison.last_update)}."
        )
    if test.least_p >= ALPHA:
        remedy = "Run at least four in each cell."
        if min(comparison.of.seeds, comparison.against.seeds) >= MIN_COMPARED_SEEDS:
            remedy = "Run more seeds, train for longer, or add curve points."
        text += f" With so few seeds, or so many tied, no result could have shown a difference. {remedy}"
    return capitalize(text)


# Tables


def _tabulate_cells(
    cells: Mapping[str, Runs], fits: Mapping[str, Mapping[str, Maybe[Survival]]], threshold: Threshold
) -> Table:
    rows = []
    for title, cell in cells.items():
        for event, fit in fits[title].items():
            row: dict[str, Any] = {"cell": title} if len(cells) > 1 else {}
            row |= {"event": event, "seeds": describe_seeds(cell), "got there": get_field(fit, "reached")}
            if isinstance(fit, NotEstimable):
                row["median update"] = row["95% interval"] = fit
            else:
                row["median update"] = _word_update(None, fit) if fit.median is None else fit.median
                row["95% interval"] = _word_interval(fit)
            rows.append(row)
    caption = (
        f"The seeds whose {threshold.metric.label} comes to stay {threshold}, and the update by which half of all the "
        "seeds do. A seed that never does, or that diverged, counts as later than its cell's last update."
    )
    return Table("times", caption, rows)


def _tabulate_seeds(seeds: Mapping[str, Sequence[Mapping[str, Any]]], events: list[str], threshold: Threshold) -> Table:
    rows = []
    for title, records in seeds.items():
        for record in records:
            row: dict[str, Any] = {"cell": title} if len(seeds) > 1 else {}
            row["seed"] = format_level("seed", record["seed"])
            for event in events:
                row[f"{event} at"] = _word_seed_time(record, event)
            rows.append(row)
    caption = f"For each seed, the first curve point from which {threshold.metric.label} stays {threshold}."
    if "memorized" in events:
        caption += " It has memorized when that holds on its training examples, and generalized when on held-out ones."
    return Table("seed-times", caption, rows, folded=len(rows) > MAX_UNFOLDED_SEEDS)


def _word_seed_time(record: Mapping[str, Any], event: str) -> int | str | None:
    if event not in record:
        return None
    if record[event]["reached"]:
        return record[event]["update"]
    return f"not by {format_number(record[event]['update'])}" if record["status"] == "done" else "diverged"


def _tabulate_comparisons(
    comparisons: Sequence[tuple[Sides, Maybe[TimeComparison]]], event: str, family: Family
) -> Table:
    rows = []
    for sides, comparison in comparisons:
        row: dict[str, Any] = {"of": sides.of.title, "against": sides.against.title}
        if sides.at:
            row["at"] = sides.at
        row["up to update"] = get_field(comparison, "last_update")
        row |= make_p_columns(get_field(comparison, "log_rank", "p"), family)
        row["verdict"] = comparison and _judge(comparison) + family.caveat(comparison.log_rank.p)
        rows.append(row)
    caption = f"The update at which the seeds {event}, compared by the log-rank test with a permutation mid-p."
    return Table("time-contrasts", caption, rows)


# Figures


def _choose_drawn(cells: Mapping[str, Runs]) -> tuple[dict[str, Runs], str]:
    """Return the cells to draw, evenly spaced if there are too many, and a sentence for the caption that says so."""
    titles = list(cells)
    if len(titles) <= MAX_DRAWN_CELLS:
        return dict(cells), ""
    places = np.linspace(0, len(titles) - 1, MAX_DRAWN_CELLS).round().astype(int)
    note = f" These are {MAX_DRAWN_CELLS} of the {len(titles)} cells. Choose others with `where`."
    return {titles[place]: cells[titles[place]] for place in places}, note


def _is_logarithmic(curves: Curves) -> bool:
    """Return whether the points of the longest curve spread out as training goes on."""
    updates = max((points.index for points in curves.values()), key=len).to_numpy()
    gaps = np.diff(updates, prepend=0)
    return bool(0 < 4 * gaps[0] < gaps.max())


def _draw_curves(
    runs: Runs,
    cells: Mapping[str, Runs],
    curves: Curves,
    columns: Mapping[str, str],
    metric: Metric,
    level: float | None,
) -> Iterator[Figure]:
    """Yield the figure of the metric, and then those of the loss and the weight norm, if the runs have them."""
    drawn, note = _choose_drawn(cells)
    *training, held_out = columns.values()
    figures = {"dynamics": (metric, held_out, training[0] if training else "")}
    if metric.name != "loss":
        figures["dynamics-loss"] = (runs.metric("loss"), "gen_loss", "train_loss")
    if metric.name != "weight_norm":
        figures["dynamics-weight-norm"] = (Metric("weight_norm", "weight norm", is_share=False), "weight_norm", "")

    def collect(column: str, scale: float) -> dict[str, list[pd.Series]]:
        if column not in next(iter(curves.values())):
            return {}
        by_cell = {
            title: [_get_curve(curves, run, column) for run in cell.frame["run"]] for title, cell in drawn.items()
        }
        by_cell = {title: [scale * curve for curve in own if len(curve)] for title, own in by_cell.items()}
        return {title: own for title, own in by_cell.items() if own}

    for name, (y, solid_column, dashed_column) in figures.items():
        solid, dashed = collect(solid_column, y.scale), collect(dashed_column, y.scale)
        if not solid and name != "dynamics":
            continue
        caption = f"{capitalize(y.label)} against the update. A line is a seed"
        caption += ": solid on held-out examples, and dashed on training examples." if dashed else "."
        line = y.scale * level if level is not None and name == "dynamics" else None
        if line is not None:
            caption += " The horizontal line is the threshold."
        plot = LinePlot(solid, y, log_x=_is_logarithmic(curves), threshold=line, dashed=dashed or None)
        yield Figure(name, caption + note, plot)


def _draw_fractions(
    cells: Mapping[str, Runs],
    curves: Curves,
    fits: Mapping[str, Mapping[str, Maybe[Survival]]],
    event: str,
    threshold: Threshold,
) -> Iterator[Figure]:
    drawn, note = _choose_drawn(cells)
    first_update = min(points.index[0] for points in curves.values())
    lines = {}
    for title, cell in drawn.items():
        fit = fits[title][event]
        if fit:
            last_update = max(fit.last_update, cell.frame["updates"].max())
            fractions = {step.update: 100 * step.fraction for step in fit.steps}
            lines[title] = [pd.Series({first_update: 0.0} | fractions | {last_update: fractions[fit.last_update]})]
    if any(line.any() for (line,) in lines.values()):
        caption = (
            f"The seeds whose {threshold.metric.label} has come to stay {threshold}, by each update (Kaplan-Meier)."
        )
        plot = LinePlot(lines, Metric("seeds", f"seeds that have {event}"), log_x=_is_logarithmic(curves), steps=True)
        yield Figure("dynamics-seeds", caption + note, plot)
