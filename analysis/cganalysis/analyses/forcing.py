"""What forcing in the exposure examples does to the dose-response."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cganalysis import stats
from cganalysis.analyses.blocks import Draft, Section, Table
from cganalysis.analyses.comparison import Comparison, word_direction
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.estimating import Term, estimate_combination
from cganalysis.analyses.specs import Forcing
from cganalysis.analyses.values import Value, make_p_columns, to_difference
from cganalysis.results.grouping import find_other_factors
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_number
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Diversity, or the chance of an exposure example?"
NO_D = stats.NotEstimable("a difference of gains has no one SD")


class Span(NamedTuple):
    """The gains between two levels of N_unique."""

    name: str
    forced_gain: stats.Maybe[Value]
    unforced_gain: stats.Maybe[Value]
    change: Comparison


def sections(spec: Forcing, runs: Runs) -> Iterator[Section | Draft]:
    metric = runs.metric(spec.metric)
    forced, unforced = runs.select(spec.of), runs.select(spec.against)
    sizes = sorted(set(forced.done["n_unique"]) & set(unforced.done["n_unique"]))
    fault = _explain_fault(forced, metric) or _explain_fault(unforced, metric)
    if fault or len(sizes) < 2:
        why = stats.NotEstimable(fault or "the two sides share fewer than two levels of N_unique")
        yield Section(runs, TITLE, [f"The change that forcing makes is {why}."])
        return
    spans = [_compare_gains(forced, unforced, metric, size, sizes[-1], spec.paired) for size in sizes[:-1]]
    control = find_control(runs, metric, search=False)

    def write(family: Family) -> Iterator[Section]:
        findings = []
        for place in sorted({0, len(spans) // 2}):
            subject = f"the gain in {metric.label} from N_unique {spans[place].name}"
            findings.append(
                capitalize(spans[place].change.write_sentence(family, subject, "in", "the forced runs", "the unforced"))
            )
        findings[0] += control.write_sentence(family)
        sign = "negative" if metric.higher_is_better else "positive"
        reading = (
            "If more data helps because it is likelier to hold the exposure examples, forcing them in shrinks the "
            f"gain, and their difference is {sign}. A level at which neither side learns tells nothing about that."
        )
        caption = "Gains with 95% intervals, " + ("paired by seed." if spec.paired else "by Welch's t.")
        table = Table("gains", caption, [_tabulate_span(span, metric, family) for span in spans])
        yield Section(runs, TITLE, findings, [reading, table])

    yield Draft([span.change.p for span in spans], write)


def _explain_fault(side: Runs, metric: Metric) -> str:
    others = find_other_factors(side, ["n_unique"])
    return f"one side has cells that differ in {others[0]}" if others else explain_missing(side, metric.name)


def _compare_gains(forced: Runs, unforced: Runs, metric: Metric, low: float, high: float, paired: bool) -> Span:
    def list_terms(side: Runs, sign: int) -> list[Term]:
        """The side's gain from `low` to `high`, times the sign."""
        ends = side.select({"n_unique": [high]}), side.select({"n_unique": [low]})
        return [Term(sign, ends[0], metric), Term(-sign, ends[1], metric)]

    forced_gain = to_difference(estimate_combination(list_terms(forced, 1), paired=paired), metric)
    unforced_gain = to_difference(estimate_combination(list_terms(unforced, 1), paired=paired), metric)
    change = estimate_combination(list_terms(forced, 1) + list_terms(unforced, -1), paired=paired)
    gains = tuple(gain for gain in (forced_gain, unforced_gain) if gain)
    name = f"{format_number(low)} to {format_number(high)}"
    return Span(name, forced_gain, unforced_gain, Comparison(metric, change, NO_D, means=gains))


def _tabulate_span(span: Span, metric: Metric, family: Family) -> dict[str, Any]:
    return {
        "N_unique": span.name,
        "gain, unforced": span.unforced_gain,
        "gain, forced": span.forced_gain,
        "forced - unforced": to_difference(span.change.difference, metric),
        **make_p_columns(span.change.p, family),
        "verdict": word_direction(span.change.difference, family),
    }
