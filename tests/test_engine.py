import copy
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.data import scan
from cgjax.engine.group import Group, Lane
from cgjax.engine.recipe import BatchOrder
from tests.builders import (
    MICRO,
    RECIPE,
    lane_params,
    make_group,
    make_task,
    relative_error,
    scan_corpus,
    trained,
    word_corpus,
)

SEEDS = [42, 123, 456, 789, 1024]


@pytest.fixture(scope="module")
def task():
    """Its examples are all of one length, so its batches have one shape, and each program is compiled once."""
    rows = [example for example in scan.commands() if [len(text.split()) for text in example[:2]] == [5, 4]]
    dataset = replace(scan_corpus().dataset, splits={"train": rows, "gen": rows[:8]}, pool=np.arange(len(rows)))
    return make_task(word_corpus(dataset), MICRO, dropout=0.1)


@pytest.fixture(scope="module")
def five(task):
    return trained(task, SEEDS)


def assert_same_run(group, lane, other, other_lane):
    np.testing.assert_allclose(group.histories[lane].losses, other.histories[other_lane].losses, rtol=1e-4)
    assert relative_error(lane_params(group, lane), lane_params(other, other_lane)) < 1e-4


def test_seeds_differ_from_each_other(five):
    for lane in range(5):
        for other in range(lane):
            assert relative_error(lane_params(five, lane), lane_params(five, other)) > 0.5
            assert five.histories[lane].losses[0] != five.histories[other].losses[0]


def test_a_seed_alone_equals_that_seed_among_five(task, five):
    assert_same_run(trained(task, [456], chunk=1), 0, five, 2)


def test_each_lane_follows_its_own_recipe(task, five):
    other = {"learning_rate": 1e-2, "weight_decay": 0.5, "clip": 0.1, "schedule": "cosine", "warmup": 0}
    lanes = [*five.lanes[:4], five.lanes[4]._replace(recipe=replace(RECIPE, **other))]
    mixed = Group(task, lanes, jax.devices()[0], 5)
    list(mixed.train())
    assert_same_run(mixed, 0, five, 0)
    assert_same_run(mixed, 4, trained(task, SEEDS, **other), 4)
    assert relative_error(lane_params(mixed, 4), lane_params(five, 4)) > 0.01


def test_a_run_resumed_from_a_snapshot_is_unchanged(task, five):
    group = make_group(task, SEEDS)
    next(group.train())
    resumed = trained(task, SEEDS, snapshot=copy.deepcopy(group.snapshot()))
    assert resumed.histories == five.histories
    assert relative_error(resumed.state, five.state) == 0


def test_a_partial_chunk_applies_only_its_updates(task):
    assert_same_run(trained(task, SEEDS, updates=7), 0, trained(task, [42], updates=7, chunk=1), 0)


def test_lengths_and_rates_are_values_and_compile_nothing(task, five):
    program = five.program
    before = program._cache_size()
    trained(task, SEEDS, updates=8, learning_rate=1e-4, weight_decay=0.5, clip=0, schedule="cosine")
    assert program._cache_size() == before > 0


def test_a_diverged_run_leaves_its_neighbours_alone(task, five):
    snapshot = copy.deepcopy(trained(task, SEEDS, updates=5).snapshot())
    snapshot.leaves[0][1] = np.nan
    group = trained(task, SEEDS, snapshot=snapshot)
    assert [history.ended for history in group.histories] == [None, "diverged", None, None, None]
    assert len(group.histories[1].losses) == 6
    for lane in (0, 2, 3, 4):
        assert group.histories[lane] == five.histories[lane]
        assert relative_error(lane_params(group, lane), lane_params(five, lane)) == 0


