import numpy as np
import pytest
from scipy import stats

from cganalysis.stats import attribution
from tests.support.planted_links import simulate_outcomes


@pytest.mark.parametrize("runs", [9, 24, 31])
def test_p_and_q_are_scipys_over_the_pairs_that_vary(runs):
    included, correct = simulate_outcomes(runs, runs, candidates=6, examples=9, planted=4)
    included[:, 5], correct[:, 8] = True, False
    pairs = [(c, e) for c in range(6) for e in range(9) if included[:, c].std() and correct[:, e].std()]
    p = [stats.fisher_exact(stats.contingency.crosstab(included[:, c], correct[:, e]).count).pvalue for c, e in pairs]
    q = stats.false_discovery_control(p)
    for fdr in (1, 0.3):
        links, tested = attribution.find_links(included, correct, fdr)
        found = {(link.candidate, link.outcome): (link.p, link.q) for link in links.itertuples()}
        assert tested == len(pairs)
        assert found == {pair: pytest.approx((p[at], q[at])) for at, pair in enumerate(pairs) if q[at] <= fdr + 1e-12}


def test_the_interval_is_newcombes_published_one():
    """Newcombe (1998), method 10, gives 0.0524 to 0.3339 for 56 of 70 against 48 of 80."""
    correct = np.concatenate([np.arange(70) < 56, np.arange(80) < 48])[:, None]
    (link,) = attribution.find_links((np.arange(150) < 70)[:, None], correct).frame.itertuples()
    assert (link.effect, link.low, link.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=5e-5)


def test_a_scores_interval_is_welchs_and_its_p_is_near_the_permutation_tests():
    random = np.random.default_rng(0)
    inside = random.random(60) < 0.5
    scores = 0.8 * random.random(60) + 0.12 * inside
    (found,) = attribution.estimate_effects(inside[:, None], scores[:, None]).itertuples()
    sides = scores[inside], scores[~inside]
    assert (found.low, found.high) == pytest.approx(stats.ttest_ind(*sides, equal_var=False).confidence_interval())
    shuffled = stats.permutation_test(sides, lambda a, b, axis: a.mean(axis) - b.mean(axis), random_state=0)
    assert found.p == pytest.approx(shuffled.pvalue, rel=0.25)


def test_100_runs_find_planted_links_and_false_discoveries_hold_their_rate():
    recalls, false_fractions = [], []
    for seed in range(20):
        links = attribution.find_links(*simulate_outcomes(seed)).frame
        is_true = (links["candidate"] == links["outcome"]) & (links["outcome"] < 20)
        assert ((links["effect"] < 0) == (links["outcome"] % 4 == 0))[is_true].all()
        recalls.append(is_true.sum() / 20)
        false_fractions.append(1 - is_true.mean())
    assert min(recalls) >= 0.9
    assert np.mean(false_fractions) <= 0.05


def test_without_links_few_studies_report_any_to_an_example_or_a_category():
    reporting = []
    for seed in range(150):
        included, correct = simulate_outcomes(seed, candidates=30, examples=100, planted=0)
        categories = correct.reshape(100, 10, 10).mean(axis=2)
        found = attribution.find_links(included, correct), attribution.find_score_links(included, categories)
        reporting.append(any(len(links.frame) for links in found))
    assert np.mean(reporting) <= 0.06


def test_the_explained_variation_is_the_planted_one_and_none_without_links():
    included, correct = simulate_outcomes(0, runs=300, candidates=30, examples=20)
    signal = 0.4**2 / correct.var(axis=0).mean()
    assert attribution.explain_held_out(included, correct) == pytest.approx(signal, abs=0.03)
    assert attribution.explain_held_out(*simulate_outcomes(0, planted=0)) == pytest.approx(0, abs=0.002)
    assert attribution.explain_held_out(included[:5], correct[:5]) is None


def test_the_detectable_effect_is_found_four_times_in_five():
    effect, random = attribution.find_detectable_effect(80, 200), np.random.default_rng(0)
    included, found = (np.arange(80) < 40)[:, None], []
    for _ in range(500):
        correct = random.random((80, 1)) < 0.5 + effect * (included - 0.5)
        found.append(len(attribution.find_links(included, correct, 0.05 / 200).frame))
    assert np.mean(found) == pytest.approx(0.81, abs=0.05)
    runs = attribution.count_runs_needed(10**5, 0.8)
    assert attribution.find_detectable_effect(runs, 10**5) <= 0.8 < attribution.find_detectable_effect(runs - 10, 10**5)
    assert attribution.find_detectable_effect(10, 10**5) is None


@pytest.mark.parametrize("runs", [1, 2, 12])
def test_runs_that_all_agree_have_no_links(runs):
    included, correct = simulate_outcomes(0, runs)[0], np.zeros((runs, 3), bool)
    for links in attribution.find_links(included, correct), attribution.find_score_links(included, correct):
        assert (len(links.frame), links.tested) == (0, 0)
    assert attribution.explain_held_out(included, correct) is None
