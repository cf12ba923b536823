"""The answer of `cganalysis tost`."""

from cganalysis import stats
from cganalysis.commands.shared.options import Amount, Choice
from cganalysis.printouts import shared
from cganalysis.results import Results
from cganalysis.stats import NotEstimable
from cganalysis.stats.wording import Unit, p_value, quantity, span, with_interval


def answer(
    results: Results, metric: str, between: Choice, by: list[str], margin: Amount, paired: bool
) -> shared.Answer:
    sides = shared.resolve(results, "--between", between, 2)
    within, (score, gap) = margin.of(metric, fraction=metric in results.fractions), shared.units(results, metric)
    rows, paragraphs = [], []
    notes: list[str] = []
    for levels, part in shared.split(results, by):
        cells, about = shared.two_cells(part, sides)
        a, b = (shared.sample(cell, metric, paired) for cell in cells)
        means = {value: stats.mean(scores) for value, scores in zip(sides.chosen, (a, b), strict=True)}
        difference, d = stats.contrast(a, b, paired=paired), stats.cohens_d(a, b)
        test = stats.tost(a, b, within, paired=paired)
        rows.append({"by": levels, "means": means, "difference": difference, "cohens_d": d, "equivalence": test})
        lines = [f"{' less '.join(sides.chosen)}: {with_interval(difference, gap)}"]
        if difference and isinstance(difference.p, float):
            lines[0] += f"; {difference.method}, df = {difference.df:.3g}, p {p_value(difference.p)}"
        lines += [f"Cohen's d, as for independent cells: {with_interval(d)}", f"Verdict: {verdict(test, gap)}."]
        table = shared.means_table([sides.column], {(value,): mean for value, mean in means.items()}, metric, score)
        paragraphs += [
            f"Where {shared.heading(levels)}:\n{table}" if levels else table,
            "\n".join(map(shared.prose, lines)),
        ]
        notes += about
        if paired and difference and (lost := len(a) + len(b) - 2 * difference.n):
            notes.append(f"Runs left out because the other cell lacks their seed: {lost}.")
    if len(rows) > 1:
        notes.append(f"Each of the {len(rows)} verdicts has its own 5% chance of error.")
    return shared.Answer(rows, paragraphs, notes)


def verdict(test: stats.Maybe[stats.Equivalence], unit: Unit) -> str:
    if isinstance(test, NotEstimable):
        return str(test)
    margin = f"{quantity(test.margin, unit).lstrip('+')} of zero"
    meaning = {
        "equivalent": f"is {'not zero, but is ' * bool(test.difference.sign)}within {margin}",
        "different": f"is not zero, and is not shown to be within {margin}",
        "inconclusive": f"may be zero, but is not shown to be within {margin}",
    }[test.verdict]
    return f"{test.verdict}. The difference {meaning} (90% CI {span(test.interval, unit)}; TOST p {p_value(test.p)})"
