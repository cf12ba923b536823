"""Which candidates change which outcomes, from runs that each trained on a random half of the candidates.

A link is a candidate and an outcome whose mean differs between the runs with that candidate and those without.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, ndtri, stdtrit

from cganalysis.stats.estimates import ALPHA

FOLDS = 5
POWER = 0.8
STRONG_EFFECT = 0.8
"""A study should have the runs to find a link of this size."""
PAIRS_AT_ONCE = 2**22
MAX_PLANNED_RUNS = 2_000
"""The power of more runs is extrapolated from that of this many."""
TIE = 1e-7
"""Two tables whose probabilities differ by less than this fraction are equally extreme."""


class Links(NamedTuple):
    frame: pd.DataFrame
    """A row for each link: its `candidate` and `outcome` (column numbers), the mean of the runs `with_it` and
    `without`, their difference `effect`, its 95% interval from `low` to `high`, `p` and `q`."""
    tested: int
    """The number of pairs that the false-discovery rate is over."""


def find_links(included: np.ndarray, correct: np.ndarray, fdr: float = ALPHA) -> Links:
    """Test each candidate against each example by Fisher's exact test, and keep Benjamini and Hochberg's discoveries.

    `included` is runs by candidates, and `correct` is runs by examples. Both are Boolean. A column in which all runs
    agree is not tested. The intervals are Newcombe's.
    """
    runs, sizes, totals = len(included), included.sum(axis=0), correct.sum(axis=0)
    candidates, examples = _find_varying(included), _find_varying(correct)
    tested = len(candidates) * len(examples)
    pairs = _find_low_p(included, correct, candidates, examples, fdr)
    kept, q = _control_fdr(pairs[3], tested, fdr)
    candidate, example, both = pairs[:3, kept].astype(int)
    with_it = _wilson(both, sizes[candidate])
    without = _wilson(totals[example] - both, runs - sizes[candidate])
    effect = with_it.mean - without.mean
    columns = {
        "candidate": candidate,
        "outcome": example,
        "with_it": with_it.mean,
        "without": without.mean,
        "effect": effect,
        "low": effect - np.hypot(with_it.mean - with_it.low, without.high - without.mean),
        "high": effect + np.hypot(with_it.high - with_it.mean, without.mean - without.low),
        "p": pairs[3, kept],
        "q": q,
    }
    return Links(pd.DataFrame(columns), tested)


def _find_low_p(
    included: np.ndarray, correct: np.ndarray, candidates: np.ndarray, examples: np.ndarray, limit: float
) -> np.ndarray:
    """Return a column for each pair whose p is at most `limit`: its candidate, its example, the runs that have the one
    and get the other right, and p.

    Fisher's p is the same if the two sides are swapped, or right and wrong are. So each pair is looked up by its
    smaller side and its rarer outcome, and all candidates with equally many runs on that side share one table.
    """
    found = [np.zeros((4, 0))]
    if not len(examples):
        return found[0]
    runs, sizes = len(included), included.sum(axis=0)
    outcomes = correct[:, examples].astype(np.float32)
    totals = correct[:, examples].sum(axis=0)
    is_mostly_right = 2 * totals > runs
    rarer_totals, table_rows = np.unique(np.minimum(totals, runs - totals), return_inverse=True)
    smaller_sides = np.minimum(sizes, runs - sizes)[candidates]
    for side in np.unique(smaller_sides).tolist():
        table = _tabulate_fisher(runs, side, rarer_totals)
        alike = candidates[smaller_sides == side]
        for batch in np.array_split(alike, 1 + len(alike) * len(examples) // PAIRS_AT_ONCE):
            right_with_it = (included[:, batch].T.astype(np.float32) @ outcomes).astype(np.int32)
            right_in_side = np.where(sizes[batch, None] == side, right_with_it, totals - right_with_it)
            rarer_in_side = np.where(is_mostly_right, side - right_in_side, right_in_side)
            p = table[table_rows, rarer_in_side]
            rows, columns = np.nonzero(p <= limit)
            found.append(np.stack([batch[rows], examples[columns], right_with_it[rows, columns], p[rows, columns]]))
    return np.concatenate(found, axis=1)


def find_score_links(included: np.ndarray, scores: np.ndarray, fdr: float = ALPHA) -> Links:
    """Do as `find_links` does, for `scores` that are fractions, as a matrix of runs by categories.

    These get a fifth of `fdr`. So if there is no link, at most 6% of studies report one of either kind at 5%.
    """
    effects = estimate_effects(included, scores)
    kept, q = _control_fdr(effects["p"].to_numpy(), len(effects), fdr / 5)
    return Links(effects.iloc[kept].assign(q=q).reset_index(drop=True), len(effects))


def estimate_effects(included: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """Return the columns of `Links.frame` but `q`, for each varying score and each candidate with two runs a side.

    The interval is Welch's. The p value is the normal approximation to the permutation test, since Welch's is far too
    small in the tails when scores have two humps.
    """
    runs, sizes = len(included), included.sum(axis=0)
    candidates, outcomes = np.flatnonzero((sizes >= 2) & (sizes <= runs - 2)), _find_varying(scores)
    inside, values = included[:, candidates].T.astype(float), scores[:, outcomes].astype(float)

    means, errors, counts = [], [], []
    for side in (inside, 1 - inside):
        count = side.sum(axis=1, keepdims=True)
        mean = side @ values / count
        means.append(mean)
        errors.append(np.maximum(side @ values**2 / count - mean**2, 1e-18) / (count - 1))
        counts.append(count)
    effect, error = means[0] - means[1], errors[0] + errors[1]
    df = error**2 / (errors[0] ** 2 / (counts[0] - 1) + errors[1] ** 2 / (counts[1] - 1))
    half = stdtrit(df, 1 - ALPHA / 2) * np.sqrt(error)
    variance = ((values - values.mean(axis=0)) ** 2).sum(axis=0) / max(runs - 1, 1)
    null_variance = variance * (1 / counts[0] + 1 / counts[1])
    columns = {
        "candidate": np.repeat(candidates, len(outcomes)),
        "outcome": np.tile(outcomes, len(candidates)),
        "with_it": means[0],
        "without": means[1],
        "effect": effect,
        "low": np.maximum(effect - half, -1),
        "high": np.minimum(effect + half, 1),
        "p": 2 * ndtr(-abs(effect) / np.sqrt(null_variance)),
    }
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def explain_held_out(included: np.ndarray, correct: np.ndarray, fdr: float = ALPHA) -> float | None:
    """Return the fraction of the variation between runs that links explain, by cross-validation over the runs.

    Each fold's outcomes are predicted by the links of the other runs, and compared with those runs' means. So the
    result is 0 without links, and negative if they mislead. It is None if there is nothing to explain.
    """
    if len(included) < 2 * FOLDS or not len(_find_varying(correct)):
        return None
    residual = total = 0.0
    for fold in range(FOLDS):
        held = np.arange(len(included)) % FOLDS == fold
        fitted_on, outcomes = included[~held], correct[~held]
        links = find_links(fitted_on, outcomes, fdr).frame
        linked, rows = np.unique(links["candidate"], return_inverse=True)
        effects = np.zeros((len(linked), correct.shape[1]))
        effects[rows, links["outcome"]] = links["effect"]
        means = outcomes.mean(axis=0)
        centred = included[held][:, linked] - fitted_on[:, linked].mean(axis=0)
        predicted = np.clip(means + centred @ effects, 0, 1)
        residual += ((correct[held] - predicted) ** 2).sum()
        total += ((correct[held] - means) ** 2).sum()
    return float(1 - residual / total)


def compute_power(runs: int, pairs: int, effect: float, fdr: float = ALPHA) -> float:
    """Return the chance of finding the only link among this many pairs, if half of the runs have its candidate.

    The example is right with a chance of one half, plus or minus half the effect. That is the hardest case, and
    further links make each one easier to find.
    """
    size = runs // 2
    totals, counts = np.arange(runs + 1)[:, None], np.arange(size + 1)
    is_found = _tabulate_fisher(runs, size, totals[:, 0], columns=size + 1) <= fdr / pairs
    chances = _binomial(counts, size, (1 + effect) / 2) * _binomial(totals - counts, runs - size, (1 - effect) / 2)
    return float(chances[is_found].sum())


def find_detectable_effect(runs: int, pairs: int, fdr: float = ALPHA) -> float | None:
    """Return the least effect, in whole points, that `compute_power` gives an 80% chance. None if not even 100 has."""
    if runs > MAX_PLANNED_RUNS:
        scaled = (find_detectable_effect(MAX_PLANNED_RUNS, pairs, fdr) or 1) * (MAX_PLANNED_RUNS / runs) ** 0.5
        return float(np.ceil(100 * scaled) / 100)
    points = bisect_left(range(101), POWER, key=lambda points: compute_power(runs, pairs, points / 100, fdr))
    return points / 100 if points <= 100 else None


def count_runs_needed(pairs: int, effect: float, fdr: float = ALPHA) -> int:
    """Return about how many runs give a link of this size, which must be large, an 80% chance of being found."""
    counts = range(10, 520, 10)
    first_enough = bisect_left(counts[:-1], POWER, key=lambda runs: compute_power(runs, pairs, effect, fdr))
    return counts[first_enough]


class _Proportion(NamedTuple):
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _wilson(successes: np.ndarray, trials: np.ndarray) -> _Proportion:
    z, mean = ndtri(1 - ALPHA / 2), successes / trials
    centre = (successes + z**2 / 2) / (trials + z**2)
    half = z * np.sqrt(successes * (1 - mean) + z**2 / 4) / (trials + z**2)
    return _Proportion(mean, centre - half, centre + half)


def _find_varying(matrix: np.ndarray) -> np.ndarray:
    """Return the columns in which the runs differ."""
    return np.flatnonzero((matrix != matrix[:1]).any(axis=0))


def _tabulate_fisher(runs: int, size: int, totals: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Return Fisher's two-sided p, with a row for each total of successes, and a column for each count of them in a
    group of `size` runs."""
    counts = np.arange(columns or min(size, totals.max()) + 1)
    totals = totals[:, None]
    log_chances = _log_choose(size, counts) + _log_choose(runs - size, totals - counts) - _log_choose(runs, totals)
    chances = np.exp(log_chances)
    p = np.empty_like(chances)
    for row, (own, rising) in enumerate(zip(chances, np.sort(chances), strict=True)):
        p[row] = rising.cumsum()[rising.searchsorted(own * (1 + TIE), side="right") - 1]
    return np.minimum(p, 1)


def _log_choose(n: int, k: np.ndarray) -> np.ndarray:
    """Return the logarithm of n choose k, which is minus infinity for an impossible k."""
    log_factorials = gammaln(np.arange(n + 1) + 1)
    table = log_factorials[n] - log_factorials - log_factorials[::-1]
    return np.where((k >= 0) & (k <= n), table[np.clip(k, 0, n)], -np.inf)


def _binomial(k: np.ndarray, n: int, chance: float) -> np.ndarray:
    chance = min(max(chance, 1e-12), 1 - 1e-12)
    return np.exp(_log_choose(n, k) + k * np.log(chance) + (n - k) * np.log1p(-chance))


def _control_fdr(p: np.ndarray, tested: int, fdr: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the discoveries in `p`, least p first, and their q. A p above `fdr` may be left out."""
    order = np.argsort(p, kind="stable")
    raised = p[order] * tested / np.arange(1, len(p) + 1)
    q = np.minimum.accumulate(raised[::-1])[::-1]
    return order[q <= fdr], q[q <= fdr]
