"""The answer of `cganalysis anova`."""

from itertools import combinations
from typing import Any

from cganalysis import stats
from cganalysis.errors import InputError
from cganalysis.printouts import shared
from cganalysis.results import Results
from cganalysis.stats import NotEstimable
from cganalysis.stats.factorial import Design
from cganalysis.stats.wording import p_value

MOST_FACTORS = 6
TITLES = {
    "independent": "Type II ANOVA",
    "block": "Type II ANOVA, with the seed as a block,",
    "repeated": "Repeated-measures ANOVA, with Greenhouse-Geisser p values,",
}


def answer(results: Results, metric: str, factors: list[str], by: list[str], design: Design) -> shared.Answer:
    columns = [results.column(name) for name in factors]
    used = [*columns, *map(results.column, by), metric]
    if not 0 < len(factors) <= MOST_FACTORS:
        raise InputError(f"--factors needs 1 to {MOST_FACTORS} columns, as in --factors n_unique,exposure.")
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"{twice[0]} is named twice among --factors, --by and --metric. Name it once.")
    if "seed" in used:
        raise InputError("The seeds are the replicates, and no factor. To allow for them, use --design block.")
    if design != "independent" and "seed" not in results.frame:
        raise InputError(f"--design {design} matches runs by seed, but the results have no column 'seed'. Add one.")
    # Terms take the names that were typed, so that they do not depend on how a file spells its header.
    subsets = [subset for size in range(len(factors)) for subset in combinations(factors, size + 1)]
    names = [":".join(subset) for subset in subsets]
    rows, paragraphs, notes = [], [], []
    for levels, part in shared.split(results, by):
        result = stats.anova(part.frame, metric, columns, design)
        place = f" where {shared.heading(levels)}" if levels else ""
        notes += [*part.compared(columns).notes, *(result.notes if result else ())]
        terms = [result] * len(names) if isinstance(result, NotEstimable) else result.terms
        rows += [_row(name, term) | ({"by": levels} if by else {}) for name, term in zip(names, terms, strict=True)]
        paragraphs.append(_means(part, metric, factors, columns))
        if isinstance(result, NotEstimable):
            paragraphs.append(shared.prose(f"The ANOVA of {metric}{place} is {result}."))
            continue
        cells = [
            [name, str(t.df), str(t.df_error), shared.figure(t.F, ".2f"), *map(shared.figure, (t.p, t.partial_eta_sq))]
            for name, t in zip(names, result.terms, strict=True)
        ]
        header = ["term", "df", "error df", "F", "p", "partial eta squared"]
        paragraphs.append(f"{TITLES[design]} of {metric}{place}, on {result.n} runs:\n{shared.table(header, cells)}")
        if design != "repeated" and (repeated := stats.anova(part.frame, metric, columns, "repeated")):
            ps = [
                f"p {p_value(t.p)} for {n}"
                for n, t in zip(names, repeated.terms, strict=True)
                if isinstance(t.p, float)
            ]
            notes += [
                f"The cells{place} share seeds. If they also share manifests or training, as cgjax's do, report "
                f"--design repeated, which gives {', '.join(ps)}."
            ] * bool(ps)
    return shared.Answer(rows, paragraphs, notes)


def _row(name: str, term: stats.Maybe[stats.Term]) -> dict[str, Any]:
    empty = {"term": name, "df": None, "F": None, "p": None, "partial_eta_sq": None}
    if isinstance(term, NotEstimable):
        return empty | {"not_estimable": term.reason}
    if isinstance(term.F, NotEstimable):
        return empty | {"df": term.df, "not_estimable": term.F.reason}
    return {key: getattr(term, key) for key in empty} | {"term": name}


def _means(results: Results, metric: str, factors: list[str], columns: list[str]) -> str:
    table = stats.by_seed(results.frame, metric, columns)
    if isinstance(table, NotEstimable) or table.shape[1] > 100:
        return ""
    means = {cell if len(columns) > 1 else (cell,): stats.mean(scores) for cell, scores in table.items()}
    return shared.means_table(factors, means, metric, shared.units(results, metric)[0])
