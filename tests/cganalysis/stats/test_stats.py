"""The statistics within one data set, against published values, SciPy, statsmodels and brute force."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx  # noqa: PT013
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestIndPower, TTestPower
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from cganalysis import stats
from cganalysis.stats.escapes import boundary
from cganalysis.stats.factorial import f_test


def sample(mean, sd, n):
    """With exactly that mean and standard deviation."""
    shape = np.arange(n) - (n - 1) / 2
    return mean + sd * shape / shape.std(ddof=1)


def factorial(seed, seeds=4, **levels):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(product(range(seeds), *levels.values()), columns=["seed", *levels])
    effects = sum(random.normal(size=frame[name].nunique())[pd.factorize(frame[name])[0]] for name in frame)
    return frame.assign(em=effects + random.normal(size=len(frame)))


def sweep(means, noise=(-0.01, 0, 0.01)):
    rows = [(n, seed, mean * (1 + shift)) for n, mean in means.items() for seed, shift in enumerate(noise)]
    return pd.DataFrame(rows, columns=["n_unique", "seed", "em"])


def test_the_published_decomposition():
    low = sample(0.0786, 0.004, 3)
    e1, e2, e3 = sample(0.3410, 0.01, 3), sample(0.0390, 0.02, 3), sample(0.0631, 0.01, 3)
    result = stats.decompose(e1, low, e2, low, e3, sample(0.0594, 0.01, 3))
    parts = result.apparent, result.diversity, result.typicality, result.coverage
    assert [100 * part.value for part in parts] == approx([26.24, 30.20, -4.33, 0.37])
    # The low cell is the same runs in E1 and E2, so it cancels.
    assert result.diversity.interval == approx(scipy.stats.ttest_ind(e1, e2, equal_var=False).confidence_interval())
    assert result.typicality.se == approx(math.sqrt((0.02**2 + 0.004**2 + 2 * 0.01**2) / 3))
    assert result.equivalence.verdict == "equivalent"


def test_a_paired_decomposition_uses_one_set_of_seeds():
    cells = [pd.Series(scores, [5, 6, 7, 8]) for scores in np.random.default_rng(0).random((6, 4))]
    cells[4] = cells[4].drop(6).iloc[::-1]
    result = stats.decompose(*cells, paired=True)
    assert result.diversity.value + result.typicality.value + result.coverage.value == approx(result.apparent.value)
    assert result.diversity.p == approx(
        scipy.stats.ttest_1samp((cells[0] - cells[1] - cells[2] + cells[3]).drop(6), 0)[1]
    )


@pytest.mark.parametrize(
    ("f", "df", "df_error", "eta", "p"),
    [(27.57, 1, 8, 0.77509, 0.000773), (24.23, 1, 32, 0.43091, 2.49e-5), (0.14, 3, 32, 0.01295, 0.9353)],
)
def test_the_published_f_tests(f, df, df_error, eta, p):
    term = f_test("coverage", f, df, df_error)
    assert term.partial_eta_sq == approx(eta, abs=1e-5)
    assert term.p == approx(p, rel=2e-3)


@pytest.mark.parametrize(
    ("difference", "t", "n", "p", "interval", "tost_p"),
    [(-0.39, -0.61, 5, 0.5588, (-1.579, 0.799), 0.00176), (-0.07, -0.07, 4, 0.9465, (-2.013, 1.873), 0.01314)],
)
def test_the_published_equivalence_tests(difference, t, n, p, interval, tost_p):
    sd = difference / t * math.sqrt(n / 2)
    result = stats.tost(sample(30 + difference, sd, n), sample(30, sd, n), 3)
    assert (result.difference.df, result.verdict) == (approx(2 * n - 2), "equivalent")
    assert result.difference.p == approx(p, abs=5e-5)
    assert result.interval == approx(interval, abs=5e-4)
    assert result.p == approx(tost_p, abs=5e-6)


def test_the_published_escape_boundary():
    intercept = -(3.73 * math.log(885) + 1.06 * math.log(100))
    assert np.exp(boundary(intercept, 3.73, 1.06, np.array([100, 6400]))) == approx([885, 271.4], abs=0.05)


def test_the_published_dose_response():
    means = {50: 0.0071, 200: 0.0787, 1000: 0.2763, 4000: 0.3318}
    result = stats.dose_response(sweep(means), "em")
    assert 100 * result.logistic.ceiling.value == approx(33.87, abs=0.005)
    assert result.logistic.inflection.value == approx(410, abs=0.5)
    assert (result.spearman.rho, result.spearman.p) == approx((1, 2 / 24))

    def curve(n, ceiling, inflection, steepness):
        return ceiling / (1 + np.exp(-steepness * np.log10(n / inflection)))

    sizes = np.array(list(means), float)
    best = scipy.optimize.curve_fit(curve, sizes, list(means.values()), [0.3, 400, 3])[0]
    assert result.logistic.steepness.value == approx(best[2], rel=1e-4)
    assert result.logistic.predict(sizes) == approx(curve(sizes, *best), rel=1e-4)


def test_the_published_power():
    question = stats.Question("tost", 0, margin=3)
    assert [stats.power(question, [1.6, 1.6], seeds) for seeds in (3, 5, 10)] == approx([0.32, 0.71, 0.98], abs=0.015)
    assert stats.seeds_from_sd(question, 1.6).by_formula == 6


@pytest.mark.parametrize("seed", range(5))
def test_two_samples_agree_with_scipy_and_statsmodels(seed):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(1, 1, 5), random.normal(0, 3, 7), random.normal(0, 1, 5)
    for ours, theirs in [
        (stats.mean(a), scipy.stats.ttest_1samp(a, 0)),
        (stats.contrast(a, b), scipy.stats.ttest_ind(a, b, equal_var=False)),
        (stats.contrast(pd.Series(a), pd.Series(c).iloc[::-1], paired=True), scipy.stats.ttest_rel(a, c)),
        (stats.jackknife(np.mean, a)[0], scipy.stats.ttest_1samp(a, 0)),
    ]:
        assert (ours.p, ours.df, *ours.interval) == approx((theirs.pvalue, theirs.df, *theirs.confidence_interval()))
    assert stats.tost(a, b, 2).p == approx(ttost_ind(a, b, -2, 2, usevar="unequal")[0])
    assert stats.tost(a, c, 2, paired=True).p == approx(ttost_paired(a, c, -2, 2)[0])

    exact = scipy.stats.permutation_test(
        (a, b), lambda x, y, axis: abs(x.mean(axis) - y.mean(axis)), alternative="greater"
    )
    assert stats.permutation_test(a, b).p == approx(exact.pvalue)
    assert stats.spearman(a.round(), c).rho == approx(scipy.stats.spearmanr(a.round(), c)[0])
    ps = random.random(6) ** 3
    assert stats.holm(ps) == approx(multipletests(ps, method="holm")[1])
    bootstrap = scipy.stats.bootstrap((b,), np.mean, method="percentile", random_state=0).confidence_interval
    assert stats.bootstrap_interval(b) == approx(bootstrap, abs=0.05 * b.std())


@pytest.mark.parametrize("d", [-24.8, -0.7, 0, 0.55, 3.95, 300])
def test_cohens_d_inverts_the_noncentral_t(d):
    result = stats.cohens_d(sample(d, 1, 5), sample(0, 1, 4))
    unit = math.sqrt(1 / 5 + 1 / 4)
    assert result.value == approx(d)
    assert scipy.stats.nct.cdf(d / unit, 7, np.array(result.interval) / unit) == approx([0.975, 0.025], abs=1e-6)


@pytest.mark.parametrize(
    ("shift", "sd", "verdict"), [(0.5, 0.01, "equivalent"), (9, 1, "different"), (0.5, 9, "inconclusive")]
)
def test_a_large_p_is_not_equivalence(shift, sd, verdict):
    assert stats.tost(sample(shift, sd, 5), sample(0, sd, 5), 3).verdict == verdict


def test_a_permutation_test_has_a_least_p_and_samples_large_designs():
    result = stats.permutation_test(sample(9, 1, 5), sample(0, 1, 5))
    assert (result.p, result.least_p, result.exact) == (approx(2 / 252), approx(0.0079, abs=5e-5), True)
    a, b = np.random.default_rng(0).normal([[0.5], [0]], 1, (2, 30))
    result = stats.permutation_test(a, b)
    assert not result.exact
    assert result.p == approx(scipy.stats.ttest_ind(a, b).pvalue, abs=0.015)


@pytest.mark.parametrize("design", ["independent", "block"])
@pytest.mark.parametrize("factors", ["a", "ab", "abc"])
def test_anova_of_unbalanced_cells_agrees_with_statsmodels(design, factors):
    levels = {"a": [100, 200, 400], "b": ["x", "y"], "c": [0.5, 1.5]}
    frame = factorial(len(factors), 5, **{name: levels[name] for name in factors}).sample(frac=0.85, random_state=1)
    frame.iloc[0, -1] = np.nan
    formula = "em ~ " + " * ".join(f"C({name}, Sum)" for name in factors) + " + C(seed)" * (design == "block")
    theirs = sm.stats.anova_lm(smf.ols(formula, frame).fit(), typ=2)
    result = stats.anova(frame, "em", list(factors), design)
    assert (len(result.terms), result.n) == (2 ** len(factors) - 1, len(frame) - 1)
    for term in result.terms:
        row, error = theirs.loc[":".join(f"C({name}, Sum)" for name in term.term.split(":"))], theirs.loc["Residual"]
        eta = row["sum_sq"] / (row["sum_sq"] + error["sum_sq"])
        assert (term.df, term.df_error, term.F, term.p, term.partial_eta_sq) == approx(
            (row["df"], error["df"], row["F"], row["PR(>F)"], eta)
        )


def test_an_empty_cell_costs_the_interaction_a_degree_of_freedom():
    frame = factorial(0, a=[1, 2, 3], b=[1, 2]).query("a + b < 5")
    full, additive, only_b = (
        smf.ols(f"em ~ {terms}", frame).fit() for terms in ("C(2 * a + b)", "C(a) + C(b)", "C(b)")
    )
    a, _, both = stats.anova(frame, "em", ["a", "b"]).terms
    assert (both.F, both.p, both.df) == approx(full.compare_f_test(additive))
    assert (a.F, a.df) == approx(((only_b.ssr - additive.ssr) / 2 / full.mse_resid, 2))
    assert "cannot tell it" in stats.anova(frame.query("a == b"), "em", ["a", "b"]).terms[0].p.reason


def test_repeated_measures_agree_with_statsmodels():
    frame = factorial(0, 6, a=[1, 2, 3, 4], b=[1, 2])
    theirs = AnovaRM(frame.query("seed > 0"), "em", "seed", ["a", "b"]).fit().anova_table
    result = stats.anova(frame.iloc[1:], "em", ["a", "b"], "repeated")
    assert "1 of 6" in result.notes[0]
    assert np.array([(term.F, term.df, term.df_error) for term in result.terms]) == approx(theirs.to_numpy()[:, :3])
    assert result.terms[1].p == approx(theirs.loc["b", "Pr > F"])
    centre = np.eye(4) - 1 / 4
    spread = centre @ frame.query("seed > 0").pivot_table("em", "seed", "a").cov().to_numpy() @ centre
    epsilon = np.trace(spread) ** 2 / (3 * (spread**2).sum())
    assert result.terms[0].p == approx(scipy.stats.f.sf(result.terms[0].F, 3 * epsilon, 12 * epsilon))


def test_simple_effects_use_the_noise_of_their_own_level():
    frame = factorial(0, a=[1, 2, 3], b=["easy", "hard"])
    for level, term in stats.simple_effects(frame, "em", "a", "b").items():
        cells = [rows["em"] for _, rows in frame[frame["b"] == level].groupby("a")]
        assert (term.F, term.p) == approx(tuple(scipy.stats.f_oneway(*cells)))


def test_the_dose_for_a_target_is_never_extrapolated():
    frame = sweep({100: 0.26, 200: 0.1, 800: 0.3, 1600: 0.32, 3200: 0.4}, noise=(-0.1, 0, 0.1))
    needed = stats.dose_needed(frame, "em", 0.25)
    assert (needed.attested, needed.interpolated, needed.assured) == (800, approx(200 * 4**0.75), 1600)
    assert "3200" in stats.dose_needed(frame, "em", 0.5).attested.reason
    assert "less may do" in stats.dose_needed(frame, "em", 0.05).interpolated.reason


@pytest.mark.parametrize(
    ("means", "reason"),
    [
        ([0.01, 0.02, 0.04, 0.085], "still rising"),
        ([0.05, 0.12, 0.35, 0.62, 0.92], "still rising"),
        ([0.03, 0.15, 0.5, 0.87, 0.99], "above 100%"),
    ],
)
def test_a_curve_that_has_not_levelled_off_has_no_ceiling(means, reason):
    frame = sweep({100 * 2**level: mean for level, mean in enumerate(means)})
    result = stats.dose_response(frame, "em")
    assert reason in result.logistic.reason
    slopes = [np.polyfit(np.log(rows["n_unique"]), rows["em"], 1)[0] for _, rows in frame.groupby("seed")]
    assert result.slope.interval == approx(scipy.stats.ttest_1samp(slopes, 0).confidence_interval())


def test_a_mixture_is_found_whatever_the_unit():
    scores = np.array([0.0006, 0.291, 0.297, 0.302, 0.3072])
    found = stats.bimodality(scores)
    assert (found.bimodal, found.lower, found.upper, found.n_upper) == (True, 0.0006, approx(0.2993), 4)
    assert found.published_delta_bic > 6
    tiny = stats.bimodality(scores / 100)
    assert (tiny.p, tiny.bimodal) == (found.p, False)
    cells = pd.DataFrame({"seed": [*range(5)] * 2, "n": [1] * 5 + [2] * 5, "em": [*scores, *sample(0.3, 0.1, 5)]})
    audited = stats.bimodality_audit(cells, "em", ["n"])
    assert (audited[1,].p, audited[1,].bimodal, audited[2,].bimodal) == (approx(2 * found.p), True, False)


def escape_grid(escaped):
    frame = pd.DataFrame(
        product(range(5), [100, 200, 500, 1000, 2000, 4000], [100, 400, 1600, 6400]),
        columns=["seed", "n_unique", "exposure"],
    )
    return frame.assign(em=0.02 + 0.3 * escaped(frame))


def test_the_escape_logistic_maximises_firths_likelihood():
    def escaped(frame):
        odds = 3.73 * np.log(frame["n_unique"] / 885) + 1.06 * np.log(frame["exposure"] / 100)
        return np.random.default_rng(1).logistic(size=len(frame)) < odds

    frame = escape_grid(escaped)
    result = stats.escape(frame, "em")
    x, y = sm.add_constant(np.log(frame[["n_unique", "exposure"]].to_numpy())), escaped(frame).to_numpy(float)
    assert result.threshold == approx(0.17)
    assert result.model.published == approx(sm.Logit(y, x).fit(disp=0).params[1:])

    def penalised(fit):
        chance = scipy.special.expit(x @ fit)
        return -sm.Logit(y, x).loglike(fit) - np.linalg.slogdet(x.T * (chance * (1 - chance)) @ x)[1] / 2

    ours = [result.model.intercept, result.model.log_n.value, result.model.log_exposure.value]
    assert ours == approx(scipy.optimize.minimize(penalised, np.zeros(3), tol=1e-9).x, rel=1e-3)
    assert result.model.probability(result.model.boundaries[400].value, 400) == approx(0.5)


def test_perfect_separation_leaves_the_penalised_fit_and_the_exposure_floors():
    result = stats.escape(escape_grid(lambda frame: frame["n_unique"] ** 2 * frame["exposure"] >= 4e8), "em")
    assert "separates" in result.model.published.reason
    assert result.model.log_n.sign == 1
    assert "6400" in result.exposure_floors[200].reason
    assert [result.exposure_floors[n] for n in (500, 1000, 2000)] == [1600, 400, 100]
    assert (result.counts[500, 400], result.counts[500, 1600]) == ((0, 5), (5, 5))


@pytest.mark.parametrize(("effect", "seeds"), [(0.3, 50), (1, 5), (2, 3), (3, 2)])
def test_power_agrees_with_statsmodels(effect, seeds):
    independent, paired = stats.Question("contrast", effect), stats.Question("contrast", effect, paired=True)
    assert stats.power(independent, [1, 1], seeds) == approx(TTestIndPower().power(effect, seeds, 0.05), abs=5e-4)
    assert stats.power(paired, [1], seeds) == approx(TTestPower().power(effect, seeds, 0.05), abs=5e-4)


def test_seeds_by_formula_and_by_resampling_agree_on_a_normal_pilot():
    pilot = scipy.stats.norm.ppf((np.arange(20) + 0.5) / 20)
    pilot /= pilot.std(ddof=1)
    result = stats.seeds_from_pilot(stats.Question("contrast", 0.8), pilot, 5 + pilot)
    assert result.by_formula == math.ceil(TTestIndPower().solve_power(0.8, power=0.8, alpha=0.05)) == 26
    assert abs(result.by_resampling - 26) <= 2
    assert result.cautious > 30
    result = stats.seeds_from_pilot(stats.Question("tost", 0, 0.6, paired=True), pilot, 2 * pilot)
    assert abs(result.by_resampling - result.by_formula) <= 2


@pytest.mark.parametrize(("comparisons", "seeds"), [(1, 4), (6, 5), (10, 6)])
def test_no_slope_difference_is_found_with_too_few_permutations(comparisons, seeds):
    assert stats.seeds_from_sd(stats.Question("slope", 1000, comparisons=comparisons), 1).by_formula == seeds


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("test", ["contrast", "tost"])
def test_fewer_seeds_are_judged_as_scipy_and_statsmodels_judge_each_subset(test, paired):
    random = np.random.default_rng(3)
    a, b = random.normal([[0.5], [0.0]], [[1.0], [0.6]], (2, 8))

    def verdict(x, y):
        within = ttost_paired(x, y, -1.2, 1.2)[0] if paired else ttost_ind(x, y, -1.2, 1.2, "unequal")[0]
        if test == "tost" and within < 0.05:
            return "equivalent"
        result = scipy.stats.ttest_rel(x, y) if paired else scipy.stats.ttest_ind(x, y, equal_var=False)
        return "inconclusive" if result.pvalue >= 0.05 else "higher" if result.statistic > 0 else "lower"

    # Seeds are matched by name, and one that a cell lacks is left out.
    samples = pd.Series([*a, 9.0]), pd.Series(b)[::-1]
    found = stats.fewer_seeds(stats.Question(test, 0, 1.2, paired), *samples)
    assert (found.seeds, found.verdict, [some.seeds for some in found.subsets]) == (8, verdict(a, b), [3, 5])
    for some in found.subsets:
        chosen = [list(members) for members in combinations(range(8), some.seeds)]
        verdicts = pd.Series([verdict(a[members], b[members]) for members in chosen])
        assert (some.count, some.exact) == (56, True)
        assert {name: share for name, share in some.verdicts.items() if share} == approx(
            verdicts.value_counts(normalize=True).to_dict()
        )
        assert some.disagree == approx((verdicts != found.verdict).mean())
        assert some.reversed == approx(np.mean([(a - b)[members].mean() * (a - b).mean() < 0 for members in chosen]))
    assert any(0 < some.disagree < 1 for some in found.subsets)


def test_fewer_seeds_that_do_not_vary_are_inconclusive():
    (three,) = stats.fewer_seeds(stats.Question("contrast", 0), [0.3, 0.3, 0.3, 0.31], [0.1] * 4).subsets
    assert (three.verdicts["inconclusive"], three.verdicts["higher"], three.reversed) == (0.25, 0.75, 0)
    assert stats.fewer_seeds(stats.Question("contrast", 0), [0.3], [0.1]).subsets == ()
