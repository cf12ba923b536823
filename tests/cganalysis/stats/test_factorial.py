from itertools import product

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

from cganalysis import stats
from cganalysis.stats.factorial import f_test


def factorial(seed, seeds=4, **levels):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(product(range(seeds), *levels.values()), columns=["seed", *levels])
    effects = sum(random.normal(size=frame[name].nunique())[pd.factorize(frame[name])[0]] for name in frame)
    return frame.assign(em=effects + random.normal(size=len(frame)))


@pytest.mark.parametrize(
    ("f", "df", "df_error", "eta", "p"),
    [(27.57, 1, 8, 0.77509, 0.000773), (24.23, 1, 32, 0.43091, 2.49e-5), (0.14, 3, 32, 0.01295, 0.9353)],
)
def test_the_published_f_tests(f, df, df_error, eta, p):
    term = f_test("coverage", f, df, df_error)
    assert term.partial_eta_sq == approx(eta, abs=1e-5)
    assert term.p == approx(p, rel=2e-3)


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
    a, _, both = stats.anova(frame, "em", ["a", "b"], "independent").terms
    assert (both.F, both.p, both.df) == approx(full.compare_f_test(additive))
    assert (a.F, a.df) == approx(((only_b.ssr - additive.ssr) / 2 / full.mse_resid, 2))
    assert "cannot tell it" in stats.anova(frame.query("a == b"), "em", ["a", "b"], "independent").terms[0].p.reason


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
    for level, term in stats.simple_effects(frame, "em", "a", "b", "independent").items():
        cells = [rows["em"] for _, rows in frame[frame["b"] == level].groupby("a")]
        assert (term.F, term.p) == approx(tuple(scipy.stats.f_oneway(*cells)))
