"""Turns runs into the frame that `geometry.scaling` reads, and its results into sentences and tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.blocks import Table
from cganalysis.analyses.plots import ScatterPlot
from cganalysis.analyses.values import Value, get_field, to_percent, to_points, to_value
from cganalysis.geometry.collapse import MARGIN, Collapse, Predictor, measure_seed_noise
from cganalysis.geometry.powerlaw import PowerLaw
from cganalysis.geometry.scaling import CELL, HIGH_SEEN_ERROR, Scaling
from cganalysis.results.grouping import split_by
from cganalysis.results.runs import Runs
from cganalysis.results.wording import describe_levels, format_level, natural_order
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.stats.signatures import PAPER, Manifests
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric

CONTEXTS = ("n_unique", "contexts", "k")
"""The names of the column that counts a run's distinct contexts."""
EPISODES = ("episodes", "select.budget")
COUNTS = (*CONTEXTS, *EPISODES, "select.n_unique")
MEAN = "mean distance"
MARKS = "A mark is a run, and a line joins the means of a curve's cells."
ABLATIONS = {
    "atoms alone": "radius_mean_atoms",
    "pairs alone": "radius_mean_pairs",
    "no distractors": "radius_mean_task",
    "no instruction": "radius_mean_layout",
}
"""The mean distance under narrower contexts."""
COLUMNS = {"episodes": "episodes", "N_unique": "n_unique", "pair coverage": "coverage", "signatures": "signatures"}
COLUMNS |= {"radius": "radius", "D_eff": "d_eff", MEAN: "radius_mean", **ABLATIONS}
"""The column of each measure of a manifest, by the measure's name."""


def build_error_frame(
    runs: Runs, metric: Metric, curves: Sequence[str], name: Callable[[str, Any], str], seen: str = ""
) -> pd.DataFrame:
    """The runs that have the metric, with their error, counts and curve. `name` words a level of a `curves` column."""
    runs = runs.only(runs.values(metric.name).notna())
    frame, contexts = runs.frame, next(column for column in CONTEXTS if column in runs.frame)
    found = frame.filter(["run", "seed"]).assign(error=_to_error(runs.values(metric.name), metric))
    found["contexts"] = found["episodes"] = runs.values(contexts)
    for column in reversed(EPISODES):
        found["episodes"] = runs.values(column).fillna(found["episodes"])
    for key, columns in (("curve", curves), ("method", [column for column in curves if column not in COUNTS])):
        levels = frame.filter(list(columns))
        found[key] = [
            ", ".join(name(column, level) for column, level in zip(levels.columns, row, strict=True) if pd.notna(level))
            for row in levels.to_numpy()
        ]
    found["seen_error"] = _to_error(runs.values(seen or f"seen_{metric.name}"), metric)
    # `examples` counts the whole of the main evaluation set.
    if "[" not in metric.name and not metric.name.startswith(("test_", "seen_")):
        found["trials"] = runs.values("examples")
    flags = frame.reindex(columns=["radius_saturated"])["radius_saturated"]
    return found.assign(saturated=flags.astype(str).str.lower().isin(["true", "1", "1.0"]))


def _to_error(scores: pd.Series, metric: Metric) -> pd.Series:
    return 1 - scores if metric.higher_is_better else scores


def build_measured_frame(runs: Runs, metric: Metric, curves: list[str]) -> pd.DataFrame:
    """The result of `build_error_frame` in the order of its curves, with a column for every measure."""
    by_curve = split_by(runs, [column for column in curves if column in runs.frame])
    runs = replace(runs, frame=pd.concat(curve.done for curve in by_curve))
    frame, stores = build_error_frame(runs, metric, curves, _name_level), runs.sources.store_of
    frame = frame.assign(**{name: runs.values(name) for name in (*COLUMNS.values(), "dimension") if name not in frame})
    if all(run in stores for run in frame["run"]):
        measures = [stores[run].manifest_measures(run) for run in frame["run"]]
        if all(PAPER.keys() <= one.keys() for one in measures):
            frame["signatures"] = Manifests(measures).signatures(PAPER)
        if all("nearest" in one for one in measures):
            frame["nearest"] = pd.Series([(one["nearest_rows"], one["nearest"]) for one in measures], frame.index)
    return frame


