"""Slopes across data sets, and the four-step audit of what they can support."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Bullets, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import Comparison, word_direction
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.plots import MeanPlot, StripPlot
from cganalysis.analyses.specs import Audit
from cganalysis.analyses.values import Value, get_field, make_p_columns, to_p_value, to_percent, to_points, to_value
from cganalysis.results import sweeps
from cganalysis.results.columns import LENGTH_UNIT
from cganalysis.results.grouping import split_panels
from cganalysis.results.measured import choose_metric, explain_missing, may_be_proportion
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_number, pluralize
from cganalysis.stats import Maybe, NotEstimable, SchemeSweep, Trend
from cganalysis.stats.claims import describe_flat, list_ps
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Across data sets"
RANGE: dict[str, Any] = {"least": min, "median": median, "most": max}
NO_D = NotEstimable("the scores are averaged over several cells")


def sections(spec: Audit, runs: Runs) -> Iterator[Section | Draft]:
    why = explain_missing(runs, spec.metric)
    if not why and not may_be_proportion(runs, runs.metric(spec.metric)):
        why = f"{spec.metric} is not a proportion"
    if why:
        yield Section(runs, TITLE, [f"The audit is {NotEstimable(why)}."])
        return
    # The cells of another trainer's file were numbered for the report, and that number is no setting.
    audited = runs if LENGTH_UNIT in runs.frame else replace(runs, frame=runs.frame.drop(columns="cell"))
    yield draft_audit(runs, runs.metric(spec.metric), sweeps.audit(audited, spec.metric))


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    metric = choose_metric(runs) if explain_missing(runs, "ta") else runs.metric("ta")
    found = [
        each.frame
        for each in split_panels(runs)
        if len(each.levels("n_unique")) > 1 and not explain_missing(each, metric.name)
    ]
    if len({rows["dataset"].iloc[0] for rows in found}) < 2 or not metric.is_share:
        return
    if len(found) <= MAX_PANELS:
        yield from sections(Audit.model_construct(metric=metric.name), replace(runs, frame=pd.concat(found)))
    else:
        note = f"There are {len(found)} sweeps of N_unique. Choose some with `cganalysis audit --where`."
        yield Section(runs, TITLE, blocks=[note])


def draft_audit(runs: Runs, metric: Metric, audit: stats.Audit) -> Draft:
    """An audit as two sections: the trends, and then the four steps with the claims that they support.

    The first section's data are the audit, with the equal-updates controls among its notes.
    """
    found = {
        name: replace(runs, frame=rows) for name, rows in sweeps.find_sweeps(runs).items() if audit.trends.get(name)
    }
    controls = {name: find_control(sweep, metric) for name, sweep in found.items()}

    def write(family: Family) -> Iterator[Section]:
        notes = [each.write_sentence(family, f" on {name}").strip() for name, each in controls.items() if each.needed]
        return _write_sections(runs, metric, audit, notes, family)

    return Draft(list_ps(audit), write)


def _write_sections(
    runs: Runs, metric: Metric, audit: stats.Audit, controls: list[str], family: Family
) -> Iterator[Section]:
    data = replace(audit, notes=(*audit.notes, *controls))
    if not metric.higher_is_better:
        metric = metric._replace(label=f"one minus {metric.label}")
    trends = {name: trend for name, trend in audit.trends.items() if trend}
    findings = [_word_trend(name, trend, metric, family) for name, trend in trends.items()]
    findings += [f"The trend on {name} is {trend}." for name, trend in audit.trends.items() if not trend]
    if not trends:
        finding = " ".join(findings) or f"The audit is {NotEstimable(explain_missing(runs, metric.name))}."
        yield Section(runs, TITLE, [finding], data=data)
        return
    quantities = [Quantity("rank stability", to_percent(get_field(audit.schemes, "ranking_kept")), runs.frame)]
    for name, rows in sweeps.find_sweeps(runs).items():
        if name in trends:
            trend = trends[name]
            quantities.append(Quantity("slope", to_percent(get_field(trend.per_signature, "estimate")), rows))
            quantities.append(Quantity("headroom", to_percent(trend.closed_headroom), rows))
    blocks: list[Block] = [
        *_draw_curves(audit, trends, metric),
        _tabulate_trends(trends, family),
        _tabulate_slopes(trends),
    ]
    yield Section(runs, TITLE, [" ".join(findings), *controls, *audit.notes], blocks, quantities, data)
    steps = [
        *_tabulate_measures(audit),
        *_describe_schemes(audit, trends),
        _tabulate_null(audit.null),
        *_tabulate_pairs(audit, family.exploratory),
    ]
    if family.exploratory:
        yield Section(runs, "The audit's steps", blocks=steps, is_continuation=True)
        return
    finding = (
        f"Of the {pluralize(len(audit.robust) + len(audit.fragile), 'claim')} that these results suggest, "
        f"{len(audit.robust)} passed every check, and {len(audit.fragile)} did not."
    )
    blocks = [
        Bullets(name, [f"{claim.text} {claim.evidence}" for claim in claims] or ["None."])
        for name, claims in (("Robust claims", audit.robust), ("Fragile claims", audit.fragile))
    ]
    if controls:
        blocks.append(Bullets("What a gain from N_unique includes", controls))
    yield Section(runs, "The audit: which claims hold", [finding], [*blocks, *steps], is_continuation=True)


def _word_trend(name: str, trend: Trend, metric: Metric, family: Family) -> str:
    means = tuple(Value(trend.scores[size].value, percent=True) for size in (trend.high_n, trend.low_n))
    high, low = (f"N_unique {format_number(size)}" for size in (trend.high_n, trend.low_n))
    gain = Comparison(metric, trend.gain, NO_D, means=means)
    text = f"On {name}, {gain.write_sentence(family, metric.label, 'at', high, low)}"
    if family.exploratory:
        return text
    if trend.verdict == "flat floor":
        return f"{text} It stays {describe_flat(trend)}: {trend.reason}."
    if trend.gain.sign > 0 and trend.lead and not (trend.flat and trend.flat.within_margin):
        return f"{text} {capitalize(trend.reason)}{family.caveat(trend.lead.p)}."
    return text


def _get_bootstrap_interval(slope: Maybe[stats.Slope], *, signed: bool = False) -> Maybe[Value]:
    if not slope or not slope.published_interval:
        return get_field(slope, "published_interval")
    return Value(slope.estimate.value, *slope.published_interval, percent=True, signed=signed)


def _tabulate_trends(trends: dict[str, Trend], family: Family) -> Table:
    rows = []
    for name, trend in trends.items():
        row: dict[str, Any] = {
            "data set": name,
            "N_unique": f"{format_number(trend.low_n)} to {format_number(trend.high_n)}",
            "seeds": trend.gain.n,
            "from": to_percent(trend.baseline),
            "gain": to_points(trend.gain),
            **make_p_columns(trend.gain.p, family),
            "gain from longer training": to_points(trend.exposure_gain),
        }
        if not family.exploratory:
            row["pattern"] = f"replicates: {trend.reason}" if trend.verdict == "replicates" else trend.reason
        rows.append(row)
    caption = "The gain from more distinct examples, averaged over the lengths of training, with 95% Welch intervals."
    return Table("trends", caption, rows)


def _tabulate_slopes(trends: dict[str, Trend]) -> Table:
    rows = [
        {
            "data set": name,
            "per ln N_unique": to_points(get_field(trend.per_log_n, "estimate")),
            "its bootstrap": _get_bootstrap_interval(trend.per_log_n, signed=True),
            "closed headroom": to_percent(trend.closed_headroom),
            "signatures gained": to_value(trend.dose),
            "headroom per signature": to_percent(get_field(trend.per_signature, "estimate")),
            "by bootstrap": _get_bootstrap_interval(trend.per_signature),
        }
        for name, trend in trends.items()
    ]
    caption = (
        "Slopes, from each seed's own gain, with t or Fieller intervals. The percentile bootstrap's are too narrow "
        "with few seeds."
    )
    return Table("slopes", caption, rows)


def _draw_curves(audit: stats.Audit, trends: dict[str, Trend], metric: Metric) -> Iterator[Figure]:
    def plot(doses: dict[str, dict[float, float]], label: str) -> MeanPlot:
        curves = {
            name: [(doses[name][n], to_percent(mean)) for n, mean in trend.scores.items() if n in doses.get(name, {})]
            for name, trend in trends.items()
        }
        return MeanPlot(curves, label, metric)

    what = f"Mean {metric.label}, with 95% Wilson intervals, against"
    sizes = {name: {size: size for size in trend.scores if size > 0} for name, trend in trends.items()}
    yield Figure("sizes", f"{what} N_unique.", plot(sizes, "N_unique"))
    if audit.signatures:
        caption = f"{what} the mean count of unified signatures at each N_unique."
        yield Figure("signatures", caption, plot(audit.signatures.counts, "distinct signatures in the manifest"))


def _tabulate_measures(audit: stats.Audit) -> Iterator[Block]:
    rows = [{"data set": name, "construct": b["construct"], **b["measures"]} for name, b in audit.benchmarks.items()]
    if rows:
        yield Table("measures", "Step 1. What each benchmark's own measures count.", rows)
    for step, (name, found) in enumerate({"templates": audit.templates, "signatures": audit.signatures}.items(), 1):
        if isinstance(found, NotEstimable):
            yield f"Step {step}. The count of {name} is {found}."
            continue
        rows = [
            {
                "data set": data_set,
                "at the least N_unique": Value(counts[min(counts)]),
                "at the most": Value(counts[max(counts)]),
                "growth": Value(found.growth[data_set]),
            }
            for data_set, counts in found.counts.items()
        ]
        caption = f"Step {step}. The mean count of distinct {name} in a manifest."
        if found.spread:
            caption += (
                f" At N_unique {format_number(found.common_n)}, the data sets differ {to_value(found.spread)}-fold."
            )
        if found.published_spread:
            caption += f" At each one's own largest N_unique, they differ {to_value(found.published_spread)}-fold."
        yield Table(name, caption, rows)


def _describe_schemes(audit: stats.Audit, trends: dict[str, Trend]) -> Iterator[Block]:
    """Yield step 3: why a sweep is missing, then each sweep's figure, and then its tables."""
    both = {"bucket schemes": audit.schemes, "definitions of the measures": audit.definitions}
    yield from (f"Step 3. The sweep of {name} is {sweep}." for name, sweep in both.items() if not sweep)
    known = {name: sweep for name, sweep in both.items() if sweep}
    yield from (_draw_sweep(name, sweep, trends) for name, sweep in known.items())
    for name, sweep in known.items():
        yield from _tabulate_sweep(name, sweep)


