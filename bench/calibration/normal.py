"""Five seeds with normal noise, in the designs of the diversity study."""

import math
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from bench.calibration.checks import COVERAGE, LEVEL, RECOVERY, Check, Random, Trials, covers
from cganalysis import stats
from cganalysis.stats.claims import with_claims
from cganalysis.stats.comparisons import compare_slopes

SEEDS = 5


@cache
def design(**levels: tuple[float, ...]) -> pd.DataFrame:
    return pd.DataFrame(product(range(SEEDS), *levels.values()), columns=["seed", *levels])


def shared_noise(random: Random, frame: pd.DataFrame, sd: float) -> np.ndarray:
    """Equal parts from the seed's weights, from its manifest at each N_unique, and from the run itself."""
    seed, size = frame["seed"].to_numpy(), pd.factorize(frame["n_unique"])[0]
    weights, manifests = random.randn(SEEDS), random.randn(SEEDS, size.max() + 1)
    return sd * (weights[seed] + manifests[seed, size] + random.randn(len(frame))) / math.sqrt(3)


def two_cells(random: Random, _seeds: int) -> Trials:
    a, b, shared = random.randn(3, SEEDS)
    yield Check(COVERAGE, "mean, t", "normal"), covers(stats.mean(a), 0)
    yield (
        Check(COVERAGE, "mean, percentile bootstrap", "normal", False),
        covers(stats.bootstrap_interval(a, resamples=1000), 0),
    )
    for data, (x, y) in {"normal": (a, b), "SDs 1 and 4": (a, 4 * b), "shared seeds": (a + shared, b + shared)}.items():
        yield Check(LEVEL, "Welch t", data), stats.contrast(x, y).p < 0.05
        yield Check(LEVEL, "TOST, true difference at the margin", data), stats.tost(x + 9, y, 9).verdict == "equivalent"
    yield Check(LEVEL, "paired t", "shared seeds"), stats.contrast(a + shared, b + shared, paired=True).p < 0.05
    yield Check(LEVEL, "permutation test", "normal"), stats.permutation_test(a, b).p < 0.05
    yield Check(COVERAGE, "Cohen's d", "d = 4"), covers(stats.cohens_d(a + 4, b), 4)
    yield Check(RECOVERY, "Welch t", "a difference of 3 SDs"), stats.contrast(a + 3, b).sign == 1
    yield Check(RECOVERY, "TOST", "no difference, a margin of 3 SDs"), stats.tost(a, b, 3).verdict == "equivalent"
    seeds = _seeds_for_one_sd()
    found = stats.contrast(random.randn(seeds) + 1, random.randn(seeds)).sign == 1
    yield Check(RECOVERY, "Welch t", f"1 SD, with the {seeds} seeds that `power` gives for 90%"), found


@cache
def _seeds_for_one_sd() -> int:
    return stats.seeds_from_sd(stats.Question("contrast", 1, power=0.9), 1).by_formula


def factorial(random: Random, _seeds: int) -> Trials:
    frame = design(n_unique=(500, 1000, 2000), exposure=(400, 1600, 6400))
    factors, noise = ["n_unique", "exposure"], random.randn(len(frame))
    manifests = shared_noise(random, frame, 1) * np.where(frame["n_unique"] == 1000, 4, 1)
    cases = [
        ("independent", "3 x 3, two runs missing", np.where(np.isin(frame.index, [0, 9]), np.nan, noise), True),
        ("block", "3 x 3, a shift for each seed", noise + 2 * random.randn(SEEDS)[frame["seed"]], True),
        ("repeated", "3 x 3, shared manifests, SDs 1 and 4", manifests, True),
        ("independent", "3 x 3, shared manifests, SDs 1 and 4", manifests, False),
    ]
    for name, data, scores, default in cases:
        main, _, interaction = stats.anova(frame.assign(em=scores), "em", factors, name).terms
        yield Check(LEVEL, f"ANOVA, {name}: N_unique", data, default), main.p < 0.05
        if default:
            yield Check(LEVEL, f"ANOVA, {name}: interaction", data), interaction.p < 0.05
    planted = frame.assign(em=shared_noise(random, frame, 1) + 1.5 * np.log2(frame["n_unique"]))
    found = stats.anova(planted, "em", factors, "repeated").terms[0].p < 0.05
    yield Check(RECOVERY, "ANOVA, repeated: N_unique", "1.5 SDs a doubling, shared manifests"), found