class Drift:
    """A task with no text: one number, whose dev loss is its distance from a target of its lane's own."""

    data, pretrained, in_turn, corpus = (), None, False, scan_corpus()

    def draw_params(self, key):
        return {"x": jnp.zeros(())}

    def collate(self, examples):
        return examples

    def loss(self, params, data, batch, key):
        return jax.random.uniform(key) - params["x"]

    def probe(self, params, placement):
        return {"dev_loss": np.abs(np.array(params["x"]) - [50, 1000])}


def test_early_stopping_is_per_run():
    group = trained(
        Drift(), [1, 2], updates=200, curve_points=8, patience=2, learning_rate=1.0, weight_decay=0, warmup=0
    )
    first, second = group.histories
    assert (first.ended, first.curves["update"]) == ("stopped", [25, 50, 75, 100])
    assert (second.ended, len(first.losses), len(second.losses)) == (None, 100, 200)
    np.testing.assert_allclose(group.state.params["x"], [100, 200], rtol=1e-3)


def test_a_group_stays_on_its_device_and_resumes_with_some_lanes_on_another():
    whole, group = trained(Drift(), [1, 2, 3]), make_group(Drift(), [1, 2, 3], device=1)
    list(group.train(until=3))
    resumed = trained(Drift(), [3, 1], device=2, snapshot=group.snapshot().take([2, 0]))
    assert [each.state.params["x"].devices() for each in (group, resumed)] == [{d} for d in jax.devices()[1:3]]
    assert resumed.histories == [whole.histories[2], whole.histories[0]]


def test_the_deterministic_mode_reaches_the_compiler(monkeypatch):
    options, jit = [], jax.jit
    monkeypatch.setattr(jax, "jit", lambda f, **given: options.append(given["compiler_options"]) or jit(f, **given))
    group = Group(Drift(), [Lane(1, np.arange(9), RECIPE)], jax.devices()[0], 5, deterministic=True)
    list(group.train())
    assert [each.get("xla_gpu_deterministic_ops") for each in options[-2:]] == [True, True]


def test_every_seed_and_update_has_its_own_dropout_key():
    group = trained(Drift(), [1, 2], updates=50, learning_rate=0.0)
    assert len({loss for history in group.histories for loss in history.losses}) == 100


def test_every_epoch_is_a_fresh_permutation():
    manifest = np.arange(100, 150)
    epochs = BatchOrder(manifest, 42, 8).batches(0, 25).reshape(4, 50)
    assert all(np.array_equal(np.sort(epoch), manifest) for epoch in epochs)
    assert len({tuple(epoch) for epoch in [*epochs, manifest]}) == 5
    assert not np.array_equal(BatchOrder(manifest, 43, 8).batches(0, 25).reshape(4, 50), epochs)


@pytest.mark.parametrize(("size", "batch"), [(50, 8), (3, 8), (16, 8), (1, 1)])
def test_batches_do_not_depend_on_how_they_are_asked_for(size, batch):
    order = BatchOrder(np.arange(size), 7, batch)
    whole = order.batches(0, 30)
    for start, count in np.random.default_rng(0).integers(1, 15, (20, 2)):
        assert np.array_equal(order.batches(start, count), whole[start : start + count])


def test_learning_rates():
    recipe = replace(RECIPE, updates=12, warmup=4, learning_rate=1.0)
    updates = np.array([0, 3, 4, 8, 11])
    np.testing.assert_allclose(recipe.learning_rates(updates), [0.25, 1, 1, 1, 1])
    np.testing.assert_allclose(replace(recipe, schedule="linear").learning_rates(updates), [0.25, 1, 1, 0.5, 0.125])
    np.testing.assert_allclose(replace(recipe, schedule="cosine").learning_rates(updates[:4]), [0.25, 1, 1, 0.5])


@pytest.mark.parametrize(
    ("updates", "points"), [(0, [0]), (10, [10]), (100, [25, 50, 75, 100]), (313, [100, 200, 300, 313])]
)
def test_curve_points_end_at_the_last_update(updates, points):
    assert replace(RECIPE, updates=updates, curve_points=4).curve_updates == points
