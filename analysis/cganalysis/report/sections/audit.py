"""Slopes across data sets, and the four-step audit of what they can support."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.analyses.audit import Audit
from cganalysis.report import plots
from cganalysis.report.content import (
    Bullets,
    Figure,
    P,
    Quantity,
    Section,
    Table,
    Value,
    counted,
    listed,
    number,
    value,
)
from cganalysis.report.scope import HELD, MOST_PANELS, Scope
from cganalysis.report.study import Study
from cganalysis.stats import Maybe, NotEstimable, SchemeSweep, Trend
from cganalysis.store import metrics

ORDER = 40
VERDICTS = {
    "replicates": "More distinct examples raise {metric} on {names}.",
    "flat floor": "On {names}, {metric} stays on a flat floor.",
    "inconclusive": "The result is inconclusive on {names}.",
}


def sections(study: Study) -> Iterator[Section]:
    for scope in study.declared(Audit):
        yield from _sections(scope, scope.metric)
    for scope in study.undeclared:
        metric = scope.metric if scope.lacks("ta") else "ta"
        sweeps = [each.runs for each in scope.panels() if len(each.levels("n_unique")) > 1 and not each.lacks(metric)]
        if len({runs["dataset"].iloc[0] for runs in sweeps}) < 2 or not metrics.is_share(metric):
            continue
        if len(sweeps) <= MOST_PANELS:
            yield from _sections(replace(scope, runs=pd.concat(sweeps)), metric)
        else:
            note = f"There are {len(sweeps)} sweeps of N_unique. Choose some with `cganalysis audit --where`."
            yield Section(scope, "Across data sets", blocks=[note])


def _sections(scope: Scope, metric: str) -> Iterator[Section]:
    title, study = scope.heading("Across data sets"), scope.study
    if why := scope.lacks(metric):
        yield Section(scope, title, [f"The audit is {NotEstimable(why)}."])
        return
    # The cells of another trainer's file were numbered here, and that number is no setting.
    runs = scope.runs if HELD in scope.runs else scope.runs.drop(columns="cell")
    results = replace(study.loaded, frame=runs, settings=tuple(name for name in study.factors if name != HELD))
    audit, named = results.audit(metric), results.data_sets()
    trends = {name: trend for name, trend in audit.trends.items() if isinstance(trend, Trend)}
    findings = [
        text.format(metric=metrics.label(metric), names=listed(names))
        for verdict, text in VERDICTS.items()
        if (names := [name for name, trend in trends.items() if trend.verdict == verdict])
    ]
    findings += [f"The trend on {name} is {trend}." for name, trend in audit.trends.items() if name not in trends]
    if not trends:
        yield Section(scope, title, [" ".join(findings)])
        return
    quantities = [
        Quantity(statistic, found, named[name])
        for name, trend in trends.items()
        for statistic, found in (
            ("slope", _slope(trend.per_signature)),
            ("headroom", value(trend.closed_headroom, percent=True)),
        )
    ]
    kept = audit.schemes.ranking_kept if isinstance(audit.schemes, SchemeSweep) else audit.schemes
    quantities.append(Quantity("rank stability", _share(kept), scope.runs))
    yield Section(
        scope, title, [" ".join(findings), *audit.notes], [*_curves(audit, trends), *_trends(trends)], quantities
    )
    finding = (
        f"Of the {counted(len(audit.robust) + len(audit.fragile), 'claim')} that these results suggest, "
        f"{len(audit.robust)} passed every check, and {len(audit.fragile)} did not."
    )
    lists = [
        Bullets(name, [f"{claim.text} {claim.evidence}" for claim in claims] or ["None."])
        for name, claims in (("Robust claims", audit.robust), ("Fragile claims", audit.fragile))
    ]
    steps = [*_measures(audit), *_sweeps(audit, trends), *_null(audit), *_pairs(audit)]
    yield Section(scope, "The audit: which claims hold", [finding], [*lists, *steps])


def _share(share: Maybe[float]) -> Maybe[Value]:
    return share if isinstance(share, NotEstimable) else Value(share, percent=True)


def _slope(slope: Maybe[stats.Slope], *, signed: bool = False) -> Maybe[Value]:
    return slope if isinstance(slope, NotEstimable) else value(slope.estimate, percent=True, signed=signed)


def _bootstrap(slope: Maybe[stats.Slope]) -> Maybe[Value]:
    if isinstance(slope, NotEstimable):
        return slope
    found = slope.published_interval
    return found if isinstance(found, NotEstimable) else Value(slope.estimate.value, *found, percent=True)


def _trends(trends: dict[str, Trend]) -> Iterator[Table]:
    rows = [
        {"data set": name, "N_unique": f"{number(trend.low_n)} to {number(trend.high_n)}"}
        | {"from": Value(trend.baseline, percent=True), "gain": value(trend.gain, percent=True, signed=True)}
        | {"gain from longer training": value(trend.exposure_gain, percent=True, signed=True)}
        | {"pattern": f"{trend.verdict}: {trend.reason}"}
        for name, trend in trends.items()
    ]
    caption = "The gain from more distinct examples, averaged over the lengths of training, with 95% intervals."
    yield Table("trends", caption, pd.DataFrame(rows))
    rows = [
        {"data set": name, "per ln N_unique": _slope(trend.per_log_n, signed=True)}
        | {"closed headroom": value(trend.closed_headroom, percent=True), "signatures gained": value(trend.dose)}
        | {"headroom per signature": _slope(trend.per_signature), "by bootstrap": _bootstrap(trend.per_signature)}
        for name, trend in trends.items()
    ]
    caption = "Slopes, with t or Fieller intervals. The diversity study's bootstrap is too narrow with few seeds."
    yield Table("slopes", caption, pd.DataFrame(rows))


def _curves(audit: stats.Audit, trends: dict[str, Trend]) -> Iterator[Figure]:
    what = f"Mean {metrics.label(audit.metric)}, with 95% t intervals, against"
    sizes = {name: {size: size for size in trend.scores if size > 0} for name, trend in trends.items()}
    yield Figure("sizes", f"{what} N_unique.", partial(_draw_curves, trends, sizes, audit.metric, "N_unique"))
    if not isinstance(audit.signatures, NotEstimable):
        draw = partial(
            _draw_curves, trends, audit.signatures.counts, audit.metric, "distinct signatures in the manifest"
        )
        yield Figure("signatures", f"{what} the mean count of unified signatures at each N_unique.", draw)


def _draw_curves(
    trends: dict[str, Trend], doses: dict[str, dict[float, float]], metric: str, label: str, axes: Axes
) -> None:
    for index, (name, colour) in enumerate(plots.colours(list(trends)).items()):
        means = {size: mean for size, mean in trends[name].scores.items() if size in doses.get(name, {})}
        style = {"color": colour, "marker": plots.MARKERS[index % len(plots.MARKERS)], "label": plots.keyed(name)}
        if means:
            plots.marker(
                axes, [doses[name][n] for n in means], [value(m, percent=True) for m in means.values()], **style
            )
    if label == "N_unique":
        plots.log_axis(axes, sorted({size for sizes in doses.values() for size in sizes}))
    axes.set(xlabel=label, ylabel=plots.axis_label(metric))
    plots.share_axis(axes, pd.Series([mean.value for trend in trends.values() for mean in trend.scores.values()]))
    plots.legend(axes)


def _measures(audit: stats.Audit) -> Iterator[Any]:
    if audit.benchmarks:
        rows = [
            {"data set": name, "construct": b["construct"], **b["measures"]} for name, b in audit.benchmarks.items()
        ]
        yield Table("measures", "Step 1. What each benchmark's own measures count.", pd.DataFrame(rows))
    for step, (name, found) in enumerate({"templates": audit.templates, "signatures": audit.signatures}.items(), 1):
        if isinstance(found, NotEstimable):
            yield f"Step {step}. The count of {name} is {found}."
            continue
        rows = [
            {"data set": label, "at the least N_unique": Value(counts[min(counts)])}
            | {"at the most": Value(counts[max(counts)]), "growth": Value(found.growth[label])}
            for label, counts in found.counts.items()
        ]
        caption = f"Step {step}. The mean count of distinct {name} in a manifest."
        if not isinstance(found.spread, NotEstimable):
            caption += f" At N_unique {number(found.common_n)}, the data sets differ {Value(found.spread)}-fold."
        yield Table(name, caption, pd.DataFrame(rows))


def _sweeps(audit: stats.Audit, trends: dict[str, Trend]) -> Iterator[Any]:
    sweeps = {"bucket schemes": audit.schemes, "definitions of the measures": audit.definitions}
    yield from (f"Step 3. The sweep of {name} is {s}." for name, s in sweeps.items() if isinstance(s, NotEstimable))
    known = {name: sweep for name, sweep in sweeps.items() if isinstance(sweep, SchemeSweep)}
    for name, sweep in known.items():
        caption = (
            f"Step 3. Closed headroom per signature under {len(next(iter(sweep.slopes.values())))} other {name}. A dot "
            "is a scheme that gives a slope, and the diamond is the diversity study's scheme."
        )
        if not isinstance(sweep.ranking_kept, NotEstimable):
            caption += f" Its order of the data sets holds under {sweep.ranking_kept:.0%} of them."
        yield Figure(f"slopes-{name.split()[0]}", caption, partial(_draw_slopes, sweep, trends))
    for name, sweep in known.items():
        frame = pd.DataFrame(
            {label: {key: _share(x) for key, x in found.items()} for label, found in sweep.slopes.items()}
        )
        caption = f"Step 3. Closed headroom per signature under each of the {name}."
        yield Table(f"slopes-{name.split()[0]}", caption, frame.reset_index(names="scheme"), folded=True)


def _draw_slopes(sweep: SchemeSweep, trends: dict[str, Trend], axes: Axes) -> None:
    colours = plots.colours(list(trends))
    for place, (name, found) in enumerate(sweep.slopes.items()):
        slopes = [100 * slope for slope in found.values() if not isinstance(slope, NotEstimable)]
        axes.scatter(place + np.linspace(-0.25, 0.25, len(slopes)), slopes, 12, colours[name], alpha=0.7, linewidths=0)
        if isinstance(own := _slope(trends[name].per_signature), Value):
            axes.plot(place, own.numbers[0], "D", color="black", markerfacecolor="white", markersize=6)
    axes.axhline(0, color=plots.GREY, linewidth=0.6, zorder=0)
    plots.categories(axes, list(sweep.slopes))
    axes.set_ylabel("Closed headroom per signature (%)")


def _null(audit: stats.Audit) -> Iterator[Any]:
    if isinstance(null := audit.null, NotEstimable):
        yield f"Step 4. The null calibration is {null}."
        return
    rows = {
        f"closed headroom, {null.largest} over {null.smallest}": Value(null.observed),
        "the factor from their gains": Value(null.from_gain),
        "the factor from their baselines": Value(null.from_baseline),
        "the baselines' share, on the log scale": _share(null.baseline_share),
        "the null spread, as the diversity study takes it": Value(null.published_null),
        "the baselines' share, as the diversity study takes it": Value(null.published_share, percent=True),
    }
    caption = "Step 4. How much of the spread in closed headroom is arithmetic. The two factors multiply to it exactly."
    yield Table("null", caption, pd.DataFrame(list(rows.items()), columns=["quantity", "value"]))


def _pairs(audit: stats.Audit) -> Iterator[Table]:
    for unit, pairs in (("ln N_unique", audit.pairs_per_log_n), ("signature", audit.pairs_per_signature)):
        rows = []
        for names, pair in pairs.items():
            row: dict[str, Any] = {"pair": " against ".join(names), "difference": pair}
            if not isinstance(pair, NotEstimable):
                row |= {"difference": value(pair.difference, percent=True, signed=True), "p": P(pair.permutation.p)}
                row |= {"Holm p": P(pair.p_holm), "least possible": P(pair.least_p_holm)}
                row["distinguishable"] = "yes" if pair.distinguishable else "no"
            rows.append(row)
        if rows:
            caption = f"The seeds' slopes per {unit} compared: Welch intervals and permutation tests."
            yield Table(f"pairs-per-{unit}", caption, pd.DataFrame(rows))
