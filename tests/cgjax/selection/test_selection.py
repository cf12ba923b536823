import math
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

from cgjax.commands.terminal.selection_table import selection_lines
from cgjax.data import cogs
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.selection import screening
from cgjax.selection.manifest import choose
from cgjax.selection.manipulation import describe
from cgjax.selection.request import Request
from cgjax.selection.settings import Select
from cgjax.selection.strategies import STRATEGIES
from cgjax.streams import Stream

OPTIONS = {"screened": {"quantile": 1, "window": 0.2, "draws": 200}, "tails": {"copies": 1, "rarest": 0.05}}


class Words(Benchmark):
    """A source's words are its pairs, and a target's length is its depth."""

    def pairs(self, example):
        return [word for word in example.source.split() if not word.isdigit()]

    def depth(self, example):
        return len(example.target)


def dataset_of(train, gen):
    splits = {"train": [Example(*row) for row in train], "gen": [Example(*row) for row in gen]}
    return Dataset("words", splits, np.arange(len(train)), Words())


@cache
def zipf(seed=0, size=300):
    random, weights = np.random.default_rng(seed), 1 / np.arange(1, 121)

    def row(number):
        words = random.choice(120, random.integers(0, 6), p=weights / weights.sum())
        return " ".join([str(number), *(f"w{word}" for word in words)]), "x" * random.integers(1, 3)

    return dataset_of([row(number) for number in range(size)], [row(number) for number in range(80)])


def types(dataset, rows, split="train"):
    return {pair for row in rows for pair in dataset.benchmark.pairs(dataset.splits[split][row])}


def settings(strategy, **keys):
    return Select(strategy=strategy, **OPTIONS.get(strategy, {}) | keys)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_gives_n_distinct_examples_with_the_required_ones_and_fills_the_budget(strategy):
    dataset = replace(zipf(), pool=np.arange(20, 300), required=np.array([21, 150, 299]))
    plain, repeated = (choose(dataset, settings(strategy, n_unique=40, budget=size), 1).rows for size in (None, 130))
    assert len(set(plain)) == len(plain) == 40
    assert set(dataset.required) <= set(plain) <= set(dataset.pool)
    assert set(repeated) == set(plain)
    assert Counter(Counter(repeated).values()) == {3: 30, 4: 10}
    assert np.array_equal(choose(dataset, settings(strategy, n_unique=40), 1).rows, plain)
    assert not np.array_equal(choose(dataset, settings(strategy, n_unique=40), 2).rows, plain)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_copies_in_the_pool_count_once_and_share_a_budget_equally(strategy):
    rows = [example[:2] for example in zipf().splits["train"]]
    dataset = dataset_of(rows[:10] * 5 + rows, rows[::3])
    plain, repeated = (choose(dataset, settings(strategy, n_unique=60, budget=size), 3) for size in (None, 120))
    assert len({dataset.splits["train"][row] for row in plain.rows}) == 60
    assert set(Counter(dataset.splits["train"][row] for row in repeated.rows).values()) == {2}
    assert plain.facts == repeated.facts


def test_random_manifests_nest_and_keep_a_repeated_examples_share():
    dataset = dataset_of([("jump", "J")] * 300 + [(str(number), "x") for number in range(2700)], [("a", "x")])
    small, large = (choose(dataset, Select(n_unique=size), 42).rows for size in (100, 2000))
    assert set(small) <= set(large)
    assert np.mean(large < 300) == pytest.approx(0.1, abs=0.02)
    assert np.array_equal(choose(dataset, Select(), 1).rows, dataset.pool)


def test_random_selection_is_uniform():
    dataset = dataset_of([(str(number), "x") for number in range(20)], [("a", "x")])
    counts = np.bincount(np.concatenate([choose(dataset, Select(n_unique=5), seed).rows for seed in range(1000)]))
    assert stats.chisquare(counts).pvalue > 0.01


def test_a_seeds_manifest_never_changes():
    """Stored runs are identified by their settings and seed."""
    dataset = dataset_of([(f"{row} a{row % 7} b{row**2 % 11}", "x") for row in range(20)], [("a1 a2 b3 b4 b5", "x")])
    found = {name: choose(dataset, settings(name, n_unique=5), 42).rows.tolist() for name in STRATEGIES}
    assert found == {
        "random": [3, 4, 9, 10, 13],
        "greedy": [3, 5, 9, 13, 15],
        "screened": [7, 8, 9, 13, 18],
        "tails": [3, 4, 10, 11, 13],
        "farthest": [1, 3, 4, 5, 13],
    }


