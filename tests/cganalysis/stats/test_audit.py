"""The statistics across data sets, against published values and brute force."""

import math
from collections import Counter
from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from pytest import approx  # noqa: PT013

from cganalysis import stats
from cganalysis.stats import signatures
from cganalysis.stats.audit_steps import compare_slopes

PUBLISHED = {
    "scan": (0.4064, 0.4334, [2, 2, 2, 2, 3]),
    "recogs": (0.4620, 0.5210, [2, 2, 2, 3, 3]),
    "gscan": (0.1825, 0.2583, [4, 4, 4, 4, 5]),
    "cfq": (0.1066, 0.1057, [55, 55, 55, 55, 56]),
}


def sweep(low, high, doses=(2, 2, 2, 3, 3), sd=0.002, by_exposure=0.0, seed=0):
    """Three levels each of N_unique and exposure, with exactly these means."""
    frame = pd.DataFrame(
        product(range(len(doses)), [500, 1000, 2000], [400, 1600, 6400]), columns=["seed", "n_unique", "exposure"]
    )
    rise, noise = np.log2(frame["n_unique"] / 500) / 2, pd.Series(np.random.default_rng(seed).normal(0, sd, len(frame)))
    noise -= noise.groupby([frame["n_unique"], frame["exposure"]]).transform("mean")
    scores = low + (high - low) * rise + by_exposure * np.log2(frame["exposure"] / 1600) / 4 + noise
    return frame.assign(ta=scores, signatures=20 + rise * np.array(doses)[frame["seed"]])


@pytest.mark.parametrize(
    ("name", "closed", "slope", "verdict"),
    [
        ("scan", 0.045485, 0.020675, "replicates"),
        ("recogs", 0.109665, 0.045694, "replicates"),
        ("gscan", 0.092722, 0.022077, "replicates"),
        ("cfq", -0.001007, -1.82e-5, "flat floor"),
    ],
)
def test_the_published_slopes(name, closed, slope, verdict):
    trend = stats.trend(sweep(*PUBLISHED[name]), "ta")
    assert trend.closed_headroom.value == approx(closed, abs=5e-7)
    assert trend.per_signature.estimate.value == approx(slope, abs=5e-7 if slope > 0 else 5e-8)
    assert trend.verdict == verdict


def test_the_published_null_calibration_and_its_exact_split():
    audit = stats.audit({name: sweep(*values, seed=len(name)) for name, values in PUBLISHED.items()})
    null = audit.null
    assert (null.observed, null.published_null, null.published_share) == approx((2.41101, 1.66059, 0.68875), abs=1e-5)
    assert (null.from_gain, null.from_baseline) == approx((2.185, 1.103), abs=5e-4)
    assert null.baseline_share == approx(0.11, abs=0.005)
    equal = stats.null_calibration({"a": (0.4, 0.43), "b": (0.4, 0.4 + 0.03 * 2.41101)})
    assert (equal.published_share, equal.baseline_share) == approx((0.41, 0), abs=0.005)
    pair = audit.pairs_per_signature["recogs", "cfq"]
    assert (pair.permutation.p, pair.permutation.least_p, pair.p_holm) == approx((2 / 252, 2 / 252, 12 / 252))
    assert pair.distinguishable


def test_a_gain_at_equal_exposure_is_not_credited_to_the_examples_alone():
    at_equal_exposure = sweep(0.4, 0.5)
    audit = stats.audit({"a": at_equal_exposure, "b": at_equal_exposure.rename(columns={"exposure": "updates"})})
    assert [claim.text for claim in audit.robust if "unique examples" in claim.text] == [
        "On a, more unique examples, with the extra updates that they bring, raise ta.",
        "On b, more unique examples raise ta.",
    ]


def test_intervals_are_over_seeds():
    frame = sweep(0.4, 0.5, sd=0.02)
    trend, table = stats.trend(frame, "ta"), frame.pivot_table("ta", "seed", "n_unique")
    gain, room = table[2000] - table[500], 1 - table[500]
    assert trend.gain.interval == approx(
        tuple(scipy.stats.ttest_ind(table[2000], table[500], equal_var=False).confidence_interval())
    )
    for bound in trend.closed_headroom.interval:
        assert scipy.stats.ttest_1samp(gain - bound * room, 0).pvalue == approx(0.05)
    assert trend.per_log_n.seeds == approx(np.polyfit(np.log(table.columns), table.T, 1)[0])
    assert trend.per_signature.seeds == approx(gain / room / [2, 2, 2, 3, 3])


