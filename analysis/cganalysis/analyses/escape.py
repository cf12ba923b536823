"""Whether seeds split into some that stay on the floor and some that escape, and what raises the chance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import word_p
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.plots import HeatMap
from cganalysis.analyses.specs import Escape
from cganalysis.analyses.values import PValue, get_field, to_score, to_value
from cganalysis.results.grouping import find_length_column, group_by, split_panels
from cganalysis.results.measured import choose_metric, explain_missing, may_be_proportion
from cganalysis.results.runs import Runs
from cganalysis.results.wording import format_number, name_column, pluralize
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Escape from the floor"
STRONG_DELTA_BIC = 6


def sections(spec: Escape, runs: Runs) -> Iterator[Draft]:
    return (_draft(panel, panel.metric(spec.metric), spec.threshold) for panel in split_panels(runs) or [runs])


def undeclared(runs: Runs) -> Iterator[Draft]:
    for panel in split_panels(runs)[:MAX_PANELS]:
        crossed = find_length_column(panel) and len(panel.levels("n_unique")) > 1 and choose_metric(panel).is_share
        if crossed:
            yield _draft(panel, choose_metric(panel), None, only_if_split=True)


def _draft(panel: Runs, metric: Metric, threshold: float | None, *, only_if_split: bool = False) -> Draft:
    length = find_length_column(panel)
    why = explain_missing(panel, metric.name)
    if not why and not length:
        why = "no N_unique was trained for more than one length"
    if not why and threshold is None and not may_be_proportion(panel, metric):
        why = f"{metric.name} is not a proportion, and so needs a `threshold`"
    if why:
        return Draft([], lambda _: [] if only_if_split else [_write_refusal(panel, NotEstimable(why))])
    frame = panel.done.assign(**{metric.name: metric.oriented(panel.values(metric.name))})
    result = stats.escape(frame, metric.name, None if threshold is None else metric.oriented(threshold), length)
    splits = {}
    if may_be_proportion(panel, metric):  # Two groups must be five points apart.
        tests = {key: stats.bimodality(cell.array(metric.name)) for key, cell in group_by(panel, ["n_unique", length])}
        splits = {key: test for key, test in tests.items() if test}
    slopes = [result.model.log_n, result.model.log_exposure] if result and result.model else []

    def write(family: Family) -> Iterator[Section]:
        corrected = {
            key: replace(test, p=get_field(family.corrected(test.p)), bimodal=test.bimodal and family.survives(test.p))
            for key, test in splits.items()
        }
        if not only_if_split or any(test.bimodal for test in corrected.values()):
            yield _write_section(panel, metric, result, corrected, family, declared=threshold is not None)

    return Draft([*(test.p for test in splits.values()), *(slope.p for slope in slopes)], write)


def _write_refusal(panel: Runs, why: NotEstimable) -> Section:
    return Section(panel, TITLE, [f"The chance of escape is {why}."])


def _write_section(
    panel: Runs,
    metric: Metric,
    result: Maybe[stats.Escape],
    tests: dict[Any, stats.Bimodality],
    family: Family,
    *,
    declared: bool,
) -> Section:
    if isinstance(result, NotEstimable):
        return _write_refusal(panel, result)
    model, name = result.model, name_column(find_length_column(panel))
    level = to_score(metric.oriented(result.threshold), metric)
    side = "above" if metric.higher_is_better else "below"
    mixed = len([escaped for escaped, runs in result.counts.values() if 0 < escaped < runs])
    origin = "as declared" if declared else "estimated"
    finding = (
        f"A run counts as escaped {side} {level} {metric.label} ({origin}). "
        f"Seeds fall on both sides of that in {mixed} of {pluralize(len(result.counts), 'cell')}. "
    )
    if may_be_proportion(panel, metric):
        finding += _word_splits(tests, family)
    caption = f"Seeds that escaped, of those that finished, by N_unique and {name}."
    blocks: list[Block] = [Figure("escape", caption, _plot_escapes(panel, result))]
    floors = [{"N_unique": size, f"{name} needed": floor} for size, floor in result.exposure_floors.items()]
    blocks.append(Table("floors", f"The least tested {name} from which every seed escaped.", floors))
    quantities, findings = [Quantity("threshold", level, panel.frame)], [finding.rstrip()]
    if isinstance(model, NotEstimable):
        findings.append(f"A logistic model of escape is {model}.")
    else:
        slopes = {
            "log n_unique": to_value(model.log_n, signed=True),
            "log exposure": to_value(model.log_exposure, signed=True),
        }
        quantities += [Quantity(statistic, slope, panel.frame) for statistic, slope in slopes.items()]
        control = find_control(panel, metric, search=False).write_sentence(family)
        findings.append(
            f"The log odds of escape change by {slopes['log n_unique']} for each unit of ln N_unique"
            f"{_word_verdict(model.log_n, family)} They change by {slopes['log exposure']} for each unit of ln {name}"
            f"{_word_verdict(model.log_exposure, family)}{control}"
        )
        unpenalised: Any = model.published or (model.published, model.published)
        rows = [
            {"term": f"ln {term}", "penalised": slope, "unpenalised": to_value(coefficient, signed=True)}
            for term, slope, coefficient in zip(["N_unique", name], slopes.values(), unpenalised, strict=True)
        ]
        caption = "Logistic coefficients with Firth's penalty, and without it."
        blocks.append(Table("escape-model", caption, rows))
        bounds = [{name: at, "N_unique": to_value(size)} for at, size in model.boundaries.items()]
        blocks.append(Table("boundary", "The N_unique at which half of the seeds escape.", bounds))
    suspects = {
        cell: test for cell, test in tests.items() if test.bimodal or test.published_delta_bic > STRONG_DELTA_BIC
    }
    if suspects:
        blocks.append(_tabulate_mixtures(suspects, name, metric))
    return Section(panel, TITLE, findings, blocks, quantities)


def _word_splits(tests: dict[Any, stats.Bimodality], family: Family) -> str:
    if not tests:
        return "No cell has the four differing seeds that it takes to tell two groups from one."
    bimodal = sum(test.bimodal for test in tests.values())
    if not bimodal:
        return "No cell's seeds split into two groups beyond chance."
    split = "look like two groups" if family.exploratory else "split into two groups beyond chance"
    return f"In {pluralize(bimodal, 'cell')}, they {split}."


def _word_verdict(slope: stats.Estimate, family: Family) -> str:
    """The end of a sentence that gives a coefficient."""
    if family.exploratory or isinstance(slope.p, NotEstimable):
        return "."
    verdict = f"clear of zero{family.caveat(slope.p)}" if slope.sign else "not clear of zero"
    return f", which is {verdict} ({word_p(slope.p, family)})."


def _tabulate_mixtures(tests: dict[Any, stats.Bimodality], name: str, metric: Metric) -> Table:
    rows = [
        {"N_unique": size, name: length, "two groups": "yes" if test.bimodal else "not shown", "Holm p": PValue(test.p)}
        | {"lower": to_score(test.lower, metric), "upper": to_score(test.upper, metric)}
        | {"seeds in upper": f"{test.n_upper} of {test.n}", "delta BIC": to_value(test.published_delta_bic)}
        for (size, length), test in tests.items()
    ]
    caption = (
        "Cells that either test flags as a mixture. The p is calibrated by simulation, and two groups must also be "
        "five points apart. Delta BIC compares two Gaussians with one: "
        f"on five seeds from one group, it passes {STRONG_DELTA_BIC} about half of the time."
    )
    return Table("mixtures", caption, rows, folded=len(rows) > 8)


def _plot_escapes(panel: Runs, result: stats.Escape) -> HeatMap:
    counts = pd.Series(result.counts).rename_axis(["n_unique", find_length_column(panel)])
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(find_length_column(panel))}
    percents = counts.map(lambda count: 100 * count[0] / count[1]).unstack().reindex(**levels)
    texts = counts.map(lambda count: "/".join(map(format_number, count))).unstack().reindex(**levels)
    return HeatMap(percents, texts.fillna("no run"), Metric("escaped", "seeds that escaped"), top=100)
