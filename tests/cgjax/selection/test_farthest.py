"""Farthest-first as a strategy, and the radius that a manifest records."""

from dataclasses import replace

import numpy as np
import pytest

from cganalysis.geometry.contexts import jaccard
from cganalysis.geometry.cover import Cover, nearest
from cgjax.data import cogs
from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.selection import farthest
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select


@pytest.fixture(scope="module")
def dataset():
    random = np.random.default_rng(0)
    sentences = [" ".join(f"w{word}" for word in random.zipf(1.5, 5) % 30) for _ in range(600)]
    examples = [Example(sentence, sentence) for sentence in sentences]
    return Dataset("words", {"train": examples[:300], "gen": examples[300:]}, np.arange(20, 300))


def distance(dataset, a, b):
    first, second = ({*dataset.benchmark.atoms(each), *dataset.benchmark.pairs(each)} for each in (a, b))
    return 1 - len(first & second) / len(first | second)


def gaps(dataset, examples, rows):
    return np.array([min(distance(dataset, e, dataset.splits["train"][row]) for row in rows) for e in examples])


def test_a_manifest_records_its_brute_force_radius(dataset):
    manifest = choose(dataset, Select(n_unique=25, budget=60), 42)
    sample, facts = manifest.arrays["nearest_rows"], manifest.facts
    expected = gaps(dataset, [dataset.splits["gen"][row] for row in sample], set(manifest.rows))
    assert len(sample) == farthest.SAMPLE
    assert set(dataset.subset("gen", 40)) < set(sample) < set(dataset.subset("gen", 280))
    np.testing.assert_allclose(manifest.arrays["nearest"], expected, atol=1e-6)
    assert (facts["radius"], facts["radius_mean"]) == pytest.approx((expected.max(), expected.mean()))
    assert facts["d_eff"] == pytest.approx(facts["radius"] ** -facts["dimension"])


def test_a_zero_radius_or_a_tiny_evaluation_set_has_no_d_eff(dataset):
    seen = replace(dataset, splits={"train": dataset.splits["train"], "gen": dataset.splits["train"][20:]})
    facts = farthest.measure_radius(seen, seen.pool)
    assert (facts["radius"], facts["d_eff"], facts["radius_saturated"]) == (0, None, False)
    tiny = replace(dataset, splits={"train": dataset.splits["train"], "gen": dataset.splits["gen"][:1]})
    assert farthest.measure_radius(tiny, tiny.pool)["dimension"] is None


@pytest.mark.parametrize("required", [[], [30, 31]])
def test_each_pick_is_the_farthest_and_the_evaluation_set_is_not_read(dataset, required):
    dataset = replace(dataset, required=np.array(required, int))
    blind = replace(dataset, splits={"train": dataset.splits["train"], "gen": dataset.splits["train"][:3]})
    train = dataset.splits["train"]
    before = choose(dataset, Select(strategy="farthest", n_unique=3), 42).rows
    assert set(required) < set(before)
    for size in range(4, 9):
        settings = Select(strategy="farthest", n_unique=size, budget=size)
        rows = choose(dataset, settings, 42).rows
        (added,) = set(rows) - set(before)
        assert (
            gaps(dataset, [train[added]], before) == gaps(dataset, [train[row] for row in dataset.pool], before).max()
        )
        assert rows.tolist() == choose(blind, settings, 42).rows.tolist()
        before = rows
    assert choose(dataset, settings, 123).rows.tolist() != rows.tolist()
    assert len(choose(dataset, Select(strategy="farthest"), 42).distinct) == dataset.n_unique


@pytest.mark.real_data
def test_on_cogs_the_radius_over_content_words_saturates_while_the_mean_falls():
    dataset = cogs.load("easy")
    roles = ("agent", "theme", "recipient", "ccomp", "xcomp", "nmod")
    words = [not name.startswith(roles) for name in dataset.measures("train").atom_names]
    train, gen = (jaccard(dataset.measures(split).atoms[:, np.flatnonzero(words)]) for split in ("train", "gen"))
    few, many = (Cover.of(nearest(gen, train[choose(dataset, Select(n_unique=n), 42).rows])) for n in (50, 1000))
    assert (few.radius, many.radius, few.saturated, many.saturated) == (1, 1, True, True)
    assert (few.mean, many.mean) == pytest.approx((0.84, 0.68), abs=0.025)
