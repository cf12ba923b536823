import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.data import scan
from cgjax.engine import cores
from cgjax.engine.block import Lane
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.engine.task import Task
from tests.support.builders import (
    MICRO,
    RECIPE,
    compilations,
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


@pytest.fixture(scope="module", params=[False, True], ids=["a call a lane", "one call"])
def together(request):
    return request.param


@pytest.fixture(scope="module")
def five(task, together):
    return trained(task, SEEDS, together=together)


def assert_same_run(group, lane, other, other_lane):
    np.testing.assert_allclose(group.histories[lane].losses, other.histories[other_lane].losses, rtol=1e-4)
    assert relative_error(lane_params(group, lane), lane_params(other, other_lane)) < 1e-4


def test_seeds_differ_from_each_other(five):
    for lane in range(5):
        for other in range(lane):
            assert relative_error(lane_params(five, lane), lane_params(five, other)) > 0.5
            assert five.histories[lane].losses[0] != five.histories[other].losses[0]


def test_a_seed_alone_equals_that_seed_among_five(task, five):
    assert_same_run(trained(task, [456]), 0, five, 2)


def test_each_lane_follows_its_own_recipe(task, five, together):
    other = {"learning_rate": 1e-2, "weight_decay": 0.5, "clip": 0.1, "schedule": "cosine", "warmup": 0}
    lanes = [*five.lanes[:4], five.lanes[4]._replace(recipe=replace(RECIPE, **other))]
    mixed = Group(task, lanes, make_mesh(jax.devices()[:1]), 5, lanes_per_block=5 if together else None)
    list(mixed.train())
    assert_same_run(mixed, 0, five, 0)
    assert_same_run(mixed, 4, trained(task, SEEDS, **other), 4)
    assert relative_error(lane_params(mixed, 4), lane_params(five, 4)) > 0.01


def test_a_run_is_unchanged_by_a_snapshot_and_by_resuming_from_it(task, five, together):
    group = make_group(task, SEEDS, together=together)
    next(group.train())
    resumed = trained(task, SEEDS, snapshot=copy.deepcopy(group.snapshot()), together=together)
    list(group.train())
    for each in (group, resumed):
        assert each.histories == five.histories
        assert relative_error(each.snapshot().leaves, five.snapshot().leaves) == 0


def test_a_partial_chunk_applies_only_its_updates(task):
    assert_same_run(trained(task, SEEDS, updates=7), 0, trained(task, [42], updates=7, chunk=1), 0)


def test_lengths_and_rates_are_values_and_compile_nothing(task, five, together):
    with compilations() as compiled:
        other = {"updates": 8, "learning_rate": 1e-4, "weight_decay": 0.5, "clip": 0, "schedule": "cosine"}
        trained(task, SEEDS, together=together, **other)
    assert compiled == []


def test_a_diverged_run_leaves_its_neighbours_alone(task, five, together):
    snapshot = copy.deepcopy(trained(task, SEEDS, updates=5, together=together).snapshot())
    snapshot.leaves[0][1] = np.nan
    group = trained(task, SEEDS, snapshot=snapshot, together=together)
    assert [history.ended for history in group.histories] == [None, "diverged", None, None, None]
    assert len(group.histories[1].losses) == 6
    for lane in (0, 2, 3, 4):
        assert group.histories[lane] == five.histories[lane]
        assert relative_error(lane_params(group, lane), lane_params(five, lane)) == 0


class Drift(Task):
    """A task with no text: one number, whose dev loss is its distance from 50."""

    data, pretrained, corpus = (), None, scan_corpus()

    def init_params(self, key):
        return {"x": jnp.zeros(())}

    def collate(self, examples):
        return examples

    def loss(self, params, data, batch, key, rounded, part):
        return jax.random.uniform(key) - params["x"]

    def measure_curve_point(self, params, placement):
        return {"dev_loss": np.abs(np.array(params["x"]) - 50)}


def test_early_stopping_is_per_run(together):
    recipe = replace(RECIPE, updates=200, curve_points=8, patience=2, weight_decay=0, warmup=0)
    lanes = [Lane(1, np.arange(9), replace(recipe, learning_rate=rate)) for rate in (1.0, 0.1)]
    group = Group(Drift(), lanes, make_mesh(jax.devices()[:1]), 5, lanes_per_block=2 if together else None)
    list(group.train())
    first, second = group.histories
    assert (first.ended, first.curves["update"]) == ("stopped", [25, 50, 75, 100])
    assert (second.ended, len(first.losses), len(second.losses)) == (None, 100, 200)
    np.testing.assert_allclose([run["x"] for run in group.params()], [100, 20], rtol=1e-3)


def test_a_group_resumes_with_some_lanes_on_another_device(together):
    whole, group = trained(Drift(), [1, 2, 3]), make_group(Drift(), [1, 2, 3], device=1)
    list(group.train(until=3))
    resumed = trained(Drift(), [3, 1], device=2, snapshot=group.snapshot().take([2, 0]), together=together)
    assert resumed.histories == [whole.histories[2], whole.histories[0]]


def test_a_pretrained_job_stays_on_its_device_and_compiles_each_program_once(task, five, together):
    task = replace(task, pretrained=lane_params(five))
    before = jax.live_arrays()
    known = set(map(id, before))
    with compilations() as compiled, jax.transfer_guard_device_to_device("disallow_explicit"):
        group = make_group(task, [1, 2], device=2, together=together, curve_points=1)
        for _ in group.train():
            group.params()
            made = [array for array in jax.live_arrays() if id(array) not in known]
            assert {device for array in made for device in array.devices()} == {jax.devices()[2]}
        group.score()
    assert [compiled.count(f"jit({name})") for name in ("InitState", "TrainSteps")] == [1, 1]


def test_a_cpu_trains_as_many_lanes_at_once_as_it_has_cores(monkeypatch):
    meeting, busy, most = threading.Barrier(3, timeout=60), set(), []

    def collate(examples):
        busy.add(thread := threading.get_ident())
        meeting.wait()
        most.append(len(busy))
        busy.discard(thread)
        return examples

    group = make_group(Drift(), range(6), updates=5)
    group.task.collate = collate
    with ThreadPoolExecutor(3) as threads:
        monkeypatch.setattr(cores, "_threads", lambda _: threads)
        list(group.train())
    assert (len(most), max(most)) == (6, 3)


def test_an_error_on_a_core_reaches_the_caller():
    group = make_group(Drift(), [1, 2, 3])
    group.task.collate = mock.Mock(side_effect=ValueError("no batch"))
    with pytest.raises(ValueError, match="no batch"):
        list(group.train())


def test_the_deterministic_mode_reaches_the_compiler(monkeypatch):
    options, jit = [], jax.jit
    monkeypatch.setattr(jax, "jit", lambda f, **given: options.append(given["compiler_options"]) or jit(f, **given))
    group = Group(Drift(), [Lane(1, np.arange(9), RECIPE)], make_mesh(jax.devices()[:1]), 5, deterministic=True)
    list(group.train())
    assert [each.get("xla_gpu_deterministic_ops") for each in options[-2:]] == [True, True]


def test_every_seed_and_update_has_its_own_dropout_key():
    group = trained(Drift(), [1, 2], updates=50, learning_rate=0.0)
    assert len({loss for history in group.histories for loss in history.losses}) == 100