@pytest.mark.parametrize("seed", range(12))
def test_greedy_equals_a_brute_force_greedy(seed):
    dataset = replace(zipf(seed, 60), required=np.arange(seed % 3))
    select = Select(strategy="greedy", n_unique=3 + 4 * seed, cover=("reference", "pool")[seed % 2])
    goal = types(dataset, range(80), "gen") if select.cover == "reference" else types(dataset, dataset.pool)
    left, chosen = Request(dataset, select).shuffle_examples(seed).tolist(), dataset.required.tolist()
    while len(chosen) < select.n_unique:
        others = [row for row in left if row not in chosen]
        chosen.append(max(others, key=lambda row: len(types(dataset, [*chosen, row]) & goal)))
    assert choose(dataset, select, seed).rows.tolist() == sorted(chosen)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_selection_depends_on_the_evaluation_set_only_if_it_is_flagged(strategy):
    other = replace(zipf(), splits=zipf().splits | {"gen": zipf(1).splits["gen"][:20]})
    for keys in [{}] + [{"cover": "pool"}] * (strategy in ("greedy", "screened")):
        first, second = (choose(data, settings(strategy, n_unique=30, **keys), 0) for data in (zipf(), other))
        assert first.facts["reads_evaluation"] != np.array_equal(first.rows, second.rows)


@pytest.mark.parametrize(("size", "bound"), [(2, 5), (4, 5), (2, 6)])
def test_screenings_draws_are_uniform_over_subsets(size, bound):
    draws = Counter(frozenset(screening.sample(size, bound, 7, Stream.PILOT, at).tolist()) for at in range(1500))
    assert {len(draw) for draw in draws} == {size}
    assert len(draws) == math.comb(bound, size)
    assert stats.chisquare(list(draws.values())).pvalue > 0.01


def test_screening_can_draw_none_or_all_of_a_pool():
    for bound in (0, 1, 50, 3000):
        assert sorted(screening.sample(bound, bound, 0, Stream.PILOT, 0)) == list(range(bound))


@pytest.mark.parametrize(("quantile", "window"), [(0, 0.05), (1, 0.05), (0.25, 0.005), (0.99, 0.005)])
def test_screened_manifests_are_typical_and_at_their_quantile_of_an_independent_sample(quantile, window):
    dataset, random = zipf(), np.random.default_rng(5)
    depth = np.array([len(example.target) for example in dataset.splits["train"]])
    reference = types(dataset, range(80), "gen")
    draws = [random.choice(300, 40, replace=False) for _ in range(1500)]
    typical = [rows for rows in draws if abs(depth[rows].mean() - depth.mean()) <= 0.05]
    covered = np.array([len(types(dataset, rows) & reference) for rows in typical])

    select = Select(strategy="screened", n_unique=40, quantile=quantile, window=window, draws=3000)
    manifests = [choose(dataset, select, seed).rows for seed in range(6)]
    assert len({tuple(rows) for rows in manifests}) == 6
    for rows in manifests:
        assert abs(depth[rows].mean() - depth.mean()) <= 0.05
        own = len(types(dataset, rows) & reference)
        assert np.mean(covered < own) - 0.03 <= quantile + window
        assert np.mean(covered <= own) + 0.03 >= quantile - window
    band = screening.find_band(Request(dataset, select))
    assert band.typical / 3000 == pytest.approx(len(typical) / 1500, abs=0.05)
    assert band.accepted / band.typical == pytest.approx(
        np.mean((band.low <= covered) & (covered <= band.high)), abs=0.04
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_tails_swap_in_only_what_the_rare_pairs_lack(copies):
    dataset = zipf()
    frequency = Counter(pair for row in dataset.pool for pair in types(dataset, [row]))
    most = sorted(frequency.values())[round(len(frequency) / 4) - 1]
    rare = {pair for pair, count in frequency.items() if count <= most}
    for seed in range(5):
        tails = choose(dataset, Select(strategy="tails", n_unique=100, copies=copies), seed)
        random = choose(dataset, Select(n_unique=100), seed)
        held = Counter(pair for row in tails.rows for pair in types(dataset, [row]))
        assert all(held[pair] >= min(copies, frequency[pair]) for pair in rare)
        order = tails.request.shuffle_examples(seed).tolist()
        needed = {row for pair in rare for row in [at for at in order if pair in types(dataset, [at])][:copies]}
        assert set(tails.rows) - set(random.rows) == needed - set(random.rows)
        assert tails.facts["tail_coverage"] == 1
        assert random.facts["tail_coverage"] == len(types(dataset, random.rows) & rare) / len(rare) < 1


def test_facts_arrays_and_partitions_of_a_worked_example():
    train = [("a b", "x"), ("b c c", "x y"), ("d", "x y z"), ("z", "x")]
    gen = [("a c", "x y"), ("7", "x"), ("a d", "x"), ("a d e", "x"), ("a", "x yz")]
    manifest = choose(replace(dataset_of(train, gen), required=np.array([0, 1])), Select(n_unique=2, budget=4), 0)
    expected = {
        "coverage": 2 / 4,
        "coverage_ceiling": 3 / 4,
        "atom_types": 3,
        "pair_types": 3,
        "templates": 2,
        "mean_depth": 2,
        "mean_length": 1.5,
        "mean_characters": 2,
        "typical": False,
    }
    assert {name: manifest.facts[name] for name in expected} == expected
    arrays = {name: manifest.arrays[name].tolist() for name in ("atoms", "pairs", "depth", "length", "source_length")}
    assert arrays == {
        "atoms": [2, 2, 2, 2],
        "pairs": [2, 2, 2, 2],
        "depth": [1, 1, 3, 3],
        "length": [1, 1, 2, 2],
        "source_length": [2, 2, 3, 3],
    }
    assert manifest.groupings["gen"]["partition"].tolist() == ["iid", "iid", "near_ood", "far_ood", "depth_ood"]


def test_data_without_pairs_has_no_coverage():
    dataset = dataset_of([("1", "x"), ("2", "y"), ("3", "z")], [("4", "x")])
    assert choose(dataset, Select(n_unique=2), 0).facts["coverage"] is None
    assert "no pairs to cover" in selection_lines(describe([("a", dataset, Select(n_unique=2), [0])]))[0]
    for strategy in ("greedy", "screened", "tails"):
        with pytest.raises(InputError, match="has no pairs"):
            choose(dataset, settings(strategy, n_unique=2), 0)


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (Select(n_unique=301), "at most 300"),
        (Select(n_unique=1), "at least 2"),
        (Select(budget=299), "cannot hold 300"),
        (settings("screened", n_unique=41, depth_tolerance=0), "0 of 200.*41.*select.depth_tolerance"),
        (settings("screened"), "select.quantile.*select.n_unique"),
        (settings("screened", n_unique=40, window=0.001, draws=30), "select.draws.*select.window"),
        (settings("tails", n_unique=10, rarest=0.5), "select.copies.*select.rarest"),
    ],
)
def test_an_infeasible_design_is_refused_with_its_cell_and_a_remedy(select, message):
    with pytest.raises(InputError, match=f"'my cell'.*{message}"):
        describe([("my cell", replace(zipf(), required=np.array([5, 6])), select, [42])])