def decomposition(random: Random, _seeds: int) -> Trials:
    means = np.array([[0.341], [0.0786], [0.039], [0.0631], [0.0594]])
    high, low, greedy, *typical = means + np.array([[1], [1], [0.5], [1.5], [1.5]]) / 100 * random.randn(5, SEEDS)
    result = stats.decompose(high, low, greedy, low, *typical)
    for name, truth in {"diversity": 0.302, "typicality": -0.0433, "coverage": 0.0037}.items():
        yield Check(COVERAGE, f"decomposition: {name}", "the published means"), covers(getattr(result, name), truth)


def dose(random: Random, _seeds: int) -> Trials:
    frame = design(n_unique=(50, 100, 200, 500, 1000, 2000, 4000))
    curve, noise = 0.346 / (1 + (frame["n_unique"].to_numpy() / 400) ** -1.7), shared_noise(random, frame, 0.015)
    rising = frame.assign(em=curve + noise * (curve / 0.346) ** 0.5)
    logistic = stats.dose_response(rising, "em").logistic
    for name, truth in {"ceiling": 0.346, "inflection": 400}.items():
        yield (
            Check(COVERAGE, f"logistic {name}", "E4's curve, shared seeds"),
            covers(logistic and getattr(logistic, name), truth),
        )
    walk = random.randn(SEEDS, 7).cumsum(axis=1)  # Each manifest extends the one before.
    nested, data = (
        stats.dose_response(frame.assign(em=0.2 + 0.01 * walk.ravel()), "em"),
        "7 equal levels, nested manifests",
    )
    yield Check(LEVEL, "dose-response slope", data), nested.slope.p < 0.05
    yield Check(LEVEL, "Spearman's p on cell means", data, False), nested.spearman.p < 0.05
    assured = stats.dose_needed(rising, "em", curve[4] + 1e-6).assured
    yield Check(LEVEL, "assured N_unique", "a level just short of the target"), bool(assured) and assured <= 1000


def mixture(random: Random, _seeds: int) -> Trials:
    noise = random.randn(SEEDS)
    one, narrow = stats.bimodality(0.3 + 0.08 * noise), stats.bimodality(0.3 + 0.016 * noise)
    yield Check(LEVEL, "bimodality", "normal"), one.bimodal
    yield Check(LEVEL, "delta BIC > 6", "normal", False), narrow.published_delta_bic > 6
    stuck = np.arange(SEEDS) < random.randint(1, 4)
    two = stats.bimodality(np.where(stuck, 0.001, 0.3 + 0.015 * noise))
    yield (
        Check(RECOVERY, "bimodality", "1 to 3 seeds stuck, the rest at 30%"),
        two.bimodal and two.n_upper == (~stuck).sum(),
    )


def escape(random: Random, _seeds: int) -> Trials:
    frame = design(n_unique=(100, 200, 500, 1000, 2000, 4000), exposure=(100, 400, 1600, 6400))
    by_n, by_exposure = np.log(frame["n_unique"].to_numpy() / 885), np.log(frame["exposure"].to_numpy() / 100)

    def model(odds: np.ndarray) -> stats.EscapeModel:
        scores = 0.02 + 0.28 * (random.logistic(size=len(frame)) < odds) + 0.01 * random.randn(len(frame))
        return stats.escape(frame.assign(em=scores), "em").model

    fit, data = model(3.73 * by_n + 1.06 * by_exposure), "E5's grid, the published fit"
    yield Check(COVERAGE, "escape: ln N_unique", data), covers(fit.log_n, 3.73)
    yield Check(COVERAGE, "escape: ln exposure", data), covers(fit.log_exposure, 1.06)
    yield Check(COVERAGE, "escape: 50% boundary", data), covers(fit.boundaries[100], 885)
    yield Check(LEVEL, "escape: ln exposure", "E5's grid, no effect"), model(3.73 * by_n).log_exposure.p < 0.05
    unmoved = model(2 * shared_noise(random, frame, 2) + by_exposure - 2).log_n
    yield Check(LEVEL, "escape: ln N_unique", "no effect, shared manifests"), unmoved.p < 0.05