def _draw_sweep(name: str, sweep: SchemeSweep, trends: dict[str, Trend]) -> Figure:
    strips = {
        data_set: (slopes, to_percent(get_field(trends[data_set].per_signature, "estimate")))
        for data_set, slopes in _list_slopes(sweep).items()
    }
    caption = (
        f"Step 3. Closed headroom per signature under other {name}. A dot is a scheme that gives a slope, and the "
        "diamond is the default scheme."
    )
    return Figure(f"slopes-{name.split()[0]}", caption, StripPlot(strips, "Closed headroom per signature (%)"))


def _tabulate_sweep(name: str, sweep: SchemeSweep) -> Iterator[Table]:
    schemes = list(next(iter(sweep.slopes.values())))
    opening, slug = "Step 3. Closed headroom per signature under", name.split()[0]
    rows = []
    for data_set, slopes in _list_slopes(sweep).items():
        row: dict[str, Any] = {"data set": data_set, "with a slope": len(slopes)}
        for column, summarize in RANGE.items():
            row[column] = to_percent(summarize(slopes) / 100) if slopes else sweep.slopes[data_set][schemes[0]]
        rows.append(row)
    caption = f"{opening} {len(schemes)} other {name}."
    if not isinstance(sweep.ranking_kept, NotEstimable):
        caption += f" The order {' > '.join(sweep.ranking)} holds under {sweep.ranking_kept:.0%} of them."
    yield Table(f"range-{slug}", caption, rows)
    rows = [
        {"scheme": scheme} | {data_set: to_percent(slopes[scheme]) for data_set, slopes in sweep.slopes.items()}
        for scheme in schemes
    ]
    yield Table(f"slopes-{slug}", f"{opening} each of the {name}.", rows, folded=True)


