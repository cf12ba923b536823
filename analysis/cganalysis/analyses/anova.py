"""Which factors matter: a factorial analysis of variance, with simple effects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Draft, Quantity, Section, Table
from cganalysis.analyses.comparison import Comparison, tabulate_means, word_p
from cganalysis.analyses.equal_updates import EqualUpdatesControl, find_control
from cganalysis.analyses.estimating import make_stats_keywords
from cganalysis.analyses.specs import Anova
from cganalysis.analyses.values import Value, get_field, make_p_columns, to_value
from cganalysis.results.columns import LENGTHS, resolve_column
from cganalysis.results.grouping import (
    count_cells,
    find_factors,
    find_other_factors,
    split_by,
    split_data_sets,
    split_panels,
)
from cganalysis.results.measured import choose_metric, explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_level, join_words, name_column, natural_order
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.factorial import Design, choose_design
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "Which factors matter"
MAX_MEANS = 100
DESIGNS = {
    "welch": "There are two cells, so this is Welch's t, and F is its square.",
    "repeated": "Repeated measures: runs with one seed may share their initial weights and training examples, so "
    "each term is tested against its own variation between seeds (Greenhouse-Geisser p).",
    "block": "Type II, with the seed as a block. Its p is too small if cells share training examples.",
    "independent": "Type II, taking the runs to be independent. Its p is too small if cells share seeds.",
}


def sections(spec: Anova, runs: Runs) -> Iterator[Section | Draft]:
    factors = [resolve_column(factor) for factor in spec.factors]
    # Cells that the factors do not tell apart are analysed apart.
    others = find_other_factors(runs, factors) if set(factors) <= set(runs.frame) else []
    for each in split_by(runs, others):
        metric = each.metric(spec.metric)
        why = explain_missing(each, metric.name, factors)
        if why:
            yield Section(each, TITLE, [f"The analysis of variance is {NotEstimable(why)}."])
        else:
            yield analyse(each, metric, factors, block=spec.block)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    for data_set in split_data_sets(runs):
        candidates = [data_set] if _is_crossed(data_set) else split_panels(data_set)[:MAX_PANELS]
        for each in filter(_is_crossed, candidates):
            metric, factors = choose_metric(each), find_factors(each)
            if stats.anova(each.table(metric.name), metric.name, factors, "independent"):
                yield analyse(each, metric, factors)


def have_shared_seeds(runs: Runs, metric: Metric) -> bool:
    return "seed" in runs.frame and not runs.sample(metric.name).index.is_unique


def analyse(
    runs: Runs, metric: Metric, factors: list[str], design: Design | None = None, *, block: bool = False
) -> Draft:
    """A table for each design, and the finding of the first. The section's data are the results by design, in order."""
    frame, known = runs.table(metric.name), make_stats_keywords([runs], metric)
    designs = [design] if design else _choose_designs(runs, metric, factors, block)
    results = {each: stats.anova(frame, metric.name, factors, each, **known) for each in designs}
    lead = results[designs[0]]
    # With other factors than the doses, N_unique has a control at each of their levels. The dose-response shows those.
    control = find_control(runs, metric, search=set(factors) <= {"n_unique", *LENGTHS}, paired=design == "repeated")
    if lead and lead.design == "welch":
        return _draft_two_cells(runs, metric, lead, control)
    ps = [term.p for term in lead.terms] if lead else []
    return Draft(ps, lambda family: [_write_section(runs, metric, factors, design, results, control, family)])


def _choose_designs(runs: Runs, metric: Metric, factors: list[str], block: bool) -> list[Design]:
    table = stats.by_seed(runs.table(metric.name), metric.name, factors)
    if not isinstance(table, NotEstimable) and choose_design(table) == "welch":
        return ["welch"]
    if have_shared_seeds(runs, metric):
        return ["repeated", "block", "independent"] if block else ["repeated", "independent"]
    return ["independent", "block"] if block else ["independent"]


