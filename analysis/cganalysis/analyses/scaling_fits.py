"""Turns runs into the frame that `geometry.scaling` reads, and its results into sentences and tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.blocks import Table
from cganalysis.analyses.plots import ScatterPlot
from cganalysis.analyses.values import Value, part, percent, points, value
from cganalysis.geometry.collapse import MARGIN, Collapse, Predictor, seed_noise
from cganalysis.geometry.powerlaw import PowerLaw
from cganalysis.geometry.scaling import CELL, HIGH_SEEN_ERROR, Scaling
from cganalysis.results.grouping import split_by
from cganalysis.results.runs import Runs
from cganalysis.results.wording import describe, level_text
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.stats.signatures import PAPER, Manifests
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric

CONTEXTS = ("n_unique", "contexts", "k")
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


def error_frame(
    runs: Runs, metric: Metric, curves: Sequence[str], name: Callable[[str, Any], str], seen: str = ""
) -> pd.DataFrame:
    """The runs that have the metric, with their error, counts and curve. `name` words a level of a `curves` column."""
    runs = runs.only(runs.values(metric.name).notna())
    frame, contexts = runs.frame, next(column for column in CONTEXTS if column in runs.frame)
    found = frame.filter(["run", "seed"]).assign(error=1 - metric.oriented(runs.values(metric.name)))
    found["contexts"] = found["episodes"] = runs.values(contexts)
    for column in reversed(EPISODES):
        found["episodes"] = runs.values(column).fillna(found["episodes"])
    for key, columns in (("curve", curves), ("method", [column for column in curves if column not in COUNTS])):
        rows = (levels.dropna().items() for _, levels in frame.filter(list(columns)).iterrows())
        found[key] = [", ".join(name(str(column), level) for column, level in row) for row in rows]
    found["seen_error"] = 1 - metric.oriented(runs.values(seen or f"seen_{metric.name}"))
    # `examples` counts the whole of the main evaluation set.
    if "[" not in metric.name and not metric.name.startswith(("test_", "seen_")):
        found["trials"] = runs.values("examples")
    flags = frame.reindex(columns=["radius_saturated"])["radius_saturated"]
    return found.assign(saturated=flags.astype(str).str.lower().isin(["true", "1", "1.0"]))


def measured_frame(runs: Runs, metric: Metric, curves: list[str]) -> pd.DataFrame:
    """The `error_frame` in the order of its curves, with a column for every measure."""
    runs = replace(runs, frame=pd.concat(each.done for each in split_by(runs, [c for c in curves if c in runs.frame])))
    frame, stores = error_frame(runs, metric, curves, _name), runs.sources.store_of
    frame = frame.assign(**{name: runs.values(name) for name in (*COLUMNS.values(), "dimension") if name not in frame})
    if all(run in stores for run in frame["run"]):
        measures = [stores[run].manifest_measures(run) for run in frame["run"]]
        if all(PAPER.keys() <= one.keys() for one in measures):
            frame["signatures"] = Manifests(measures).signatures(PAPER)
        if all("nearest" in one for one in measures):
            frame["nearest"] = pd.Series([(one["nearest_rows"], one["nearest"]) for one in measures], frame.index)
    return frame


def scatter(frame: pd.DataFrame, measure: str, shares: pd.Series, label: str) -> ScatterPlot:
    """Each run's share against one of the measures."""
    x = metrics.describe(COLUMNS[measure])._replace(label=measure)
    cells = frame.groupby(["contexts", "episodes"]).ngroup()
    return ScatterPlot(
        frame[["curve"]].assign(cell=cells, x=x.scale * frame[x.name], y=100 * shares), x, Metric("y", label)
    )


def _name(setting: str, level: Any) -> str:
    """A level as part of a curve's name. A number comes with its setting's name."""
    return level_text(setting, level) if isinstance(level, str) else describe([setting], [level])


def ps_of(collapse: Maybe[Collapse], axes: Sequence[str] = ()) -> list[Maybe[float]]:
    """The tests on which `best_predictor` rests, and `collapses` for these axes."""
    ranked = list(collapse.ranked.values()) if collapse else []
    ps = [part(found.behind if place else found.gain, "p") for place, found in enumerate(ranked)]
    return [*ps, *(part(collapse and collapse.predictors[axis], "p") for axis in axes)]


def best_predictor(collapse: Maybe[Collapse], family: Family = UNCORRECTED) -> Iterator[str]:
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
            text += _standing(first, dict(others), collapse.constant, family)
        yield text
    for name, why in collapse.predictors.items():
        if isinstance(why, NotEstimable):
            yield f"The prediction from {name} is {why}."


def _standing(best: Predictor, others: Mapping[str, Predictor], constant: Estimate, family: Family) -> str:
    if best.gain.sign <= 0:
        return f" That is not clearly better than predicting a constant, at {_in_points(constant)}."
    leads = {name: other.behind for name, other in others.items() if other.behind}
    caveat = family.caveat(best.gain.p)
    text = f" That is better than predicting a constant{caveat}." if caveat else ""
    if tied := [name for name, lead in leads.items() if lead.sign <= 0]:
        return f"{text} It cannot be told apart from {' or '.join(tied)}."
    if leads:
        text += f" It is clearly ahead of every other{max(family.caveat(lead.p) for lead in leads.values())}."
    return text


