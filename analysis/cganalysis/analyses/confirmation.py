"""Whether leaving a candidate out, on fresh seeds, has the effect that an attribution study predicted."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import word_seeds
from cganalysis.analyses.plots import AgreementPlot
from cganalysis.analyses.specs import Confirmation, Prediction
from cganalysis.analyses.values import Value, get_field, make_p_columns, to_points
from cganalysis.results.attribution import Outcomes, load_outcomes
from cganalysis.results.runs import Runs
from cganalysis.results.wording import pluralize, truncate
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import CannotEstimate, estimator, require
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "The links, tested on fresh seeds"
CONFIRMED = "confirmed"
MAX_TEXT = 200


class Measured(NamedTuple):
    with_it: float
    without: float
    effect: Estimate
    seeds: tuple[int, int]


def sections(spec: Confirmation, runs: Runs) -> Iterator[Section]:
    metric = runs.metric(spec.metric)
    tests = [(prediction, _measure(spec, prediction, runs, metric)) for prediction in spec.predictions]
    finished = [(prediction, measured) for prediction, measured in tests if not isinstance(measured, NotEstimable)]
    if not finished:
        yield Section(runs, TITLE, [f"The confirmation is {tests[0][1]}."], data=[])
        return
    family = Family(measured.effect.p for _, measured in finished)
    verdicts = [_judge(prediction, measured, family) for prediction, measured in tests]
    confirmed = [verdict for verdict in verdicts if str(verdict).startswith(CONFIRMED)]
    predictions = pluralize(len(tests), "prediction")
    finding = (
        f"On fresh seeds, leaving the candidate out confirms {len(confirmed)} of {predictions}, "
        f"and {confirmed.count(CONFIRMED)} after correcting for their number ({word_seeds(finished[0][1].seeds)})."
    )
    caption = (
        f"The effect on {metric.label} over each candidate's linked examples: all candidates, less all but that one. "
        "The intervals are Welch's, at 95%. A prediction is confirmed if the interval is on its side of zero."
    )
    rows, data = [], []
    for (prediction, measured), verdict in zip(tests, verdicts, strict=True):
        rows.append(_make_row(prediction, measured, family) | {"verdict": verdict})
        about = {"train_source": prediction.candidate, "examples": prediction.examples, "predicted": prediction.effect}
        data.append(about | {"measured": get_field(measured, "effect"), "verdict": verdict})
    blocks: list[Block] = [
        _draw_agreement(finished),
        Table("confirmation", caption, rows),
        "The prediction is for half of the other candidates, and the test has them all. So an effect is smaller than "
        "predicted if another candidate teaches the same, and larger if it needs another.",
    ]
    yield Section(runs, TITLE, [finding], blocks, data=data)


def load_named_cell(runs: Runs, name: str, metric: Metric, set_name: str) -> Outcomes:
    """Return the outcomes of a follow-up grid's cell, which must have been scored on the study's examples."""
    outcomes = load_outcomes(runs.select({"cell": [name]}), metric)
    if outcomes.set_name != set_name:
        raise CannotEstimate("these runs were scored on other examples than the study was")
    return outcomes


@estimator
def _measure(spec: Confirmation, prediction: Prediction, runs: Runs, metric: Metric) -> Measured:
    sides = [load_named_cell(runs, name, metric, spec.examples) for name in (spec.baseline, prediction.cell)]
    if max(prediction.examples) >= len(sides[0].examples):
        raise CannotEstimate(f"the evaluation set has no example {max(prediction.examples)}")
    with_it, without = (side.correct[:, prediction.examples].mean(axis=1) for side in sides)
    effect = require(stats.contrast(with_it, without, share=True, examples=len(prediction.examples)))
    return Measured(with_it.mean(), without.mean(), effect, (len(with_it), len(without)))


def _judge(prediction: Prediction, measured: Maybe[Measured], family: Family) -> Maybe[str]:
    if isinstance(measured, NotEstimable):
        return measured
    effect = measured.effect
    if isinstance(effect.interval, NotEstimable):
        return effect.interval
    if effect.sign == 0:
        return "not confirmed"
    return (CONFIRMED if effect.sign * prediction.effect > 0 else "contradicted") + family.caveat(effect.p)


def _make_row(prediction: Prediction, measured: Maybe[Measured], family: Family) -> dict[str, Any]:
    return {
        "candidate": truncate(prediction.candidate, MAX_TEXT),
        "examples": len(prediction.examples),
        "predicted": Value(prediction.effect, percent=True, signed=True, digits=1),
        "measured": to_points(get_field(measured, "effect")),
        "with it": measured and Value(measured.with_it, percent=True, digits=0),
        "without": measured and Value(measured.without, percent=True, digits=0),
        **make_p_columns(get_field(measured, "effect", "p"), family),
    }


def _draw_agreement(tests: list[tuple[Prediction, Measured]]) -> Figure:
    rows = []
    for prediction, measured in tests:
        effect = measured.effect
        low, high = effect.interval or (effect.value, effect.value)
        rows.append({"x": prediction.effect, "y": effect.value, "low": low, "high": high})
    plot = AgreementPlot(100 * pd.DataFrame(rows), "predicted effect (points)", "measured effect (points)")
    return Figure("confirmation", "A mark for each candidate, with the 95% interval of its measured effect.", plot)
