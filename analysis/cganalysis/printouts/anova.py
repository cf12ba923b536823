"""The answer of `cganalysis anova`."""

from itertools import combinations
from typing import Any

from cganalysis import stats
from cganalysis.io.errors import InputError
from cganalysis.printouts import shared
from cganalysis.results import Results
from cganalysis.stats import NotEstimable
from cganalysis.stats.factorial import Design
from cganalysis.stats.wording import p_value

MOST_FACTORS = 6
TITLES = {
    "independent": "Type II ANOVA, taking the runs to be independent,",
    "block": "Type II ANOVA, with the seed as a block,",
    "repeated": "Repeated-measures ANOVA, with Greenhouse-Geisser p values,",
}


def answer(results: Results, metric: str, factors: list[str], by: list[str], chosen: Design | None) -> shared.Answer:
    """With no design chosen, the JSON is the type II table, and the text leads with repeated measures if it can."""
    design, columns = chosen or "independent", [results.column(name) for name in factors]
    used = [*columns, *map(results.column, by), metric]
    if not 0 < len(factors) <= MOST_FACTORS:
        raise InputError(f"--factors needs 1 to {MOST_FACTORS} columns, as in --factors n_unique,exposure.")
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"{twice[0]} is named twice among --factors, --by and --metric. Name it once.")
    if "seed" in used:
        raise InputError("The seeds are the replicates, and no factor. To allow for them, use --design repeated.")
    if design != "independent" and "seed" not in results.frame:
        raise InputError(f"--design {design} matches runs by seed, but the results have no column 'seed'. Add one.")
    # Terms take the names that were typed, so that they do not depend on how a file spells its header.
    subsets = [subset for size in range(len(factors)) for subset in combinations(factors, size + 1)]
    names = [":".join(subset) for subset in subsets]
    rows, paragraphs = [], []
    notes: list[str] = []
    for levels, part in shared.split(results, by):
        notes += part.compared(columns).notes
        result = stats.anova(part.frame, metric, columns, design)
        place = f" where {shared.heading(levels)}" if levels else ""
        notes += result.notes if result else ()
        terms: list[stats.Maybe[stats.Term]] = (
            [result] * len(names) if isinstance(result, NotEstimable) else [*result.terms]
        )
        rows += [_row(name, term) | ({"by": levels} if by else {}) for name, term in zip(names, terms, strict=True)]
        paragraphs.append(_means(part, metric, factors, columns))
        if design != "repeated" and _share_seeds(part, metric) and result:
            repeated = stats.anova(part.frame, metric, columns, "repeated")
            notes.append(_warning(repeated, names, place))
            if repeated and not chosen:
                paragraphs.append(_table(repeated, names, f"{metric}{place}"))
                notes += repeated.notes
        paragraphs.append(_table(result, names, f"{metric}{place}"))
    return shared.Answer(rows, paragraphs, notes)


def _share_seeds(results: Results, metric: str) -> bool:
    return "seed" in results.frame and not results.frame["seed"][results.frame[metric].notna()].is_unique


def _warning(repeated: stats.Maybe[stats.Anova], names: list[str], place: str) -> str:
    warning = (
        f"The cells{place} share seeds. If they also share manifests or training, as cgjax's do, the type II p values "
        "are too small, with or without a block."
    )
    if isinstance(repeated, NotEstimable):
        return f"{warning} --design repeated is {repeated}: choose complete cells with --where, or use tost --paired."
    ps = [
        f"{name}: {f'p {p_value(t.p)}' if isinstance(t.p, float) else 'no p'}"
        for name, t in zip(names, repeated.terms, strict=True)
    ]
    return f"{warning} Report --design repeated ({'; '.join(ps)})."


def _table(result: stats.Maybe[stats.Anova], names: list[str], subject: str) -> str:
    if isinstance(result, NotEstimable):
        return shared.prose(f"The ANOVA of {subject} is {result}.")
    cells = [
        [name, str(t.df), str(t.df_error), shared.figure(t.F, ".2f"), *map(shared.figure, (t.p, t.partial_eta_sq))]
        for name, t in zip(names, result.terms, strict=True)
    ]
    header = ["term", "df", "error df", "F", "p", "partial eta squared"]
    return f"{TITLES[result.design]} of {subject}, on {result.n} runs:\n{shared.table(header, cells)}"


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
    means = {cell if isinstance(cell, tuple) else (cell,): stats.mean(scores) for cell, scores in table.items()}
    return shared.means_table(factors, means, metric, shared.units(results, metric)[0])
