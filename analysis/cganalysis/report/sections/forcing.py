"""What forcing in the exposure examples does to the dose-response."""

from collections.abc import Iterator

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.forcing import Forcing
from cganalysis.report import comparison
from cganalysis.report.content import Section, Table, capital, difference, number
from cganalysis.report.scope import Scope
from cganalysis.report.study import Study
from cganalysis.store import metrics

ORDER = 49


def sections(study: Study) -> Iterator[Section]:
    return map(_forcing, study.declared(Forcing))


def _forcing(scope: Scope) -> Section:
    analysis: Forcing = scope.analysis
    title, metric = scope.heading("Diversity, or the chance of an exposure example?"), scope.metric
    arms = scope.where(analysis.of), scope.where(analysis.against)
    doses = sorted(set(arms[0].done["n_unique"]) & set(arms[1].done["n_unique"]))
    fault = arms[0].lacks(metric) or arms[1].lacks(metric)
    for arm in arms:
        if apart := arm.factors(["n_unique"])[1:]:
            fault = f"one side has cells that differ in {apart[0]}"
    if fault or len(doses) < 2:
        why = stats.NotEstimable(fault or "the two sides share fewer than two levels of N_unique")
        return Section(scope, title, [f"The change that forcing makes is {why}."])
    rows, findings = [], []
    for dose in doses[:-1]:
        samples = [arm.where({"n_unique": level}).sample(metric) for arm in arms for level in (doses[-1], dose)]
        forced, unforced = (stats.contrast(*pair, paired=True) for pair in (samples[:2], samples[2:]))
        change = stats.combination(samples, [1, -1, -1, 1], paired=True)
        span = f"{number(dose)} to {number(doses[-1])}"
        gains = {"gain, unforced": difference(unforced, metric), "gain, forced": difference(forced, metric)}
        rows.append({"N_unique": span} | gains | {"forced - unforced": difference(change, metric)})
        subject = f"the gain in {metrics.label(metric)} from N_unique {span}"
        findings.append(capital(comparison.sentence(change, metric, subject, "in", "the forced runs", "the unforced")))
    reading = (
        "If more data helps because it is likelier to hold the exposure examples, forcing them in shrinks the gain, "
        "and the last column is negative. A level at which neither side learns tells nothing about that."
    )
    table = Table("gains", "Gains with 95% t intervals, paired by seed.", pd.DataFrame(rows))
    return Section(scope, title, list(dict.fromkeys([findings[0], findings[len(findings) // 2]])), [reading, table])