def collapses(collapse: Maybe[Collapse], axis: str, family: Family = UNCORRECTED) -> str:
    found = collapse and collapse.predictors[axis]
    if isinstance(verdict := part(found, "verdict"), NotEstimable):
        return f"Whether the curves collapse against {axis} is {verdict}."
    miss = f"held-out curve is missed by {value(part(found, 'over_noise'))} times the noise between seeds."
    if family.exploratory:
        return f"Against {axis}, a {miss}"
    caveat = family.caveat(part(found, "p"))
    opening = {
        "collapse": f"The curves collapse against {axis}{caveat}",
        "no collapse": f"The curves do not collapse against {axis}{caveat}",
        "inconclusive": f"Whether the curves collapse against {axis} is inconclusive",
    }[verdict]
    return f"{opening}: a {miss}"


def ablation(scaling: Scaling) -> Iterator[str]:
    for change, slope in (
        ("the distinct contexts, at the same number of episodes,", scaling.more_contexts),
        ("the episodes, on the same number of contexts,", scaling.more_repeats),
    ):
        if isinstance(slope, NotEstimable):
            yield f"The effect of doubling {change} is {slope}."
        else:
            yield f"Doubling {change} changes error by {points(slope)}."


def saturation(scaling: Scaling) -> str:
    if isinstance(scaling.saturation, NotEstimable):
        return f"Whether seen error has saturated is {scaling.saturation}."
    if not scaling.saturation:
        return f"Seen error shows no sign of limiting the runs: it is at most {HIGH_SEEN_ERROR:.0%} in every cell."
    signs = ", and ".join(scaling.saturation)
    return f"Warning: seen error has not saturated: {signs}. Until it does, expect no clean collapse."


def saturated_radius(frame: pd.DataFrame) -> Iterator[str]:
    if count := frame["saturated"].sum():
        yield (
            f"The radius is saturated in {count} of {len(frame)} runs: many contexts tie at it, so it and D_eff stay "
            "put while coverage improves. Read the mean distance instead."
        )


def cautions(scaling: Scaling, frame: pd.DataFrame) -> list[str]:
    return [*saturated_radius(frame), *ablation(scaling), saturation(scaling)]


def error_definition(metric: Metric) -> str:
    return f"Error is {'one less ' * metric.higher_is_better}{metric.label}."


def misfit(law: Maybe[PowerLaw], frame: pd.DataFrame) -> Value | None:
    """A law's RMSE, over the noise between seeds."""
    noise = seed_noise(frame["error"].to_numpy(), frame.groupby(CELL).ngroup().to_numpy())
    return Value(law.rmse / noise) if law and noise > 0 else None


def laws(scaling: Scaling, frame: pd.DataFrame, predicted: Mapping[str, Value | None]) -> Table:
    """`predicted` has the theory's exponent for each axis, or is empty."""
    rows = [
        {"against": name, "exponent": value(part(law, "exponent"))}
        | ({"predicted": predicted[name]} if predicted else {})
        | {"A": value(part(law, "scale")), "floor": percent(part(law, "floor")), "misfit": misfit(law, frame)}
        for name, law in scaling.laws.items()
    ]
    caption = (
        "Fits of error = A x^exponent + floor to all the curves together, with 95% intervals over seeds. Where the "
        f"misfit is over {MARGIN}, error is no power law, and an exponent near the predicted one confirms nothing."
    )
    return Table("laws", caption, rows)


def ranking(name: str, collapse: Maybe[Collapse], metric: Metric, family: Family = UNCORRECTED) -> Iterator[Table]:
    if isinstance(collapse, NotEstimable):
        return
    rows: list[dict[str, Any]] = [
        {"measure": measure, "RMSE": percent(part(found, "rmse"))}
        | {"behind the best": points(part(found, "behind")) if place or not found else None}
        | {"over seed noise": value(part(found, "over_noise"))}
        | ({} if family.exploratory else {"curves": part(found, "verdict")})
        for place, (measure, found) in enumerate(collapse.predictors.items())
    ]
    caption = (
        f"How far a monotone curve in each measure misses the {metric.label} of a {collapse.held_out} that it was not "
        "fitted to. The 95% intervals are over seeds, for these cells."
    )
    yield Table(name, caption, [*rows, {"measure": "a constant", "RMSE": percent(collapse.constant)}])


def cell_errors(scaling: Scaling) -> Table:
    rows = [
        {"curve": cell.curve, "N_unique": cell.contexts, "episodes": cell.episodes}
        | {"error, over seeds": percent(cell.error)}
        | {"error, over contexts": cell.binomial and cell.error and Value(cell.error.value, *cell.binomial, True)}
        for cell in scaling.cells
    ]
    caption = (
        "Each cell's error, with its 95% interval over seeds, and with the binomial one for the number of evaluation "
        "contexts, which all seeds share."
    )
    return Table("cell-errors", caption, rows)


def _in_points(share: Estimate) -> str:
    return str(percent(share)).replace("%", "", 1)
