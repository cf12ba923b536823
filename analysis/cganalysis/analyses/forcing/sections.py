"""What forcing in the exposure examples does to the dose-response."""

from collections.abc import Iterator

from cganalysis import stats
from cganalysis.analyses import comparison
from cganalysis.analyses.blocks import Section, Table
from cganalysis.analyses.forcing import Forcing
from cganalysis.analyses.values import difference
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital, number

TITLE = "Diversity, or the chance of an exposure example?"


def sections(spec: Forcing, runs: RunSubset) -> Iterator[Section]:
    metric, arms = runs.metric(spec.metric), (runs.select(spec.of), runs.select(spec.against))
    doses = sorted(set(arms[0].done["n_unique"]) & set(arms[1].done["n_unique"]))
    fault = arms[0].lacks(metric.name) or arms[1].lacks(metric.name)
    for arm in arms:
        if apart := arm.factors(["n_unique"])[1:]:
            fault = f"one side has cells that differ in {apart[0]}"
    if fault or len(doses) < 2:
        why = stats.NotEstimable(fault or "the two sides share fewer than two levels of N_unique")
        yield Section(runs, TITLE, [f"The change that forcing makes is {why}."])
        return
    rows, findings = [], []
    for dose in doses[:-1]:
        samples = [arm.select({"n_unique": [n]}).sample(metric.name) for arm in arms for n in (doses[-1], dose)]
        forced, unforced = (stats.contrast(*pair, paired=True) for pair in (samples[:2], samples[2:]))
        change = stats.combination(samples, [1, -1, -1, 1], paired=True)
        span = f"{number(dose)} to {number(doses[-1])}"
        gains = {"gain, unforced": difference(unforced, metric), "gain, forced": difference(forced, metric)}
        rows.append({"N_unique": span} | gains | {"forced - unforced": difference(change, metric)})
        subject = f"the gain in {metric.label} from N_unique {span}"
        findings.append(capital(comparison.sentence(change, metric, subject, "in", "the forced runs", "the unforced")))
    sign = "negative" if metric.higher_is_better else "positive"
    reading = (
        "If more data helps because it is likelier to hold the exposure examples, forcing them in shrinks the gain, "
        f"and the last column is {sign}. A level at which neither side learns tells nothing about that."
    )
    table = Table("gains", "Gains with 95% t intervals, paired by seed.", rows)
    yield Section(runs, TITLE, list(dict.fromkeys([findings[0], findings[len(findings) // 2]])), [reading, table])