def test_the_manipulation_is_that_of_the_runs_manifests():
    low, high = (settings("screened", n_unique=40, quantile=quantile) for quantile in (0, 1))
    cells = [("low", zipf(), low, [1, 2]), ("high", zipf(), high, [1]), ("longer", zipf(), high, [1, 2])]
    found = describe([*cells, ("whole", zipf(), Select(), [1])])
    least, most = (np.mean([choose(zipf(), each, seed).facts["coverage"] for seed in (1, 2)]) for each in (low, high))
    assert [(each["cells"], each["coverage"], each["coverage_gap"]) for each in found.values] == [
        (["low"], least, 0),
        (["high", "longer"], most, most - least),
    ]
    reference = types(zipf(), range(80), "gen")
    ceiling = len(types(zipf(), zipf().pool) & reference) / len(reference)
    assert f"ceiling {ceiling:.1%} of {len(reference)} pair types" in selection_lines(found)[0]
    assert f"coverage gap {100 * (most - least):.1f} points" in selection_lines(found)[0]
    assert f"{found.values[0]['acceptance_rate']:.1%}" in selection_lines(found)[2]
    assert "reads the evaluation set" in found.warnings[0]
    assert not describe([("honest", zipf(), settings("greedy", n_unique=9, cover="pool"), [1])]).warnings


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("pairs", "pool", "expected", "ceiling"),
    [
        ("verb_role", "easy", [56.1, 88.1, 92.9, 95.0], 97.9),
        ("verb_role", "all", [58.4, 89.9, 94.0, 95.3], 98.9),
        ("head_role", "easy", [46.9, 76.6, 82.9, 87.4], 95.8),
        ("binding", "all", [2.2, 8, 13, 19], 41.8),
    ],
)
def test_random_manifests_of_cogs_have_their_expected_coverage(pairs, pool, expected, ceiling):
    """The expectations are hypergeometric, but for the rounded ones of `binding`."""
    dataset = cogs.load(pool, pairs)
    for size, mean in zip((200, 1000, 2000, 4000), expected, strict=True):
        summaries = [choose(dataset, Select(n_unique=size), seed).summary for seed in range(200)]
        found = 100 * np.array([summary["coverage"] for summary in summaries])
        assert found.mean() == pytest.approx(mean, abs=3 * stats.sem(found) + (0.5 if type(mean) is int else 0.05))
    assert 100 * summaries[0]["coverage_ceiling"] == pytest.approx(ceiling, abs=0.05)