def sweep(random: Random, low: float, gain: float, sd: float, dose: float) -> stats.Trend:
    frame = design(n_unique=(500, 1000, 2000), exposure=(400, 1600, 6400))
    rise, doses = np.log2(frame["n_unique"].to_numpy() / 500) / 2, 1 + random.binomial(round(2 * dose - 2), 0.5, SEEDS)
    scores = low + gain * rise + shared_noise(random, frame, sd)
    return stats.trend(frame.assign(ta=scores, signatures=20 + rise * doses[frame["seed"]]), "ta", resamples=1000)


def trends(random: Random, _seeds: int) -> Trials:
    trend, data = sweep(random, 0.462, 0.059, 0.01, 2.5), "ReCOGS's means, shared manifests"
    closed = 0.059 / (1 - 0.462)
    yield Check(COVERAGE, "closed headroom", data), covers(trend.closed_headroom, closed)
    yield Check(COVERAGE, "slope per ln N_unique", data), covers(trend.per_log_n.estimate, 0.059 / math.log(4))
    slope = trend.per_signature.estimate
    unbounded = isinstance(slope.interval, stats.NotEstimable)  # Fieller's set then excludes only a middle range.
    yield Check(COVERAGE, "slope per signature", data), covers(slope, closed / 2.5) or unbounded
    yield (
        Check(COVERAGE, "slope, percentile bootstrap", data, False),
        covers(trend.per_signature.published_interval, closed / 2.5),
    )
    yield Check(RECOVERY, "verdict: replicates", data), trend.verdict == "replicates"
    flat, noisy = sweep(random, 0.1066, 0, 0.0007, 55), sweep(random, 0.3, 0, 0.05, 4)
    yield Check(RECOVERY, "verdict: flat floor", "no gain, CFQ's noise"), flat.verdict == "flat floor"
    yield Check(LEVEL, "verdict: replicates", "no gain"), noisy.verdict == "replicates"
    edge = sweep(random, 0.3, 0.01, 0.003, 4)
    yield Check(LEVEL, "verdict: flat floor", "a gain at the margin"), edge.verdict == "flat floor"
    (same,) = compare_slopes({"a": flat.per_log_n, "b": noisy.per_log_n}).values()
    yield Check(LEVEL, "slopes distinguishable", "equal slopes, unequal noise"), same.distinguishable
    yield Check(LEVEL, "permutation test alone", "equal slopes, unequal noise", False), same.p_holm < 0.05
    both = {"high": trend, "low": sweep(random, 0.1, 0.9 * closed, 0.01, 2.5)}
    null = stats.null_calibration({name: (t.baseline, t.baseline + t.gain.value) for name, t in both.items()})
    none = stats.NotEstimable("it is not simulated")
    robust = with_claims(stats.Audit("ta", both, {}, none, none, none, none, null, {}, {})).robust
    claimed = any("closes more" in claim.text for claim in robust)
    yield Check(LEVEL, "claim: closes more headroom", "equal closed headroom, unequal baselines"), claimed
    (apart,) = compare_slopes({"a": trend.per_signature, "b": flat.per_signature}).values()
    yield Check(RECOVERY, "slopes distinguishable", "ReCOGS's means against no gain"), apart.distinguishable


SCENARIOS = two_cells, factorial, decomposition, dose, mixture, escape, trends
