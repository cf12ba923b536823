"""Which factors matter: a factorial analysis of variance, with simple effects."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.anova import Anova
from cganalysis.report.content import P, Quantity, Section, Table, Value, capital, listed, p_value
from cganalysis.report.scope import MOST_PANELS, Scope, column_of, heading, level_text
from cganalysis.report.study import Study
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.estimates import ALPHA
from cganalysis.store import metrics

ORDER = 25
DESIGNS = {
    "repeated": "Repeated measures: cells that share a seed share its initial weights and much of its manifest, so "
    "each term is tested against its own variation between seeds (Greenhouse-Geisser p).",
    "block": "Type II, with the seed as a block. Its p is too small if cells share manifests.",
    "independent": "Type II, taking the runs to be independent, as the diversity study does.",
}


def sections(study: Study) -> Iterator[Section]:
    for scope in study.declared(Anova):
        factors = [column_of(factor) for factor in scope.analysis.factors]
        # Cells that the factors do not tell apart are analysed apart.
        others = scope.factors(factors if set(factors) <= set(scope.runs) else [])[len(factors) :]
        yield from (_section(part, factors) for _, part in scope.split(others))
    for whole in study.undeclared:
        for scope in whole.data_sets():
            parts = [scope] if _crossed(scope) else scope.panels()[:MOST_PANELS]
            found = (_section(part, part.factors()) for part in parts if _crossed(part))
            yield from (section for section in found if section.blocks)


def _crossed(scope: Scope) -> bool:
    sizes = [scope.runs[factor].nunique(dropna=False) for factor in scope.factors()]
    return 2 <= len(sizes) <= 3 and math.prod(sizes) == scope.runs["cell"].nunique()


def _section(scope: Scope, factors: list[str]) -> Section:
    metric, title = scope.metric, scope.heading("Which factors matter")
    why, frame = scope.lacks(metric, factors), scope.frame(metric)
    plain = NotEstimable(why) if why else stats.anova(frame, metric, factors, "independent")
    if isinstance(plain, NotEstimable):
        return Section(scope, title, [f"The analysis of variance is {plain}."])
    shared = "seed" in frame and frame["seed"].duplicated().any()
    lead = stats.anova(frame, metric, factors, "repeated") if shared else plain
    blocked = stats.anova(frame, metric, factors, "block") if getattr(scope.analysis, "block", False) else plain
    blocks: list[Any] = []
    for result in dict.fromkeys([lead, blocked, plain]):
        if isinstance(result, NotEstimable):
            blocks += [] if result is lead else [f"The analysis with the seed as a block is {result}."]
            continue
        caption = " ".join([f"{capital(metrics.label(metric))}. {DESIGNS[result.design]}", *result.notes])
        rows = [{"term": _name(term.term)} | _row(term) for term in result.terms]
        blocks.append(Table(f"anova-{result.design}", caption, pd.DataFrame(rows)))
    if len(factors) == 2 and isinstance(lead, stats.Anova):
        rows = [
            {"effect of": heading(factor), "at": f"{heading(within)} {level_text(within, level)}"} | _row(term)
            for factor, within in (factors, factors[::-1])
            for level, term in stats.simple_effects(frame, metric, factor, within, lead.design).items()
        ]
        caption = "Simple effects: each factor at each level of the other."
        blocks.append(Table("simple-effects", caption, pd.DataFrame(rows), folded=True))
    shares = {term.term: _row(term)["partial eta squared"] for term in plain.terms}
    quantities = [
        Quantity(f"eta_sq {name.replace('cell_name', 'cell')}", eta, scope.runs) for name, eta in shares.items()
    ]
    if isinstance(lead, NotEstimable):
        finding = f"A test that allows for the cells' shared seeds is {lead}. The type II p may be too small."
    else:
        finding = _finding(lead, shares, metric)
    return Section(scope, title, [finding], blocks, quantities)


def _name(term: str) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(heading, term.split(":")))


def _row(term: Maybe[stats.Term]) -> dict[str, Any]:
    if isinstance(term, NotEstimable):
        return dict.fromkeys(["df", "F", "p", "partial eta squared"], term)
    f, eta = (x if isinstance(x, NotEstimable) else Value(x) for x in (term.F, term.partial_eta_sq))
    return {"df": f"{term.df}, {term.df_error}", "F": f, "p": p_value(term.p), "partial eta squared": eta}


def _finding(lead: stats.Anova, shares: dict[str, Any], metric: str) -> str:
    clear: list[str] = []
    unclear: list[str] = []
    for term in lead.terms:
        if isinstance(term.p, NotEstimable):
            continue
        parts = [heading(part) for part in term.term.split(":")]
        name = parts[0] if len(parts) == 1 else f"the interaction of {listed(parts)}"
        p = f"p {P(term.p)}" if term.p < 0.001 else f"p = {P(term.p)}"
        (clear if term.p < ALPHA else unclear).append(f"{name} ({p})")
    sentences = [f"{capital(metrics.label(metric))} depends on {listed(clear)}."] if clear else []
    if unclear:
        sentences.append(f"The seeds show no clear effect of {listed(unclear, 'or')}.")
    mains = {name: eta for name, eta in shares.items() if ":" not in name and isinstance(eta, Value)}
    if clear and len(mains) > 1:
        sizes = [f"{mains[name]} for {heading(name)}" for name in sorted(mains, key=lambda name: -mains[name].value)]
        sentences.append(f"Over the ranges tested, partial eta squared (type II) is {listed(sizes)}.")
    return " ".join(sentences) or f"The tests are {lead.terms[0].p}."
