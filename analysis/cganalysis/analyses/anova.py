"""Which factors matter: a factorial analysis of variance, with simple effects."""

import math
from collections.abc import Iterator
from typing import Any

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Draft, Quantity, Section, Table
from cganalysis.analyses.comparison import Comparison, p_clause
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.estimating import resolution
from cganalysis.analyses.specs import Anova
from cganalysis.analyses.values import Value, p_values, part, value
from cganalysis.results.columns import LENGTHS, column_of
from cganalysis.results.grouping import count_cells, find_factors, split_by, split_data_sets, split_panels
from cganalysis.results.measured import choose_metric, explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, heading, level_text, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.factorial import Design, default_design
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "Which factors matter"
DESIGNS = {
    "welch": "There are two cells, so this is Welch's t, and F is its square.",
    "repeated": "Repeated measures: cells that share a seed share its initial weights and much of its manifest, so "
    "each term is tested against its own variation between seeds (Greenhouse-Geisser p).",
    "block": "Type II, with the seed as a block. Its p is too small if cells share manifests.",
    "independent": "Type II, taking the runs to be independent, as the diversity study does. Its p is too small "
    "if cells share seeds.",
}


def sections(spec: Anova, runs: Runs) -> Iterator[Section | Draft]:
    factors = [column_of(factor) for factor in spec.factors]
    # Cells that the factors do not tell apart are analysed apart.
    others = find_factors(runs, factors if set(factors) <= set(runs.frame) else [])[len(factors) :]
    for each in split_by(runs, others):
        metric = each.metric(spec.metric)
        if why := explain_missing(each, metric.name, factors):
            yield Section(each, TITLE, [f"The analysis of variance is {NotEstimable(why)}."])
        else:
            yield analyse(each, metric, factors, block=spec.block)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    for data_set in split_data_sets(runs):
        for each in filter(_crossed, [data_set] if _crossed(data_set) else split_panels(data_set)[:MAX_PANELS]):
            metric, factors = choose_metric(each), find_factors(each)
            if stats.anova(each.table(metric.name), metric.name, factors, "independent"):
                yield analyse(each, metric, factors)


def share_seeds(runs: Runs, metric: Metric) -> bool:
    return "seed" in runs.frame and not runs.sample(metric.name).index.is_unique


def analyse(
    runs: Runs, metric: Metric, factors: list[str], design: Design | None = None, *, block: bool = False
) -> Draft:
    """A table for each design, and the finding of the first. The section's data are the results by design, in order."""
    frame, known = runs.table(metric.name), resolution([runs], metric)
    designs = [design] if design else _usual_designs(runs, metric, factors, block)
    results = {each: stats.anova(frame, metric.name, factors, each, **known) for each in designs}
    lead = results[designs[0]]
    # With other factors than the doses, N_unique has a control at each of their levels. The dose-response shows those.
    control = Control(runs, metric, search=set(factors) <= {"n_unique", *LENGTHS}, paired=design == "repeated")
    if lead and lead.design == "welch":
        return _two_cells(runs, metric, lead, control)
    ps = [term.p for term in lead.terms] if lead else []
    return Draft(ps, lambda family: [_section(runs, metric, factors, design, results, control, family)])


def _usual_designs(runs: Runs, metric: Metric, factors: list[str], block: bool) -> list[Design]:
    table = stats.by_seed(runs.table(metric.name), metric.name, factors)
    if not isinstance(table, NotEstimable) and default_design(table) == "welch":
        return ["welch"]
    designs: list[Design] = (
        ["repeated", "block", "independent"] if share_seeds(runs, metric) else ["independent", "block"]
    )
    return [design for design in designs if block or design != "block"]


