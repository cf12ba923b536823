"""Factorial ANOVA with type II sums of squares, under several views of what sharing a seed means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int
from scipy.special import fdtrc

from cganalysis.stats.contrasts import contrast
from cganalysis.stats.estimates import NO_VARIANCE, ONE_SEED, CannotEstimate, Maybe, NotEstimable, estimator, require
from cganalysis.stats.intervals import DEFAULT_EXAMPLES
from cganalysis.stats.samples import UNSET, by_seed, exceeds_rounding

Design = Literal["independent", "block", "repeated", "welch"]
"""`independent`: the runs are unrelated. `block`: a seed adds the same amount in every cell. `repeated`: a seed's
runs may be related in any way, and each term is tested against its own variation between seeds. `welch`:
there are just two cells, which are compared as `contrast` compares them."""

MAX_CELLS = 1000
UNEQUAL_SPREAD = 10
"""The ratio of two cells' standard deviations past which one pooled error misleads."""


@dataclass(frozen=True)
class Term:
    """The F test of one main effect or interaction."""

    term: str
    df: int
    df_error: float
    F: Maybe[float]
    p: Maybe[float]
    """With repeated measures, after the Greenhouse-Geisser correction."""
    partial_eta_sq: Maybe[float]


@dataclass(frozen=True)
class Anova:
    design: Design
    n: int
    """The runs used."""
    terms: tuple[Term, ...]
    """Main effects, then interactions such as `A:B`."""
    notes: tuple[str, ...]


def f_test(term: str, f: float, df: int, df_error: int, sphericity: float = 1) -> Term:
    p = float(fdtrc(sphericity * df, sphericity * df_error, f))
    return Term(term, df, df_error, f, p, f * df / (f * df + df_error))


def choose_design(table: pd.DataFrame) -> Design:
    """Return the design for a table from `by_seed`."""
    if table.columns.nlevels == 1 and table.shape[1] == 2:
        return "welch"
    return "repeated" if table.count(axis=1).max() > 1 else "independent"


@estimator
def anova(
    frame: pd.DataFrame,
    metric: str,
    factors: Sequence[str],
    design: Design | None = None,
    *,
    share: bool | None = None,
    examples: float = DEFAULT_EXAMPLES,
) -> Anova:
    """Test every main effect and interaction of the columns `factors` on the column `metric` of a table of runs.

    Each factor is categorical, whatever its values. `design` says how runs with the same seed are related. By
    default it is `welch` for two cells. For more, it is `repeated` if any share a seed, and otherwise `independent`.
    """
    table = require(by_seed(frame, metric, factors))
    scores = table.to_numpy()
    design = design or choose_design(table)
    codes = np.array([pd.factorize(table.columns.get_level_values(name))[0] for name in factors])
    sizes = (codes.max(axis=1) + 1).tolist()
    if 1 in sizes:
        raise CannotEstimate(f"{factors[sizes.index(1)]} has only one level with a score")
    if math.prod(sizes) > MAX_CELLS:
        raise CannotEstimate(f"the factors' levels make {math.prod(sizes):,} cells, and the limit is {MAX_CELLS:,}")
    runs = int(np.isfinite(scores).sum())
    if design == "welch":
        return Anova(design, runs, (_test_two_cells(factors, scores, share, examples, paired=False),), ())
    if design != "independent" and np.isfinite(scores).sum(axis=1).max() < 2:
        raise CannotEstimate("no two cells share a seed")
    terms = _name_terms(factors)
    cells = math.prod(sizes)
    empty = cells - scores.shape[1]
    if design != "repeated":
        notes = [f"Combinations of levels with no score: {empty} of {cells}."] if empty else []
        tests = _test_type_two(scores, codes, terms, block=design == "block")
        return Anova(design, runs, tests, (*notes, *_note_unequal_spread(scores)))
    if empty:
        raise CannotEstimate(f"repeated measures need every combination of levels, and {empty} of {cells} have no run")
    complete = scores[np.isfinite(scores).all(axis=1)]
    if len(complete) < 2:
        raise CannotEstimate("repeated measures need at least two seeds that finished in every cell")
    left_out = len(scores) - len(complete)
    notes = [f"Seeds left out for lacking a score in some cell: {left_out} of {len(scores)}."] if left_out else []
    if sizes == [2]:
        tests = (_test_two_cells(factors, complete, share, examples, paired=True),)
    else:
        tests = tuple(_test_repeated(name, complete, _build_contrasts(codes, term)) for term, name in terms.items())
    return Anova(design, complete.size, tests, tuple(notes))


def _name_terms(factors: Sequence[str]) -> dict[tuple[int, ...], str]:
    """Return the name of each main effect and then each interaction, by the places of its factors."""
    names = {}
    for size in range(1, len(factors) + 1):
        for term in combinations(range(len(factors)), size):
            names[term] = ":".join(factors[place] for place in term)
    return names


def simple_effects(
    frame: pd.DataFrame,
    metric: str,
    factor: str,
    within: str,
    design: Design | None = None,
    *,
    share: bool | None = None,
    examples: float = DEFAULT_EXAMPLES,
) -> dict[Any, Maybe[Term]]:
    """Return the F test of `factor` on `metric` at each level of `within`, from that level's runs alone."""
    results = {
        UNSET if pd.isna(level) else level: anova(rows, metric, [factor], design, share=share, examples=examples)
        for level, rows in frame.groupby(within, dropna=False)
    }
    return {level: found.terms[0] if isinstance(found, Anova) else found for level, found in results.items()}


