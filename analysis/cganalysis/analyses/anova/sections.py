"""Which factors matter: a factorial analysis of variance, with simple effects."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from cganalysis import stats
from cganalysis.analyses.anova import Anova
from cganalysis.analyses.blocks import MOST_PANELS, Block, Draft, Quantity, Section, Table
from cganalysis.analyses.comparison import named
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.values import P, Value, p_values, part, value
from cganalysis.results.columns import LENGTHS, column_of
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital, heading, level_text, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.factorial import Design
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "Which factors matter"
DESIGNS = {
    "repeated": "Repeated measures: cells that share a seed share its initial weights and much of its manifest, so "
    "each term is tested against its own variation between seeds (Greenhouse-Geisser p).",
    "block": "Type II, with the seed as a block. Its p is too small if cells share manifests.",
    "independent": "Type II, taking the runs to be independent, as the diversity study does. Its p is too small "
    "if cells share seeds.",
}


def sections(spec: Anova, runs: RunSubset) -> Iterator[Section | Draft]:
    factors = [column_of(factor) for factor in spec.factors]
    # Cells that the factors do not tell apart are analysed apart.
    others = runs.factors(factors if set(factors) <= set(runs.frame) else [])[len(factors) :]
    for each in runs.parts(others):
        metric = each.metric(spec.metric)
        if why := each.lacks(metric.name, factors):
            yield Section(each, TITLE, [f"The analysis of variance is {NotEstimable(why)}."])
        else:
            yield analyse(each, metric, factors, usual_designs(each, metric, block=spec.block))


def undeclared(runs: RunSubset) -> Iterator[Section | Draft]:
    for data_set in runs.data_sets():
        for each in filter(_crossed, [data_set] if _crossed(data_set) else data_set.panels()[:MOST_PANELS]):
            metric, factors = each.leading_metric, each.factors()
            if stats.anova(each.table(metric.name), metric.name, factors, "independent"):
                yield analyse(each, metric, factors, usual_designs(each, metric))


def share_seeds(runs: RunSubset, metric: Metric) -> bool:
    return "seed" in runs.frame and not runs.sample(metric.name).index.is_unique


def usual_designs(runs: RunSubset, metric: Metric, *, block: bool = False) -> list[Design]:
    """Repeated measures lead wherever cells share seeds."""
    shared = share_seeds(runs, metric)
    designs: list[Design] = ["repeated", "block", "independent"] if shared else ["independent", "block"]
    return [design for design in designs if block or design != "block"]


def analyse(runs: RunSubset, metric: Metric, factors: list[str], designs: Sequence[Design]) -> Draft:
    """A table for each design, and the finding of the first. The section's data are the results by design."""
    results = {design: stats.anova(runs.table(metric.name), metric.name, factors, design) for design in designs}
    lead = results[designs[0]]
    # With other factors than the doses, N_unique has a control at each of their levels. The dose-response shows those.
    only_doses = set(factors) <= {"n_unique", *LENGTHS}
    control = Control(runs, metric, search=only_doses)
    tests = [*([term.p] for term in (lead.terms if lead else ())), *control.tests]
    return Draft(tests, lambda family: [_section(runs, metric, factors, results, control, family)])


def _section(
    runs: RunSubset,
    metric: Metric,
    factors: list[str],
    results: dict[Design, Maybe[stats.Anova]],
    control: Control,
    family: Family,
) -> Section:
    frame, lead = runs.table(metric.name), next(iter(results.values()))
    if isinstance(plain := results.get("independent", lead), NotEstimable):
        return Section(runs, TITLE, [f"The analysis of variance is {plain}."], data=results)
    blocks: list[Block] = []
    for design, result in results.items():
        if result:
            about = f"{capital(metric.label)}, on {result.n} runs. {DESIGNS[design]}"
            rows = [
                {"term": " \N{MULTIPLICATION SIGN} ".join(_headings(term))}
                | _row(term, family if result is lead else UNCORRECTED)
                for term in result.terms
            ]
            blocks.append(Table(f"anova-{design}", " ".join([about, *result.notes]), rows))
        elif design == "block":
            blocks.append(f"The analysis with the seed as a block is {result}.")
    if len(factors) == 2 and lead:
        rows = [
            {"effect of": heading(factor), "at": f"{heading(within)} {level_text(within, level)}"} | _row(term)
            for factor, within in (factors, factors[::-1])
            for level, term in stats.simple_effects(frame, metric.name, factor, within, lead.design).items()
        ]
        caption = "Simple effects: each factor at each level of the other. These p values are not corrected."
        blocks.append(Table("simple-effects", caption, rows, folded=True))
    sizes = {term.term: value(term.partial_eta_sq) for term in plain.terms}
    quantities = [Quantity(f"eta_sq {name.replace('cell_name', 'cell')}", sizes[name], runs.frame) for name in sizes]
    finding = _finding(lead, {} if plain.design == "repeated" else sizes, metric, family) + control.sentence(family)
    return Section(runs, TITLE, [finding], blocks, quantities, results)


def _crossed(runs: RunSubset) -> bool:
    sizes = [runs.frame[factor].nunique(dropna=False) for factor in runs.factors()]
    return 2 <= len(sizes) <= 3 and math.prod(sizes) == runs.cell_count


def _headings(term: stats.Term) -> list[str]:
    return [heading(factor) for factor in term.term.split(":")]


def _row(term: Maybe[stats.Term], family: Family = UNCORRECTED) -> dict[str, Any]:
    row = {"df": term and f"{term.df}, {term.df_error}", "F": value(part(term, "F"))}
    return row | p_values(part(term, "p"), family) | {"partial eta squared": value(part(term, "partial_eta_sq"))}


def _finding(lead: Maybe[stats.Anova], sizes: dict[str, Maybe[Value]], metric: Metric, family: Family) -> str:
    if isinstance(lead, NotEstimable):
        return f"A test that allows for the cells' shared seeds is {lead}. The type II p may be too small."
    clear: list[str] = []
    unclear: list[str] = []
    for term in lead.terms:
        if not isinstance(term.p, NotEstimable):
            name = "the interaction of " * (":" in term.term) + listed(_headings(term))
            (clear if family.holds(term.p) else unclear).append(f"{name} ({P(part(family.corrected(term.p))).clause})")
    sentences = [f"{capital(metric.label)} depends on {listed(clear)}."] if clear else []
    if unclear:
        sentences.append(f"The seeds show no clear effect of {listed(unclear, 'or')}.")
    if sentences and family.size > 1:
        sentences.append(f"Each p has Holm's correction for {named(family)}.")
    mains = {name: eta for name, eta in sizes.items() if ":" not in name and eta}
    if clear and len(mains) > 1:
        ranked = [f"{mains[name]} for {heading(name)}" for name in sorted(mains, key=lambda name: -mains[name].value)]
        sentences.append(f"Over the ranges tested, partial eta squared (type II) is {listed(ranked)}.")
    return " ".join(sentences) or f"The tests are {lead.terms[0].p}."