@pytest.mark.parametrize(("level", "floor"), [(0.02, True), (0.51, False)])
def test_a_flat_score_is_called_a_floor_only_if_it_is_low(level, floor):
    (claim,) = stats.audit({"a": sweep(level, level)}, resamples=100).robust
    assert ("flat" in claim.text, "floor" in claim.text) == (True, floor)


def test_missing_runs_do_not_shift_the_gain():
    frame = sweep(0.4, 0.5, sd=0, by_exposure=0.3).query("not (n_unique == 2000 and exposure == 6400 and seed < 2)")
    trend = stats.trend(frame.assign(ta=frame["ta"] + 0.01 * frame["seed"]), "ta")
    assert (trend.gain.value, trend.gain.n, trend.exposure_gain.value, trend.left_out) == approx((0.1, 5, 0.3, 8))


def test_a_sweep_may_hold_the_updates_or_have_seeds_of_its_own():
    frame = sweep(0.4, 0.5).query("exposure == 400")
    held = stats.trend(frame.assign(updates=4000, exposure=128_000 / frame["n_unique"]), "ta")
    assert (held.held, held.verdict, held.gain.value) == ("updates", "replicates", approx(0.1))
    assert "not varied" in held.exposure_gain.reason
    assert stats.trend(frame.assign(seed=range(len(frame))), "ta").gain == stats.trend(frame, "ta").gain


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (sweep(0.3, 0.3, sd=0.05), "neither surely positive"),
        (sweep(0.3, 0.2), "lower the score"),
        (sweep(0.3, 0.33, by_exposure=0.2), "by less than longer training"),
        (sweep(0.4, 0.4, by_exposure=0.6), "that from longer training is not"),
        (sweep(0.93, 0.93), "little room"),
        (sweep(0.97, 0.97), "at a ceiling"),
        (sweep(0.3, 0.3).eval("ta = ta + 0.1 * (n_unique == 1000)"), "a level between"),
    ],
)
def test_what_is_inconclusive(frame, reason):
    trend = stats.trend(frame, "ta")
    assert trend.verdict == "inconclusive"
    assert reason in trend.reason


def test_a_dose_of_zero_has_no_slope_and_a_doubtful_one_no_interval():
    assert "no more signatures" in stats.trend(sweep(0.4, 0.5, [0] * 5), "ta").per_signature.reason
    slope = stats.trend(sweep(0.4, 0.5, [0, 0, 0, 1, 4]), "ta").per_signature
    assert slope.estimate.value == approx(1 / 6)
    assert "no bound" in slope.estimate.interval.reason
    assert "undefined" in slope.published_interval.reason
    assert "no signatures" in compare_slopes({"a": slope, "b": slope})["a", "b"].reason


def test_equal_closed_headroom_is_no_difference():
    audit = stats.audit({"low": sweep(0.1, 0.2801, seed=1), "high": sweep(0.55, 0.64)})
    assert ["closes more" in claim.text for claim in audit.fragile].count(True) == 1
    assert not any("closes more" in claim.text for claim in audit.robust)


def pool(seed, most):
    random = np.random.default_rng(seed)
    names = [*signatures.ATOMS, "pairs", "depth", *signatures.LENGTHS, "template"]
    return {name: random.geometric(1 / most, 2000) * (9 if name in signatures.LENGTHS else 1) - 1 for name in names}