def _draft_two_cells(runs: Runs, metric: Metric, result: stats.Anova, control: EqualUpdatesControl) -> Draft:
    """Word the test of two cells as every other analysis does."""
    (term,) = result.terms
    a, b = (cell for cell in split_by(runs, [term.term]) if not explain_missing(cell, metric.name))
    found = Comparison.of(a, b, metric)
    size = Quantity(f"eta_sq {term.term.replace('cell_name', 'cell')}", to_value(term.partial_eta_sq), runs.frame)

    def write(family: Family) -> Iterator[Section]:
        finding = capitalize(found.write_sentence(family, metric.label, "in", f"“{a.title}”", f"“{b.title}”"))
        row = {"term": name_column(term.term)} | _tabulate_term(term) | make_p_columns(found.p, family)
        table = Table("anova-welch", f"{capitalize(metric.label)}, on {result.n} runs. {DESIGNS['welch']}", [row])
        yield Section(runs, TITLE, [finding + control.write_sentence(family)], [table], [size], {"welch": result})

    return Draft([found.p], write)


def _write_section(
    runs: Runs,
    metric: Metric,
    factors: list[str],
    declared: Design | None,
    results: dict[Design, Maybe[stats.Anova]],
    control: EqualUpdatesControl,
    family: Family,
) -> Section:
    lead = next(iter(results.values()))
    plain = results.get("independent", lead)
    if isinstance(plain, NotEstimable):
        return Section(runs, TITLE, [f"The analysis of variance is {plain}."], data=results)
    blocks: list[Block] = []
    for design, result in results.items():
        if result:
            blocks.append(_tabulate_terms(design, result, metric, family if result is lead else UNCORRECTED))
        elif design == "block":
            blocks.append(f"The analysis with the seed as a block is {result}.")
    if len(factors) == 2 and lead:
        blocks.append(_tabulate_simple_effects(runs, metric, factors, declared))
    sizes = {term.term: to_value(term.partial_eta_sq) for term in plain.terms}
    quantities = [Quantity(f"eta_sq {name.replace('cell_name', 'cell')}", sizes[name], runs.frame) for name in sizes]
    type_two_sizes = {} if plain.design == "repeated" else sizes
    finding = _word_finding(lead, type_two_sizes, metric, family) + control.write_sentence(family)
    return Section(runs, TITLE, [finding], blocks, quantities, results)


def _tabulate_terms(design: Design, result: stats.Anova, metric: Metric, family: Family) -> Table:
    caption = " ".join([f"{capitalize(metric.label)}, on {result.n} runs.", DESIGNS[design], *result.notes])
    rows = [
        {"term": " \N{MULTIPLICATION SIGN} ".join(_list_headings(term)), **_tabulate_term(term, family)}
        for term in result.terms
    ]
    return Table(f"anova-{design}", caption, rows)


def _tabulate_simple_effects(runs: Runs, metric: Metric, factors: list[str], design: Design | None) -> Table:
    frame, rows = runs.table(metric.name), []
    for factor, within in (factors, factors[::-1]):
        effects = stats.simple_effects(
            frame, metric.name, factor, within, design, **make_stats_keywords([runs], metric)
        )
        for level in sorted(effects, key=natural_order):
            row = {"effect of": name_column(factor), "at": f"{name_column(within)} {format_level(within, level)}"}
            rows.append(row | _tabulate_term(effects[level]))
    caption = "Simple effects: each factor at each level of the other. These p values are not corrected."
    if not design:
        caption += " Two levels are compared by Welch's t."
    return Table("simple-effects", caption, rows, folded=True)


def _is_crossed(runs: Runs) -> bool:
    """Return whether the cells are every combination of the levels of two or three factors."""
    sizes = [runs.frame[factor].nunique(dropna=False) for factor in find_factors(runs)]
    return 2 <= len(sizes) <= 3 and math.prod(sizes) == count_cells(runs)


def _list_headings(term: stats.Term) -> list[str]:
    return [name_column(factor) for factor in term.term.split(":")]


def _tabulate_term(term: Maybe[stats.Term], family: Family = UNCORRECTED) -> dict[str, Any]:
    row = {"df": term and f"{term.df}, {round(term.df_error, 1):g}", "F": to_value(get_field(term, "F"))}
    return (
        row
        | make_p_columns(get_field(term, "p"), family)
        | {"partial eta squared": to_value(get_field(term, "partial_eta_sq"))}
    )


