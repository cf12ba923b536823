"""Runs on meshes of simulated devices, against the same runs on one device. Dropout and clipping are on."""

import copy
import re
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.engine.block import Lane
from cgjax.engine.compiling import compiled_bytes
from cgjax.engine.group import Group
from cgjax.engine.mesh import MeshShape, make_mesh
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.imitation.task import Imitation
from cgjax.tasks.imitation.workload import ImitationWorkload
from cgjax.tasks.masked.task import Masked
from cgjax.tasks.masked.workload import MaskedWorkload
from cgjax.text.microbatches import OneShape
from tests.support.builders import MICRO, RECIPE, compilations, make_task, relative_error, scan_corpus
from tests.support.collectives import across_lanes, collectives
from tests.support.little_cogs import little_cogs

SEEDS, BATCH = (1, 2, 3), 7
slow = pytest.mark.slow


def in_one_bucket(shapes):
    buckets = shapes.buckets(10**4)[2:]
    shapes.buckets = lambda _: buckets


@cache
def task_and_items(name):
    if name == "imitation":
        family = open_model(Model(name="policy-state"))
        work = replace(ImitationWorkload.of(load(Data(name="tabletop")), family), batch_size=BATCH, eval_limit=8)
        return Imitation.of(work, 0.1, jnp.float32), work.items(np.arange(40))
    if name == "masked":
        work = MaskedWorkload.of(little_cogs(), open_model(Model(name="bert-tiny")))
        arch = replace(work.arch, width=32, head_width=16, hidden=48, encoder_layers=1)
        in_one_bucket((work := replace(work, arch=arch, batch_size=BATCH, eval_limit=8)).shapes)
        return Masked.of(work, 0.1, jnp.float32), np.arange(40)
    options = {"dtype": jnp.bfloat16 if name == "bf16" else jnp.float32, "compact": name == "microbatches"}
    task = make_task(scan_corpus(), MICRO, dropout=0.1, batch_size=BATCH, limit=8, **options)
    in_one_bucket(task.packer)
    return replace(task, packer=OneShape(task.packer)) if name == "microbatches" else task, np.arange(40) * 400


def group_on(name, mesh, snapshot=None, accumulate=1):
    task, items = task_and_items(name)
    recipe = replace(RECIPE, batch_size=BATCH, optimizer=Optimizer(accumulate=accumulate))
    lanes = [Lane(seed, items, replace(recipe, clip=0.05 * seed)) for seed in SEEDS]
    return Group(task, lanes, make_mesh(jax.devices()[: mesh.size], mesh.per_run), 5, snapshot)


def outcome(group):
    """What each run learned from update 5 on, its losses, and the snapshot at update 5."""
    list(group.train(5))
    halfway = copy.deepcopy(group.snapshot())
    before = jax.tree.map(np.array, group.params())
    list(group.train())
    learned = jax.tree.map(np.subtract, group.params(), before)
    return learned, [history.losses for history in group.histories], halfway


@cache
def on_one_device(name):
    return *outcome(group := group_on(name, MeshShape())), group


def assert_same(found, expected, weights=2e-3, losses=1e-5):
    np.testing.assert_allclose(found[1], expected[1], rtol=losses)
    assert max(map(relative_error, found[0], expected[0])) < weights


QUICK = {("seq2seq", (2, 2)), ("imitation", (1, 8))}
MESHES = [("seq2seq", mesh) for mesh in [(2, 1), (1, 3), (2, 2)]] + [("microbatches", (1, 8))]
MESHES += [("masked", mesh) for mesh in [(2, 1), (1, 4), (2, 4)]]
MESHES += [("imitation", mesh) for mesh in [(4, 1), (2, 2), (1, 8)]]


@pytest.mark.parametrize(
    ("name", "mesh"), [pytest.param(*c, marks=() if c in QUICK else slow) for c in MESHES], ids=str
)
def test_a_mesh_trains_what_one_device_does_and_resumes_its_snapshot(name, mesh):
    expected = on_one_device(name)
    with compilations() as compiled:
        assert_same(outcome(group_on(name, MeshShape(*mesh))), expected)
        assert_same(outcome(group_on(name, MeshShape(*mesh), copy.deepcopy(expected[2]))), expected)
    assert compiled.count("jit(TrainSteps)") <= 1


@slow
@pytest.mark.parametrize(("name", "mesh"), [("seq2seq", (2, 2)), ("masked", (2, 4)), ("imitation", (2, 2))], ids=str)
def test_a_mesh_scores_what_one_device_does(name, mesh):
    outcome(group := group_on(name, MeshShape(*mesh)))
    for found, expected in zip(group.score(), on_one_device(name)[3].score(), strict=True):
        np.testing.assert_allclose(found.sets["gen"].loss, expected.sets["gen"].loss, rtol=1e-3)
        np.testing.assert_equal(found.sets["gen"].metrics, expected.sets["gen"].metrics)


@slow
@pytest.mark.parametrize("name", ["microbatches", "masked", "imitation"])
def test_accumulation_equals_the_larger_batch(name):
    assert_same(outcome(group_on(name, MeshShape(), accumulate=3)), on_one_device(name))


@slow
def test_in_bf16_a_shared_run_differs_by_rounding():
    assert_same(outcome(group_on("bf16", MeshShape(1, 2))), on_one_device("bf16"), weights=0.1, losses=3e-3)


def test_each_device_has_a_part_of_the_state_and_of_the_batch_and_lanes_exchange_nothing(monkeypatch):
    calls, mesh = [], MeshShape(2, 2)
    monkeypatch.setattr("cgjax.engine.block.compiled_bytes", lambda *call: calls.append(call) or compiled_bytes(*call))
    next(group_on("seq2seq", mesh).train())
    program, (_, state, _, steps), _ = calls[0]
    for leaf in jax.tree.leaves(state):
        assert np.prod(leaf.sharding.shard_shape(leaf.shape)) == leaf.size / (4 if leaf.ndim > 1 else 2)
    hlo = program.lower(*calls[0][1]).compile().as_text()
    assert (len(collectives(hlo, 4)) > 0, across_lanes(hlo, mesh)) == (True, 0)
    assert across_lanes(hlo, MeshShape(4, 1)) > 0
    rows, length = steps.batch.indices.shape[2], steps.batch.shape.target
    scores = {int(found) for found in re.findall(rf"f32\[2,(\d+),{MICRO.heads},{length},{length}\]", hlo)}
    assert scores == {-(-rows // 2)}