def _test_two_cells(
    factors: Sequence[str], scores: Float[np.ndarray, "seed cell"], share: bool | None, examples: float, *, paired: bool
) -> Term:
    """Return the cells' t test as an F test. Partial eta squared is the usual one, which pools the unpaired noise."""
    if len(factors) > 1 or scores.shape[1] > 2:
        raise CannotEstimate("Welch's test is of one factor with two levels")
    found = require(contrast(*scores.T, paired=paired, share=share, examples=examples))
    f, df_error = (found.value / require(found.se)) ** 2, require(found.df)
    if paired:
        return Term(factors[0], 1, round(df_error), f, found.p, f / (f + df_error))
    total = np.nansum((scores - np.nanmean(scores)) ** 2)
    within = np.nansum((scores - np.nanmean(scores, axis=0)) ** 2)
    eta_squared: Maybe[float] = NO_VARIANCE
    if exceeds_rounding(math.sqrt(total), scores[np.isfinite(scores)]):
        eta_squared = float(max(1 - within / total, 0))
    return Term(factors[0], 1, df_error, f, found.p, eta_squared)


def _build_contrasts(codes: Int[np.ndarray, "factor cell"], term: tuple[int, ...]) -> Float[np.ndarray, "cell df"]:
    """Return the term's Helmert contrasts. In a complete design they are orthogonal, and of equal length."""
    parts = [scipy.linalg.helmert(codes[factor].max() + 1).T[codes[factor]] for factor in term]
    contrasts = parts[0]
    for part in parts[1:]:  # An interaction has a column for each product of its factors' columns.
        contrasts = (contrasts[:, :, None] * part[:, None, :]).reshape(len(part), -1)
    return contrasts


def _test_type_two(
    scores: Float[np.ndarray, "seed cell"], codes: np.ndarray, terms: dict[tuple[int, ...], str], *, block: bool
) -> tuple[Term, ...]:
    """Each term is tested after all the terms that do not contain it."""
    seeds, cells = np.nonzero(np.isfinite(scores))
    groups = seeds if block else np.zeros_like(seeds)

    def centre(values: np.ndarray) -> np.ndarray:
        """Subtract each group's mean, which stands in for the intercept or the seeds' columns."""
        return values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()

    y = centre(scores[seeds, cells, None])[:, 0]
    columns = {term: centre(_build_contrasts(codes, term)[cells]) for term in terms}

    def fit(included: Sequence[tuple[int, ...]]) -> tuple[np.ndarray, int]:
        """The fitted values, and the rank."""
        if not included:
            return np.zeros_like(y), 0
        basis, strengths, _ = np.linalg.svd(np.hstack([columns[term] for term in included]), full_matrices=False)
        basis = basis[:, strengths > 1e-9]
        return basis @ (basis.T @ y), basis.shape[1]

    full, rank = fit(list(terms))
    df_error, error = len(y) - rank - int(groups.max() + 1), float(((y - full) ** 2).sum())
    if df_error < 1:
        raise CannotEstimate(ONE_SEED.reason)
    if not exceeds_rounding(math.sqrt(error / df_error), scores[seeds, cells]):
        raise CannotEstimate(NO_VARIANCE.reason)

    def test(term: tuple[int, ...], name: str) -> Term:
        others = [other for other in terms if not set(term) <= set(other)]
        without, rank_without = fit(others)
        with_it, rank_with = fit([*others, term])
        df = rank_with - rank_without
        if not df:
            why = NotEstimable("the cells that have scores cannot tell it from the other terms")
            return Term(name, 0, df_error, why, why, why)
        explained = float(((with_it - without) ** 2).sum())
        return f_test(name, explained / df / (error / df_error), df, df_error)

    return tuple(test(term, name) for term, name in terms.items())


def _test_repeated(name: str, scores: Float[np.ndarray, "seed cell"], columns: Float[np.ndarray, "cell df"]) -> Term:
    effects = scores @ columns
    n, df = effects.shape
    centre = effects.mean(axis=0)
    scatter = (effects - centre).T @ (effects - centre)
    error = float(np.trace(scatter))
    if not exceeds_rounding(math.sqrt(error / effects.size), scores):
        return Term(name, df, df * (n - 1), NO_VARIANCE, NO_VARIANCE, NO_VARIANCE)
    sphericity = 1 / (df * float(((scatter / error) ** 2).sum()))
    return f_test(name, n * (n - 1) * float(centre @ centre) / error, df, df * (n - 1), sphericity)


def _note_unequal_spread(scores: Float[np.ndarray, "seed cell"]) -> list[str]:
    sds = np.nanstd(scores[:, np.isfinite(scores).sum(axis=0) >= 4], axis=0, ddof=1)
    if len(sds) < 2 or sds.max() <= UNEQUAL_SPREAD * sds.min():
        return []
    return [
        f"The cells' standard deviations range from {sds.min():.2g} to {sds.max():.2g}. These tests pool them, so a "
        "p near 0.05 is unreliable; repeated measures and Welch contrasts do not pool."
    ]
