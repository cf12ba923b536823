"""Where the curves' points fall, and what they measure."""

import math
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

from cgjax.data import scan
from cgjax.engine.block import Lane
from cgjax.engine.curves import place_points
from cgjax.engine.group import Group, History
from cgjax.engine.mesh import make_mesh
from tests.support.builders import (
    MICRO,
    RECIPE,
    compilations,
    flat,
    lane_params,
    make_task,
    plain_greedy,
    scan_corpus,
    teacher_forced,
    trained,
    word_corpus,
)


def test_logarithmic_points_are_as_many_as_asked_and_those_of_a_longer_run_are_among_them():
    random = np.random.default_rng(0)
    for _ in range(200):
        updates, limit = int(10 ** random.uniform(0, 6)), int(random.integers(1, 300))
        points = place_points(updates, limit, "log")
        assert list(points) == sorted(set(points))
        assert (len(points), points[-1]) == (min(limit, updates), updates)
        longer = place_points(int(updates * random.uniform(1, 20)), limit, "log")
        assert {point for point in longer if point <= updates} <= set(points)


def test_logarithmic_points_fill_each_decade_about_equally():
    counts, _ = np.histogram(np.log10(place_points(10**6, 100, "log")[:-1]), bins=range(1, 7))
    assert counts.min() >= 13
    assert counts.max() <= 27


def test_a_curve_that_an_older_checkpoint_lacks_stays_aligned():
    history = History(curves={"update": [25, 50], "gen_em": [0.1, 0.2]})
    history.add_point(75, {"gen_em": 0.3, "train_em": 0.9})
    np.testing.assert_array_equal(history.curves["train_em"], [math.nan, math.nan, 0.9])


@pytest.fixture(scope="module")
def task():
    """Its training examples are longer than those it is scored on."""
    rows = [example for example in scan.commands() if len(example.target.split()) <= 6][::12]
    splits = {"train": rows, "gen": sorted(rows, key=lambda example: len(example.target))[:4]}
    dataset = replace(scan_corpus().dataset, splits=splits, pool=np.arange(len(rows)))
    return make_task(word_corpus(dataset), MICRO, dropout=0.1)


def test_points_within_a_chunk_change_no_bit_and_compile_nothing(task):
    plain = trained(task, [1], updates=23, curve_points=1)
    with compilations() as compiled:
        watched = trained(task, [1], updates=23, curve_points=12, curve_spacing="log")
    assert compiled == []
    assert watched.histories[0].points == [1, 2, 3, 4, 6, 8, 10, 11, 13, 16, 19, 23]
    assert watched.histories[0].losses == plain.histories[0].losses
    np.testing.assert_array_equal(flat(watched.snapshot().leaves), flat(plain.snapshot().leaves))
    stopped_early = trained(task, [1], updates=13, curve_points=1)
    assert watched.histories[0].select_points([13]).curves == stopped_early.histories[0].curves


@pytest.mark.slow
def test_each_lane_is_scored_on_its_own_manifest(task):
    recipe = replace(RECIPE, updates=50, learning_rate=0.01, curve_points=1)
    manifests = np.arange(12), np.arange(10, 40)
    lanes = [Lane(seed, rows, recipe) for seed, rows in enumerate(manifests)]
    group = Group(task, lanes, make_mesh(jax.devices()[:1]), 5, lanes_per_block=2)
    list(group.train())
    fits = group.measure_fit()
    assert 0 < fits[1]["train_em"] < fits[0]["train_em"]
    for lane, (rows, fit) in enumerate(zip(manifests, fits, strict=True)):
        params = lane_params(group, lane)
        outputs = plain_greedy(task, params, rows, [8] * len(rows))
        right = [
            np.array_equal(output, task.corpus.target.row(row)[:-1]) for output, row in zip(outputs, rows, strict=True)
        ]
        source, inputs, gold = teacher_forced(task.corpus, rows)
        logits = jax.jit(task.model.apply)({"params": params}, source, inputs)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens)[gold.segments >= 0]
        expected = {
            "train_em": np.mean(right),
            "train_loss": float(losses.mean()),
            "weight_norm": np.linalg.norm(flat(params)),
        }
        assert fit == pytest.approx(expected, rel=1e-4)
        assert {name: group.histories[lane].curves[name][-1] for name in fit} == fit