def plot_scatter(frame: pd.DataFrame, measure: str, proportions: pd.Series, label: str) -> ScatterPlot:
    """Plot each run's proportion against one of the measures."""
    x = metrics.describe(COLUMNS[measure])._replace(label=measure)
    cells = frame.groupby(["contexts", "episodes"]).ngroup()
    return ScatterPlot(
        frame[["curve"]].assign(cell=cells, x=x.scale * frame[x.name], y=100 * proportions), x, Metric("y", label)
    )


def _name_level(setting: str, level: Any) -> str:
    """A level as part of a curve's name. A number comes with its setting's name."""
    return format_level(setting, level) if isinstance(level, str) else describe_levels([setting], [level])


def order_curve(name: str) -> tuple[Any, ...]:
    """Return a key that sorts "budget 200" before "budget 1,000"."""
    return natural_order(name.replace(",", ""))


def list_ps(collapse: Maybe[Collapse], *, judged: bool) -> list[Maybe[float]]:
    """Return the p of each test that ranks the predictors and, if `judged`, of each verdict on a collapse."""
    if isinstance(collapse, NotEstimable) or not collapse.ranked:
        return []
    best, *others = collapse.ranked.values()
    ps = [best.gain.p, *(get_field(other.behind, "p") for other in others)]
    if judged:
        ps += [predictor.p for predictor in collapse.ranked.values()]
    return ps


def word_best_predictor(collapse: Maybe[Collapse], family: Family = UNCORRECTED) -> Iterator[str]:
    if isinstance(collapse, NotEstimable):
        yield f"The best predictor is {collapse}."
        return
    if collapse.ranked:
        (best, first), *others = collapse.ranked.items()
        text = f"Of {', '.join(collapse.predictors)}, the best predictor of a held-out {collapse.held_out} is {best}, "
        text += f"with an RMSE in points of {_in_points(first.rmse)}."
        if not first.gain.interval:
            text += " Without an interval, this order may be chance."
        elif not family.exploratory:
            text += _word_standing(first, dict(others), collapse.constant, family)
        yield text
    for name, why in collapse.predictors.items():
        if isinstance(why, NotEstimable):
            yield f"The prediction from {name} is {why}."


def _word_standing(best: Predictor, others: Mapping[str, Predictor], constant: Estimate, family: Family) -> str:
    if best.gain.sign <= 0:
        return f" That is not clearly better than predicting a constant, at {_in_points(constant)}."
    leads = {name: other.behind for name, other in others.items() if other.behind}
    caveat = family.caveat(best.gain.p)
    text = f" That is better than predicting a constant{caveat}." if caveat else ""
    tied = [name for name, lead in leads.items() if lead.sign <= 0]
    if tied:
        return f"{text} It cannot be told apart from {' or '.join(tied)}."
    if leads:
        text += f" It is clearly ahead of every other{max(family.caveat(lead.p) for lead in leads.values())}."
    return text


def judge_collapse(predictor: Maybe[Predictor], family: Family) -> Maybe[str]:
    """Return the verdict on one axis, with any caveat. Sentences and tables both quote this."""
    if isinstance(predictor, NotEstimable):
        return predictor
    if predictor.verdict in ("collapse", "no collapse"):
        return f"{predictor.verdict}{family.caveat(predictor.p)}"
    return predictor.verdict


def word_collapse(collapse: Maybe[Collapse], axis: str, family: Family) -> str:
    predictor = collapse if isinstance(collapse, NotEstimable) else collapse.predictors[axis]
    verdict = judge_collapse(predictor, family)
    if isinstance(verdict, NotEstimable):
        return f"Whether the curves collapse against {axis} is {verdict}."
    miss = f"a held-out curve is missed by {to_value(get_field(predictor, 'over_noise'))} times the noise between seeds"
    if family.exploratory:
        return f"Against {axis}, {miss}."
    if verdict.startswith("collapse"):
        return f"The curves collapse against {axis}{verdict.removeprefix('collapse')}: {miss}."
    if verdict.startswith("no collapse"):
        return f"The curves do not collapse against {axis}{verdict.removeprefix('no collapse')}: {miss}."
    return f"Whether the curves collapse against {axis} is inconclusive: {miss}."


def _word_ablation(scaling: Scaling) -> Iterator[str]:
    for change, slope in (
        ("the distinct contexts, at the same number of episodes,", scaling.more_contexts),
        ("the episodes, on the same number of contexts,", scaling.more_repeats),
    ):
        if isinstance(slope, NotEstimable):
            yield f"The effect of doubling {change} is {slope}."
        else:
            yield f"Doubling {change} changes error by {to_points(slope)}."


