"""Sorts what an audit's numbers suggest into the claims that passed every check, and the rest.

These are the only findings that `stats` puts into words, since `Audit.robust` and `Audit.fragile` hold them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from cganalysis.stats.audit_steps import Cardinality, NullCalibration, Pair, SchemeSweep
from cganalysis.stats.estimates import ALPHA, Estimate, Interval, Maybe, NotEstimable, label
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.trends import Slope, Trend

STABLE = 0.95
"""The fraction of a sweep's schemes that must agree."""
CLOSE = 1.25
"""Slopes or counts within this factor of each other count as the same."""
LOW = 0.15
"""A flat score under this is called a floor. The one that Henry (2026) reports on CFQ is 10.6%."""

Pairs = Mapping[tuple[str, str], Maybe[Pair]]


@dataclass(frozen=True)
class Claim:
    """A sentence about the results, and the numbers for or against it."""

    text: str
    evidence: str


@dataclass(frozen=True)
class Audit:
    """The trend of each data set, the four steps that compare them, and the claims that follow."""

    metric: str
    trends: dict[str, Maybe[Trend]]
    benchmarks: dict[str, Mapping[str, Any]]
    """Step 1: the `construct` of each data set's pairs, and what its `measures` count."""
    templates: Maybe[Cardinality]
    """Step 1: each benchmark's own measure of diversity."""
    signatures: Maybe[Cardinality]
    """Step 2: the counts of unified signatures."""
    schemes: Maybe[SchemeSweep]
    """Step 3: the 44 bucket schemes."""
    definitions: Maybe[SchemeSweep]
    """Step 3: other readings of the measures."""
    null: Maybe[NullCalibration]
    """Step 4: how much of the spread in closed headroom is arithmetic."""
    pairs_per_signature: dict[tuple[str, str], Maybe[Pair]]
    pairs_per_log_n: dict[tuple[str, str], Maybe[Pair]]
    robust: tuple[Claim, ...] = ()
    fragile: tuple[Claim, ...] = ()
    notes: tuple[str, ...] = ()
    """Which runs were left out, and what else differs between them."""


Judged = Iterator[tuple[bool, Claim]]
"""Claims, each with whether it passed its checks."""


def list_ps(audit: Audit) -> list[Maybe[float]]:
    """Return the p of each gain, and of its lead over longer training. Pairs of slopes are corrected apart."""
    trends = [found for found in audit.trends.values() if found]
    return [estimate.p for found in trends for estimate in (found.gain, found.lead) if estimate]


def add_claims(audit: Audit) -> Audit:
    """Return the audit with its robust claims and its fragile ones. A check that could not be made counts as failed."""
    family = Family(list_ps(audit))
    trends = {name: found for name, found in audit.trends.items() if found}
    sweeps = {"bucket schemes": audit.schemes, "definitions": audit.definitions}
    judged = [claim for name, found in trends.items() for claim in _judge_gain(name, audit.metric, found, family)]
    judged += _judge_orders("per log N_unique", audit.pairs_per_log_n, {})
    if sum(isinstance(found.per_signature, Slope) for found in trends.values()) > 1:
        judged += _judge_orders("per signature", audit.pairs_per_signature, sweeps)
    judged += [claim for name, found in trends.items() for claim in _judge_slope(name, found, sweeps)]
    judged += [*_judge_headroom(audit.null, trends), *_judge_measures(audit.benchmarks, audit.templates)]
    robust = tuple(claim for passed, claim in judged if passed)
    fragile = tuple(claim for passed, claim in judged if not passed)
    return replace(audit, robust=robust, fragile=fragile)