def _list_slopes(sweep: SchemeSweep) -> dict[str, list[float]]:
    """The slopes that each data set has, in percent."""
    return {
        name: [100 * x for x in own.values() if not isinstance(x, NotEstimable)] for name, own in sweep.slopes.items()
    }


def _tabulate_null(null: Maybe[stats.NullCalibration]) -> Block:
    if isinstance(null, NotEstimable):
        return f"Step 4. The null calibration is {null}."
    rows = {
        f"closed headroom, {null.largest} over {null.smallest}": to_value(null.observed),
        "the factor from their gains": to_value(null.from_gain),
        "the factor from their baselines": to_value(null.from_baseline),
        "the baselines' part, on the log scale": to_percent(null.baseline_share),
        "the null spread, if every data set gained as much": to_value(null.published_null),
        "the null spread over the observed one": to_percent(null.published_share),
        "that ratio if the baselines were equal": to_percent(1 / null.observed),
    }
    caption = "Step 4. How much of the spread in closed headroom is arithmetic. The two factors multiply to it exactly."
    return Table("null", caption, [{"quantity": name, "value": found} for name, found in rows.items()])


def _tabulate_pairs(audit: stats.Audit, exploratory: bool) -> Iterator[Table]:
    for unit, pairs in (("ln N_unique", audit.pairs_per_log_n), ("signature", audit.pairs_per_signature)):
        rows, family = [], Family(pair.difference.p for pair in pairs.values() if pair)
        for names, pair in pairs.items():
            row: dict[str, Any] = {
                "pair": " against ".join(names),
                "difference": to_points(get_field(pair, "difference")),
            }
            if pair and not exploratory:
                row |= {"Welch p": to_p_value(pair.difference.p), "verdict": word_direction(pair.difference, family)}
                ps = {"p": pair.permutation.p, "least p": pair.permutation.least_p}
                ps |= {"Holm p": pair.p_holm, "least possible": pair.least_p_holm}
                row |= {name: to_p_value(p) for name, p in ps.items()}
                row["both tests hold"] = "yes" if pair.distinguishable else "no"
            rows.append(row)
        if rows:
            caption = f"The seeds' slopes per {unit} compared, by Welch's t."
            if not exploratory:
                caption += (
                    " The other columns are of permutation tests, with their least p. Both tests are then corrected."
                )
            yield Table(f"pairs-per-{unit}", caption, rows)