def _two_cells(runs: Runs, metric: Metric, result: stats.Anova, control: Control) -> Draft:
    """Word the test of two cells as every other analysis does."""
    (term,) = result.terms
    a, b = (cell for cell in split_by(runs, [term.term]) if not explain_missing(cell, metric.name))
    found = Comparison.of(a, b, metric)
    size = Quantity(f"eta_sq {term.term.replace('cell_name', 'cell')}", value(term.partial_eta_sq), runs.frame)

    def write(family: Family) -> Iterator[Section]:
        finding = capital(found.sentence(family, metric.label, "in", f"“{a.title}”", f"“{b.title}”"))
        row = {"term": heading(term.term)} | _row(term) | p_values(found.p, family)
        table = Table("anova-welch", f"{capital(metric.label)}, on {result.n} runs. {DESIGNS['welch']}", [row])
        yield Section(runs, TITLE, [finding + control.sentence(family)], [table], [size], {"welch": result})

    return Draft([found.p], write)


def _section(
    runs: Runs,
    metric: Metric,
    factors: list[str],
    declared: Design | None,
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
        known = resolution([runs], metric)
        rows = [
            {"effect of": heading(factor), "at": f"{heading(within)} {level_text(within, level)}"} | _row(term)
            for factor, within in (factors, factors[::-1])
            for level, term in stats.simple_effects(frame, metric.name, factor, within, declared, **known).items()
        ]
        caption = "Simple effects: each factor at each level of the other. These p values are not corrected."
        if not declared:
            caption += " Two levels are compared by Welch's t."
        blocks.append(Table("simple-effects", caption, rows, folded=True))
    sizes = {term.term: value(term.partial_eta_sq) for term in plain.terms}
    quantities = [Quantity(f"eta_sq {name.replace('cell_name', 'cell')}", sizes[name], runs.frame) for name in sizes]
    finding = _finding(lead, {} if plain.design == "repeated" else sizes, metric, family) + control.sentence(family)
    return Section(runs, TITLE, [finding], blocks, quantities, results)


def _crossed(runs: Runs) -> bool:
    sizes = [runs.frame[factor].nunique(dropna=False) for factor in find_factors(runs)]
    return 2 <= len(sizes) <= 3 and math.prod(sizes) == count_cells(runs)


def _headings(term: stats.Term) -> list[str]:
    return [heading(factor) for factor in term.term.split(":")]


def _row(term: Maybe[stats.Term], family: Family = UNCORRECTED) -> dict[str, Any]:
    row = {"df": term and f"{term.df}, {round(term.df_error, 1):g}", "F": value(part(term, "F"))}
    return row | p_values(part(term, "p"), family) | {"partial eta squared": value(part(term, "partial_eta_sq"))}


def _finding(lead: Maybe[stats.Anova], sizes: dict[str, Maybe[Value]], metric: Metric, family: Family) -> str:
    if isinstance(lead, NotEstimable):
        return f"A test that allows for the cells' shared seeds is {lead}. The type II p may be too small."
    tested = {_name(term): term.p for term in lead.terms if not isinstance(term.p, NotEstimable)}
    if not tested:
        return f"The tests are {lead.terms[0].p}."
    mains = {name: eta for name, eta in sizes.items() if ":" not in name and eta}
    ranked = [f"{mains[name]} for {heading(name)}" for name in sorted(mains, key=lambda name: -mains[name].value)]
    effect_sizes = f"Over the ranges tested, partial eta squared (type II) is {listed(ranked)}."
    if family.exploratory:
        return effect_sizes if ranked else "The table has the size of each factor's effect."
    clear, doubtful, unclear = [], [], []
    for name, p in tested.items():
        evidence = f"({p_clause(p, family)})"
        if family.survives(p):
            clear.append(f"{name} {evidence}")
        elif caveat := family.caveat(p):
            doubtful.append(f"{capital(metric.label)} depends on {name}{caveat} {evidence}.")
        else:
            unclear.append(f"{name} {evidence}")
    sentences = [f"{capital(metric.label)} depends on {listed(clear)}.", *doubtful] if clear else doubtful
    if unclear:
        sentences.append(f"The seeds show no clear effect of {listed(unclear, 'or')}.")
    if clear and len(mains) > 1:
        sentences.append(effect_sizes)
    return " ".join(sentences)


def _name(term: stats.Term) -> str:
    factors = listed(_headings(term))
    return f"the interaction of {factors}" if ":" in term.term else factors
