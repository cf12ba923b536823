"""What forcing in the exposure examples does to the dose-response."""

from collections.abc import Iterator

from cganalysis import stats
from cganalysis.analyses.blocks import Draft, Section, Table
from cganalysis.analyses.comparison import Comparison, direction
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.estimating import Term, combination
from cganalysis.analyses.specs import Forcing
from cganalysis.analyses.values import difference, p_values
from cganalysis.results.grouping import find_factors
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, number
from cganalysis.stats.multiplicity import Family

TITLE = "Diversity, or the chance of an exposure example?"
NO_D = stats.NotEstimable("a difference of gains has no one SD")


def sections(spec: Forcing, runs: Runs) -> Iterator[Section | Draft]:
    metric, arms = runs.metric(spec.metric), (runs.select(spec.of), runs.select(spec.against))
    doses = sorted(set(arms[0].done["n_unique"]) & set(arms[1].done["n_unique"]))
    fault = explain_missing(arms[0], metric.name) or explain_missing(arms[1], metric.name)
    for arm in arms:
        if apart := find_factors(arm, ["n_unique"])[1:]:
            fault = f"one side has cells that differ in {apart[0]}"
    if fault or len(doses) < 2:
        why = stats.NotEstimable(fault or "the two sides share fewer than two levels of N_unique")
        yield Section(runs, TITLE, [f"The change that forcing makes is {why}."])
        return
    rows, changes = [], {}
    for dose in doses[:-1]:
        cells = [arm.select({"n_unique": [n]}) for arm in arms for n in (doses[-1], dose)]
        forced, unforced, change = (
            combination(
                [Term(w, cell, metric) for w, cell in zip(weights, cells, strict=True) if w], paired=spec.paired
            )
            for weights in ([1, -1, 0, 0], [0, 0, 1, -1], [1, -1, -1, 1])
        )
        span = f"{number(dose)} to {number(doses[-1])}"
        gains = {"gain, unforced": difference(unforced, metric), "gain, forced": difference(forced, metric)}
        rows.append({"N_unique": span} | gains | {"forced - unforced": difference(change, metric)})
        sides = tuple(gain for gain in reversed(gains.values()) if gain)
        changes[f"the gain in {metric.label} from N_unique {span}"] = Comparison(metric, change, NO_D, means=sides)
    sign = "negative" if metric.higher_is_better else "positive"
    reading = (
        "If more data helps because it is likelier to hold the exposure examples, forcing them in shrinks the gain, "
        f"and their difference is {sign}. A level at which neither side learns tells nothing about that."
    )
    caption = "Gains with 95% intervals, " + ("paired by seed." if spec.paired else "by Welch's t.")
    shown = {subject: x for at, (subject, x) in enumerate(changes.items()) if at in (0, len(changes) // 2)}
    control = Control(runs, metric, search=False)

    def write(family: Family) -> Iterator[Section]:
        findings = [
            capital(change.sentence(family, subject, "in", "the forced runs", "the unforced"))
            for subject, change in shown.items()
        ]
        findings[0] += control.sentence(family)
        tested = [
            row | p_values(change.p, family) | {"verdict": direction(change.difference, family)}
            for row, change in zip(rows, changes.values(), strict=True)
        ]
        yield Section(runs, TITLE, findings, [reading, Table("gains", caption, tested)])

    yield Draft([change.p for change in changes.values()], write)