def _word_saturation(scaling: Scaling) -> str:
    if isinstance(scaling.saturation, NotEstimable):
        return f"Whether seen error has saturated is {scaling.saturation}."
    if not scaling.saturation:
        return f"Seen error shows no sign of limiting the runs: it is at most {HIGH_SEEN_ERROR:.0%} in every cell."
    signs = ", and ".join(scaling.saturation)
    return f"Warning: seen error has not saturated: {signs}. Until it does, expect no clean collapse."


def word_saturated_radius(frame: pd.DataFrame) -> Iterator[str]:
    count = frame["saturated"].sum()
    if count:
        yield (
            f"The radius is saturated in {count} of {len(frame)} runs: many contexts tie at it, so it and D_eff stay "
            "put while coverage improves. Read the mean distance instead."
        )


def word_cautions(scaling: Scaling, frame: pd.DataFrame) -> list[str]:
    return [*word_saturated_radius(frame), *_word_ablation(scaling), _word_saturation(scaling)]


def define_error(metric: Metric) -> str:
    return f"Error is one minus {metric.label}." if metric.higher_is_better else f"Error is {metric.label}."


def measure_misfit(law: Maybe[PowerLaw], frame: pd.DataFrame) -> Value | None:
    """A law's RMSE, over the noise between seeds."""
    noise = measure_seed_noise(frame["error"].to_numpy(), frame.groupby(CELL).ngroup().to_numpy())
    return Value(law.rmse / noise) if law and noise > 0 else None


def tabulate_laws(scaling: Scaling, frame: pd.DataFrame, predicted: Mapping[str, Value | None]) -> Table:
    """`predicted` has the theory's exponent for each axis, or is empty."""
    rows = []
    for name, law in scaling.laws.items():
        row: dict[str, Any] = {"against": name, "exponent": to_value(get_field(law, "exponent"))}
        if predicted:
            row["predicted"] = predicted[name]
        row |= {"A": to_value(get_field(law, "scale")), "floor": to_percent(get_field(law, "floor"))}
        row["misfit"] = measure_misfit(law, frame)
        rows.append(row)
    caption = (
        "Fits of error = A x^exponent + floor to all the curves together, with 95% intervals over seeds. Where the "
        f"misfit is over {MARGIN}, error is no power law, and an exponent near the predicted one confirms nothing."
    )
    return Table("laws", caption, rows)


def tabulate_ranking(
    name: str, collapse: Maybe[Collapse], metric: Metric, family: Family, *, judged: bool
) -> Iterator[Table]:
    """Yield the table of predictors, best first. If `judged`, it has each one's verdict on a collapse."""
    if isinstance(collapse, NotEstimable):
        return
    best = next(iter(collapse.ranked), None)
    rows = []
    for measure, predictor in collapse.predictors.items():
        row: dict[str, Any] = {
            "measure": measure,
            "RMSE": to_percent(get_field(predictor, "rmse")),
            "behind the best": None if measure == best else to_points(get_field(predictor, "behind")),
            "over seed noise": to_value(get_field(predictor, "over_noise")),
        }
        if judged and not family.exploratory:
            row["curves"] = judge_collapse(predictor, family)
        rows.append(row)
    caption = (
        f"How far a monotone curve in each measure misses the {metric.label} of a {collapse.held_out} that it was not "
        "fitted to. The 95% intervals are over seeds, for these cells."
    )
    yield Table(name, caption, [*rows, {"measure": "a constant", "RMSE": to_percent(collapse.constant)}])


def tabulate_cell_errors(scaling: Scaling) -> Table:
    rows = []
    for cell in sorted(scaling.cells, key=lambda cell: order_curve(cell.curve)):
        row: dict[str, Any] = {"curve": cell.curve, "N_unique": cell.contexts, "episodes": cell.episodes}
        row["error, over seeds"] = to_percent(cell.error)
        row["error, over contexts"] = (
            cell.binomial and cell.error and Value(cell.error.value, *cell.binomial, percent=True)
        )
        rows.append(row)
    caption = (
        "Each cell's error, with its 95% interval over seeds, and with the binomial one for the number of evaluation "
        "contexts, which all seeds share."
    )
    return Table("cell-errors", caption, rows)


def _in_points(rmse: Estimate) -> str:
    return str(to_percent(rmse)).replace("%", "", 1)
