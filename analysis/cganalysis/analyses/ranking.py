"""Whether the candidates that an attribution study ranks first beat others, on examples that the ranking never saw."""

from collections.abc import Iterator

import numpy as np

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import word_direction, word_evidence
from cganalysis.analyses.confirmation import load_named_cell
from cganalysis.analyses.plots import StripPlot
from cganalysis.analyses.specs import Ranking
from cganalysis.analyses.values import make_p_columns, to_percent, to_points
from cganalysis.results.runs import Runs
from cganalysis.stats import Estimate, NotEstimable
from cganalysis.stats.estimates import CannotEstimate, require
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "The ranked manifest, against others of its size"


def sections(spec: Ranking, runs: Runs) -> Iterator[Section]:
    try:
        yield _compare(spec, runs, runs.metric(spec.metric))
    except CannotEstimate as reason:
        yield Section(runs, TITLE, [f"The comparison is {NotEstimable(str(reason))}."], data={})


def _compare(spec: Ranking, runs: Runs, metric: Metric) -> Section:
    scores, examples = {}, 0
    for name in (spec.ranked, *spec.against):
        outcomes = load_named_cell(runs, name, metric, spec.examples)
        held_back = outcomes.find_held_back()
        scores[name], examples = outcomes.correct[:, held_back].mean(axis=1), int(held_back.sum())
    means = {name: require(stats.mean(own, share=True, examples=examples)) for name, own in scores.items()}
    differences = {
        name: require(stats.contrast(scores[spec.ranked], scores[name], share=True, examples=examples))
        for name in spec.against
    }
    family = Family(difference.p for difference in differences.values())
    findings = []
    for name, difference in differences.items():
        seeds = len(scores[spec.ranked]), len(scores[name])
        findings.append(
            f"On {examples:,} examples that the ranking never saw, {_word_verdict(difference, metric, name, family)}: "
            f"{means[spec.ranked].value:.1%} against {means[name].value:.1%}, a difference of {to_points(difference)} "
            f"({word_evidence(difference, family, seeds)})."
        )
    mean_rows = [
        {
            "manifest": name,
            "seeds": mean.n,
            "rows": round(np.mean(runs.select({"cell": [name]}).values("manifest_size"))),
            metric.label: to_percent(mean),
        }
        for name, mean in means.items()
    ]
    difference_rows = [
        {"ranked, less": name, "difference": to_points(difference)}
        | make_p_columns(difference.p, family)
        | {"verdict": word_direction(difference, family)}
        for name, difference in differences.items()
    ]
    strips = {name: ((100 * own).tolist(), to_percent(means[name])) for name, own in scores.items()}
    blocks: list[Block] = [
        Figure("ranking", "A dot is a seed, and a diamond is the mean.", StripPlot(strips, f"{metric.label} (%)")),
        Table("ranking-means", "Means on the examples that were held back, with 95% Wilson intervals.", mean_rows),
        Table("ranking-differences", "Differences with 95% intervals, by Welch's t.", difference_rows),
    ]
    return Section(
        runs, TITLE, findings, blocks, data={"examples": examples, "means": means, "differences": differences}
    )


def _word_verdict(difference: Estimate, metric: Metric, other: str, family: Family) -> str:
    if difference.sign == 0:
        return f"the seeds show no clear difference in {metric.label} between the ranked manifest and {other} ones"
    side = "higher" if difference.sign > 0 else "lower"
    return f"{metric.label} is {side} with the ranked manifest than with {other} ones{family.caveat(difference.p)}"