def test_signatures_are_counted_as_the_paper_buckets_them():
    def bucket(value, *starts):
        return sum(value >= start for start in starts)

    manifests = [{name: values[:size] for name, values in pool(size, 4).items()} for size in (1, 50, 2000)]
    expected = [
        {
            (bucket(a, 1, 3, 5, 8, 12), bucket(p, 1, 3, 5, 8, 12), bucket(d, 2, 3, 4, 5), bucket(n, 6, 11, 26, 51, 101))
            for a, p, d, n in zip(*(one[name] for name in ("atoms", "pairs", "depth", "length")), strict=True)
        }
        for one in manifests
    ]
    assert signatures.Manifests(manifests).signatures(signatures.PAPER).tolist() == [*map(len, expected)]
    assert math.prod(len(edges) + 1 for edges in signatures.PAPER.values()) == 1080


def test_the_44_schemes():
    measures = {name: np.arange(600) for name in ("atoms", "length")} | {"pairs": np.zeros(600, int)}
    measures["depth"] = depth = np.random.default_rng(0).geometric(0.3, 600).clip(max=9)
    schemes = signatures.list_bucket_schemes([signatures.Manifests([measures])])
    families = Counter(name.rpartition(" ")[0] for name in schemes)
    assert [*families.values()] == [4, 3, 3, 2, 2, 30]
    assert schemes["quantile 4"]["atoms"] == [149, 299, 449]
    assert schemes["linear 4"]["depth"] == [3, 5, 7]
    assert schemes["logarithmic 4"]["atoms"] == approx(600 ** np.array([0.25, 0.5, 0.75]) - 1)
    assert schemes["most entropy 6"]["pairs"] == []

    def buckets(edges):
        return [depth[(depth > low) & (depth <= high)] for low, high in pairwise([0, *edges, 9])]

    options = [list(edges) for edges in combinations(range(1, 9), 3)]
    entropy = max(options, key=lambda edges: scipy.stats.entropy([*map(len, buckets(edges))]))
    distortion = min(options, key=lambda edges: sum(len(part) * part.var() for part in buckets(edges)))
    assert (schemes["most entropy 4"]["depth"], schemes["least distortion 4"]["depth"]) == (entropy, distortion)
    # Each of the five edges falls once in each thirtieth of the distribution.
    edges = [edge for index in range(30) for edge in schemes[f"hypercube {index + 1}"]["atoms"]]
    assert np.bincount(np.array(edges) // 20).tolist() == [5] * 30


def test_the_audit_sorts_claims_by_the_data():
    plans = {"steep": (0.2, 0.7, 2), "twin": (0.2, 0.7001, 2), "flat": (0.1, 0.1, 6)}
    frames, manifests = {}, {}
    for number, (name, (low, high, most)) in enumerate(plans.items()):
        frame = sweep(low, high, seed=number).drop(columns="signatures")
        frames[name] = frame.assign(run=[(name, n, seed) for seed, n in frame[["seed", "n_unique"]].to_numpy()])
        for run in set(frames[name]["run"]):
            manifests[run] = {key: values[: run[1]] for key, values in pool(run[2], most).items()}
    benchmarks = {name: {"construct": name} for name in plans}
    audit = stats.audit(frames, "ta", manifests.__getitem__, benchmarks, resamples=200)

    assert [len(found.slopes["steep"]) for found in (audit.schemes, audit.definitions)] == [44, 15]
    ends = [signatures.Manifests([manifests["steep", n, seed] for seed in range(5)]) for n in (500, 2000)]
    scheme = signatures.list_definitions(ends)["target_atoms, characters"]
    dose = np.mean(ends[1].signatures(scheme) - ends[0].signatures(scheme))
    assert audit.definitions.slopes["steep"]["target_atoms, characters"] == approx(0.5 / 0.8 / dose)
    assert audit.schemes.pairs_kept["steep", "flat"] == 1
    assert audit.templates.counts["flat"][500] == np.mean([len(set(pool(s, 6)["template"][:500])) for s in range(5)])

    robust, fragile = (" ".join(claim.text for claim in claims) for claims in (audit.robust, audit.fragile))
    for claim in [
        "On flat, ta stays on a flat floor",
        "On twin, more unique",
        "per signature is steeper on steep than on flat",
    ]:
        assert claim in robust
        assert claim not in fragile
    for claim in ["By slope per signature", "each new signature closes", "on one scale", "not by arithmetic"]:
        assert claim in fragile
        assert claim not in robust
    assert "than on twin" not in robust
    assert "than on steep" not in robust