def _judge_gain(name: str, metric: str, trend: Trend, family: Family) -> Judged:
    span = f"from N_unique {label(trend.low_n)} to {label(trend.high_n)}"
    gain = f"The gain {span} is {_word_estimate(trend.gain)}"
    if trend.verdict == "flat floor":
        yield True, Claim(f"On {name}, {metric} stays {describe_flat(trend)}.", f"{gain}: {trend.reason}.")
        return
    if trend.gain.value:
        verb = "raise" if trend.gain.value > 0 else "lower"
        and_updates = ", with the extra updates that they bring," if trend.held == "exposure" else ""
        text = f"On {name}, more unique examples{and_updates} {verb} {metric}."
        yield family.survives(trend.gain.p), Claim(text, gain + _word_caveat(trend.gain, family))
    if isinstance(trend.lead, Estimate) and isinstance(trend.exposure_gain, Estimate):
        if trend.lead.value > 0:
            ahead, behind, winner = "N_unique", str(trend.held), trend.gain
        else:
            ahead, behind, winner = str(trend.held), "N_unique", trend.exposure_gain
        evidence = (
            f"Over the ranges tested, the gain from N_unique less that from {trend.held} is "
            f"{_word_estimate(trend.lead)}{_word_caveat(trend.lead, family)} "
            f"The gain from {ahead} alone is {_word_estimate(winner)}."
        )
        if winner.value > 0 and trend.lead.value:
            text = f"On {name}, raising {ahead} does more for {metric} than raising {behind}."
            yield family.survives(trend.lead.p) and winner.sign > 0, Claim(text, evidence)


def describe_flat(trend: Trend) -> str:
    """A flat score is called a floor only if it is low, or near the best constant output's."""
    at_floor = trend.baseline < LOW or (trend.flat and trend.flat.near_a_limit)
    return "on a flat floor" if at_floor else "flat"


def _word_caveat(estimate: Estimate, family: Family) -> str:
    """The end of a sentence that gives an estimate."""
    caveat = family.caveat(estimate.p)
    return f", which is clear of zero{caveat}." if caveat else "."


def _judge_orders(unit: str, pairs: Pairs, sweeps: Mapping[str, Maybe[SchemeSweep]]) -> Judged:
    passed = {}
    for (first, second), pair in pairs.items():
        if isinstance(pair, NotEstimable):
            passed[first, second] = False
            yield False, Claim(f"The slopes {unit} of {first} and {second} differ.", f"The test is {pair}.")
            continue
        evidence = [f"Permutation p = {pair.p_holm:.3g} after Holm's correction"]
        if pair.least_p_holm >= ALPHA:
            evidence[0] += f", and so few seeds cannot give less than {pair.least_p_holm:.2g}"
        elif pair.p_holm < ALPHA and not pair.distinguishable:
            evidence[0] += ", but Welch's test, which allows for unequal noise, does not agree after its correction"
        stable = True
        for kind, sweep in sweeps.items():
            kept = sweep.pairs_kept.get((first, second)) if sweep else None
            evidence.append(f"not tried under other {kind}" if kept is None else f"holds under {kept:.0%} of {kind}")
            if kept is None or kept < STABLE:
                stable = False
        passed[first, second] = pair.distinguishable and pair.difference.value > 0 and stable
        yield passed[first, second], Claim(f"The slope {unit} is steeper on {first} than on {second}.", _join(evidence))
    ranking = list(dict.fromkeys(name for pair in pairs for name in pair))
    if len(ranking) > 2 and all(isinstance(pair, Pair) for pair in pairs.values()):
        steps = [passed[pair] for pair in pairwise(ranking)]
        evidence = [f"Of its {len(steps)} steps, {sum(steps)} {'is' if sum(steps) == 1 else 'are'} robust"]
        for kind, sweep in sweeps.items():
            if isinstance(sweep, SchemeSweep) and sweep.ranking == tuple(ranking):
                evidence.append(f"the whole order holds under {sweep.ranking_kept:.0%} of {kind}")
        yield all(steps), Claim(f"By slope {unit}, {' > '.join(ranking)}.", _join(evidence))


