"""The answer of `cganalysis audit`."""

from collections.abc import Mapping, Sequence
from statistics import median

from cganalysis.printouts.shared import Answer, figure, limits, prose, table, value_and_interval
from cganalysis.results import Results
from cganalysis.stats import (
    Audit,
    Cardinality,
    Claim,
    Maybe,
    NotEstimable,
    NullCalibration,
    Pair,
    SchemeSweep,
    Slope,
    Trend,
)
from cganalysis.stats.estimates import label
from cganalysis.stats.wording import number


def answer(results: Results, metric: str, margin: float, resamples: int) -> Answer:
    for needed in ("n_unique", "seed"):
        results.column(needed)
    audit = results.audit(metric, margin, resamples)
    notes = [*results.notes, *audit.notes]
    trends = {name: trend for name, trend in audit.trends.items() if isinstance(trend, Trend)}
    paragraphs = [prose(f"{name}: {trend}.") for name, trend in audit.trends.items() if name not in trends]
    if not trends:
        return Answer(
            audit, paragraphs or [f"The audit is not estimable, because no run has a value of {metric}."], notes
        )
    paragraphs += [
        *_trends(audit.metric, trends),
        "Step 1. The benchmarks' own measures",
        _benchmarks(audit),
        _counts("templates", audit.templates),
        "Step 2. The unified signature",
        _counts("signatures", audit.signatures),
        _slopes("% of headroom per signature", {name: trend.per_signature for name, trend in trends.items()}),
        _slopes("pp per ln N_unique", {name: trend.per_log_n for name, trend in trends.items()}),
        "Step 3. Other buckets and definitions, in % of headroom per signature",
        _sweep("bucket schemes", audit.schemes),
        _sweep("definitions", audit.definitions),
        "Step 4. Null calibration, and tests on the seeds' own slopes",
        _null(audit.null),
        _pairs("per signature", audit.pairs_per_signature),
        _pairs("per ln N_unique", audit.pairs_per_log_n),
        _claims("Robust claims", audit.robust),
        _claims("Fragile claims", audit.fragile),
    ]
    return Answer(audit, paragraphs, notes)


def _trends(metric: str, trends: Mapping[str, Trend]) -> list[str]:
    header = ["data set", "N_unique", "seeds", f"{metric} (%)", "gain (pp)", "95% CI", "closed headroom (%)", "95% CI"]
    rows = [
        [
            name,
            f"{label(trend.low_n)} to {label(trend.high_n)}",
            str(trend.gain.n),
            number(trend.baseline, "%"),
            *value_and_interval(trend.gain, "pp"),
            *value_and_interval(trend.closed_headroom, "%"),
        ]
        for name, trend in trends.items()
    ]
    verdicts = [prose(f"{name}: {trend.verdict}; {trend.reason}.") for name, trend in trends.items()]
    return [table(header, rows, 2), "\n".join(verdicts)]


def _benchmarks(audit: Audit) -> str:
    lines = []
    for name, benchmark in audit.benchmarks.items():
        lines.append(f"{name}: {benchmark['construct']}" + (f" ({benchmark['note']})" if benchmark["note"] else ""))
        lines += [prose(phrase, f"  {measure + ':':<10}") for measure, phrase in benchmark["measures"].items()]
    return "\n".join(lines)


def _counts(what: str, found: Maybe[Cardinality]) -> str:
    if isinstance(found, NotEstimable):
        return prose(f"The counts of {what} are {found}.")
    rows = [
        [name, f"{levels[min(levels)]:.1f}", f"{levels[max(levels)]:.1f}", f"{found.growth[name]:.2f}x"]
        for name, levels in found.counts.items()
    ]
    lines = [table(["data set", f"{what} at the least N", "at the most", "growth"], rows)]
    if not isinstance(found.spread, NotEstimable):
        lines.append(f"Spread at N_unique {label(found.common_n)}: {found.spread:.3g}x.")
    if not isinstance(found.published_spread, NotEstimable):
        lines.append(f"Spread at each one's largest N_unique, as published: {found.published_spread:.3g}x.")
    return "\n".join(lines)


def _slopes(unit: str, slopes: Mapping[str, Maybe[Slope]]) -> str:
    def row(slope: Maybe[Slope]) -> list[Maybe[str]]:
        if isinstance(slope, NotEstimable):
            return [slope] * 3
        return [*value_and_interval(slope.estimate, "%"), limits(slope.published_interval, "%")]

    header = ["data set", unit, "95% CI", "bootstrap, as published"]
    return table(header, ([name, *row(slope)] for name, slope in slopes.items()))


def _sweep(what: str, sweep: Maybe[SchemeSweep]) -> str:
    if isinstance(sweep, NotEstimable):
        return prose(f"The sweep of {what} is {sweep}.")
    rows: list[list[Maybe[str]]] = []
    for name, slopes in sweep.slopes.items():
        values = [slope for slope in slopes.values() if not isinstance(slope, NotEstimable)]
        reasons = [slope for slope in slopes.values() if isinstance(slope, NotEstimable)]
        summary = [number(pick(values), "%") if values else reasons[0] for pick in (min, median, max)]
        rows.append([name, f"{len(values)} of {len(slopes)}", *summary])
    text = table(["data set", f"{what} with a slope", "least", "median", "most"], rows)
    if isinstance(sweep.ranking_kept, NotEstimable):
        return text
    return text + "\n" + prose(f"{' > '.join(sweep.ranking)} holds under {sweep.ranking_kept:.0%} of them.")


def _null(null: Maybe[NullCalibration]) -> str:
    if isinstance(null, NotEstimable):
        return prose(f"The null calibration is {null}.")
    share = null.baseline_share
    return prose(
        f"{null.largest} closes {null.observed:.3f} times as much headroom as {null.smallest}: {null.from_gain:.3f} "
        f"from the gains times {null.from_baseline:.3f} from the baselines. The baselines' share, on the log scale, "
        f"is {share if isinstance(share, NotEstimable) else f'{share:.0%}'}. As published, it would be "
        f"{null.published_null:.2f} / {null.observed:.2f} = {null.published_share:.0%}, a ratio that is "
        f"{1 / null.observed:.0%} even with equal baselines."
    )


def _pairs(unit: str, pairs: Mapping[tuple[str, str], Maybe[Pair]]) -> str:
    def row(pair: Maybe[Pair]) -> list[Maybe[str]]:
        if isinstance(pair, NotEstimable):
            return [pair] * 5
        ps = pair.permutation.p, pair.permutation.least_p, pair.p_holm, pair.difference.p
        return [*map(figure, ps), "yes" if pair.distinguishable else "no"]

    header = [f"slopes {unit}", "permutation p", "least possible", "Holm p", "Welch p", "distinguishable"]
    return table(header, ([" and ".join(names), *row(pair)] for names, pair in pairs.items())) if pairs else ""


def _claims(title: str, claims: Sequence[Claim]) -> str:
    lines = [f"{prose(claim.text, '- ')}\n{prose(claim.evidence, '    ')}" for claim in claims]
    return "\n".join([title, *(lines or ["None."])])