def _word_finding(lead: Maybe[stats.Anova], sizes: dict[str, Maybe[Value]], metric: Metric, family: Family) -> str:
    if isinstance(lead, NotEstimable):
        return f"A test that allows for the cells' shared seeds is {lead}. The type II p may be too small."
    tested = {_name_term(term): term.p for term in lead.terms if not isinstance(term.p, NotEstimable)}
    if not tested:
        return f"The tests are {lead.terms[0].p}."
    mains = {name: eta for name, eta in sizes.items() if ":" not in name and eta}
    ranked = [f"{mains[name]} for {name_column(name)}" for name in sorted(mains, key=lambda name: -mains[name].value)]
    effect_sizes = f"Over the ranges tested, partial eta squared (type II) is {join_words(ranked)}."
    if family.exploratory:
        return effect_sizes if ranked else "The table has the size of each factor's effect."
    clear, doubtful, unclear = [], [], []
    for name, p in tested.items():
        evidence = f"({word_p(p, family)})"
        if family.survives(p):
            clear.append(f"{name} {evidence}")
        elif family.caveat(p):
            doubtful.append(f"{capitalize(metric.label)} depends on {name}{family.caveat(p)} {evidence}.")
        else:
            unclear.append(f"{name} {evidence}")
    sentences = [f"{capitalize(metric.label)} depends on {join_words(clear)}.", *doubtful] if clear else doubtful
    if unclear:
        sentences.append(f"The seeds show no clear effect of {join_words(unclear, 'or')}.")
    if clear and len(mains) > 1:
        sentences.append(effect_sizes)
    return " ".join(sentences)


def _name_term(term: stats.Term) -> str:
    factors = join_words(_list_headings(term))
    return f"the interaction of {factors}" if ":" in term.term else factors


# What only the command shows


def prepend_means(section: Section, metric: Metric, factors: list[str]) -> Section:
    """Return the section with a table of its cells' means first, unless they are very many."""
    cells = {cell.title: cell for cell in split_by(section.runs, factors) if not explain_missing(cell, metric.name)}
    if not 0 < len(cells) <= MAX_MEANS:
        return section
    return replace(section, blocks=[tabulate_means(cells, metric), *section.blocks])


def list_terms(result: Maybe[stats.Anova], factor_names: list[str]) -> list[dict[str, Any]]:
    """Return the documented JSON of a result. A term with no F has nulls, and the reason.

    Terms take the factors' names as they were typed, so that they do not depend on how a file spells its header.
    """
    sizes = range(1, len(factor_names) + 1)
    names = [":".join(term) for size in sizes for term in combinations(factor_names, size)]
    terms: Sequence[Maybe[stats.Term]] = [result] * len(names) if isinstance(result, NotEstimable) else result.terms
    rows = []
    for name, term in zip(names, terms, strict=True):
        row = {"term": name, "df": term.df if term else None}
        if isinstance(get_field(term, "F"), NotEstimable):
            row |= {"F": None, "p": None, "partial_eta_sq": None, "not_estimable": get_field(term, "F").reason}
        else:
            row |= {key: get_field(term, key) for key in ("F", "p", "partial_eta_sq")}
        rows.append(row)
    return rows


def list_warnings(section: Section, metric: Metric, factors: list[str], factor_names: list[str]) -> list[str]:
    """Return the results' notes, and a warning if cells that share seeds were tested only as if they did not."""
    runs, results = section.runs, section.data
    warnings = [note for result in results.values() if result for note in result.notes]
    has_type_two = results.get("independent") or results.get("block")
    if not has_type_two or results.get("repeated") or not have_shared_seeds(runs, metric):
        return warnings
    cells = f"The cells of {runs.title}" if runs.title else "The cells"
    warning = (
        f"{cells} share seeds. If they also share manifests or training, as cgjax's do, the type II p values are too "
        "small, with or without a block."
    )
    repeated = stats.anova(runs.table(metric.name), metric.name, factors, "repeated")
    if isinstance(repeated, NotEstimable):
        remedy = "choose complete cells with --where, or use tost --paired"
        return [*warnings, f"{warning} --design repeated is {repeated}: {remedy}."]
    ps = [
        f"{term['term']}: no p" if term["p"] is None else f"{term['term']}: p = {term['p']:.3g}"
        for term in list_terms(repeated, factor_names)
    ]
    return [*warnings, f"{warning} Report --design repeated ({'; '.join(ps)})."]