def _judge_slope(name: str, trend: Trend, sweeps: Mapping[str, Maybe[SchemeSweep]]) -> Judged:
    if isinstance(trend.per_signature, NotEstimable) or trend.verdict == "flat floor" or trend.gain.value <= 0:
        return
    slope = trend.per_signature.estimate
    evidence = [f"The slope is {_word_estimate(slope, '%', sign='')}"]
    ends = () if isinstance(slope.interval, NotEstimable) else slope.interval
    stable = bool(ends) and all(1 / CLOSE <= end / slope.value <= CLOSE for end in ends)
    for kind, sweep in sweeps.items():
        others = list(sweep.slopes.get(name, {}).values()) if isinstance(sweep, SchemeSweep) else []
        values = [other for other in others if not isinstance(other, NotEstimable)]
        if not values:
            evidence.append(f"none under other {kind}")
            stable = False
            continue
        fraction_close = sum(1 / CLOSE <= value / slope.value <= CLOSE for value in values) / len(others)
        evidence.append(f"{100 * min(values):.3g}% to {100 * max(values):.3g}% under other {kind}")
        if len(values) < len(others):
            evidence[-1] += f", and undefined under {len(others) - len(values)}"
        if fraction_close < STABLE:
            stable = False
    text = f"On {name}, each new signature closes about {100 * slope.value:.2g}% of the headroom."
    yield stable, Claim(text, _join(evidence))


def _judge_headroom(null: Maybe[NullCalibration], trends: Mapping[str, Trend]) -> Judged:
    if isinstance(null, NotEstimable) or isinstance(null.baseline_share, NotEstimable):
        return
    larger, smaller = trends[null.largest], trends[null.smallest]
    gains_apart = _is_clearly_above(larger.gain, smaller.gain)
    apart = gains_apart and _is_clearly_above(larger.closed_headroom, smaller.closed_headroom)
    text = f"{null.largest} closes more of its headroom than {null.smallest} because it gains more, not by arithmetic."
    evidence = (
        f"The ratio {null.observed:.2f} is {null.from_gain:.2f} from the gains times {null.from_baseline:.2f} from "
        f"the baselines, and the intervals of gain and of closed headroom are {'' if apart else 'not '}both apart."
    )
    yield apart and null.baseline_share < 0.5, Claim(text, evidence)


def _is_clearly_above(a: Maybe[Estimate], b: Maybe[Estimate]) -> bool:
    upper, lower = a.interval if a else None, b.interval if b else None
    return isinstance(upper, Interval) and isinstance(lower, Interval) and upper.low > lower.high


def _judge_measures(benchmarks: Mapping[str, Mapping[str, Any]], templates: Maybe[Cardinality]) -> Judged:
    if isinstance(templates, NotEstimable) or isinstance(templates.published_spread, NotEstimable):
        return
    spread = templates.spread or templates.published_spread
    where = f"N_unique {label(templates.common_n)}" if templates.spread else "their largest N_unique"
    constructs = {benchmarks.get(name, {}).get("construct") for name in templates.counts}
    same = len(constructs) == 1 and None not in constructs
    pairs = "one construct" if same else "different constructs"
    if None in constructs:
        pairs = "of unknown construct"
    evidence = f"Their counts of templates differ {spread:.3g}-fold at {where}, and their pairs are {pairs}."
    yield same and spread <= CLOSE, Claim("The benchmarks' own measures of diversity are on one scale.", evidence)


def _word_estimate(estimate: Estimate, unit: str = " pp", sign: str = "+") -> str:
    """An estimated proportion, or a difference of two, in percent, with its interval."""

    def text(fraction: float) -> str:
        percent = round(100 * fraction, 10) + 0.0  # Adding zero turns -0.0 into 0.0.
        decimals = max(1 - math.floor(math.log10(abs(percent) or 1)), 2)
        return f"{percent:{sign}.{decimals}f}"

    if isinstance(estimate.interval, NotEstimable):
        return f"{text(estimate.value)}{unit} (its interval is {estimate.interval})"
    return f"{text(estimate.value)}{unit} (95% CI {' to '.join(map(text, estimate.interval))})"


def _join(parts: list[str]) -> str:
    return "; ".join(parts) + "."
