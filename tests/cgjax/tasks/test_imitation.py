"""The tabletop's contexts, its expert and its policies, and what a policy can and cannot see."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cganalysis
import cgjax
from cganalysis.store.layout import COLOURS
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.data.tabletop import MIN_GAP, Scene
from cgjax.errors import InputError
from cgjax.models.families.policy import ENCODER
from cgjax.models.policies import resnet
from cgjax.models.policies.architecture import POLICIES
from cgjax.models.protocol import FRAME_SIZE
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.models.weights.hub import find, read_tensors
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import prepare
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select
from cgjax.tasks.imitation import observations, world
from cgjax.tasks.imitation.task import Episodes, Imitation, RollOut
from cgjax.tasks.imitation.workload import ImitationWorkload


@cache
def tabletop(dimension=4):
    return load(Data(name="tabletop", dimension=dimension))


@cache
def workload(name="policy-state"):
    return replace(
        ImitationWorkload.of(tabletop(), open_model(Model(name=name, pretrained=False))), batch_size=8, eval_limit=16
    )


def task_and_params(name):
    """Random weights that are large enough for every input to matter."""
    task, random = Imitation.of(workload(name), 0.0, jnp.float32), np.random.default_rng(0)
    shapes = jax.eval_shape(task.init_params, jax.random.key(0))
    return task, jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype("f"), shapes)


@jax.jit
def expert_solves(scene):
    numbers = jnp.arange(len(scene.goal))
    return world.solved(scene, world.play(world.expert, scene, world.noise(numbers, 0 * numbers)))[-1]


@pytest.mark.parametrize("dimension", [2, 4, 6, 8])
def test_the_expert_solves_unseen_contexts_of_the_stated_dimension(dimension):
    splits = tabletop(dimension).splits
    assert not set(splits["train"]) & set(splits["gen"])
    scene = Scene.of(splits["gen"])
    assert expert_solves(scene).mean() >= 0.98
    places = np.concatenate([scene.blocks, scene.goal[:, None]], 1)
    assert min(np.sort(cdist(each, each), None)[4] for each in places) >= MIN_GAP - 1e-4
    for colour in range(len(COLOURS)):
        own = places[scene.instruction == colour].reshape(-1, 8).astype(float)
        assert np.linalg.matrix_rank(own - own.mean(0), tol=1e-3) == dimension


def test_a_distractor_or_a_block_still_held_is_no_success():
    scene = Scene(np.array([[0.2, 0.2], [0.5, 0.5], [0.8, 0.2]]), np.array([0.5, 0.52]), np.array(1))
    state = world.State(scene.blocks[1], scene.blocks, np.array(world.NOTHING))
    assert world.solved(scene, state)
    assert not world.ended(scene, state._replace(held=np.array(1)))
    assert not world.solved(scene._replace(instruction=np.array(0)), state)
    wrong = state._replace(held=np.array(2))
    assert world.ended(scene, wrong)
    assert not world.solved(scene, wrong)


def test_a_frame_shows_each_block_where_it_is():
    scene = Scene.of(tabletop(8).splits["gen"][:20])
    away = np.full((20, 2), -1.0)
    frames = np.asarray(observations.render(away, world.State(away, scene.blocks, scene.instruction)))
    centres = (np.arange(FRAME_SIZE) + 0.5) / FRAME_SIZE
    for colour in range(len(COLOURS)):
        weights = (frames[colour] - observations.TABLE[colour]) * (frames.argmax(0) == colour)
        found = np.column_stack([weights.sum(1) @ centres, weights.sum(2) @ centres]) / weights.sum((1, 2))[:, None]
        assert abs(found - scene.blocks[:, colour]).max() < 0.2 / FRAME_SIZE


def test_the_radius_is_that_of_brute_force():
    dataset = tabletop(2)
    manifest = choose(dataset, Select(n_unique=20, budget=64, strategy="farthest"), 1)
    train, gen = (Scene.of(dataset.splits[split]) for split in ("train", "gen"))
    rows, sample = manifest.distinct, manifest.arrays["nearest_rows"]
    # With two dimensions, only the named block moves.
    distances = cdist(gen.blocks[sample, gen.instruction[sample]], train.blocks[rows, train.instruction[rows]])
    distances += gen.instruction[sample, None] != train.instruction[rows]
    assert manifest.facts["radius"] == pytest.approx(distances.min(1).max(), rel=1e-4)
    assert manifest.facts["d_eff"] == pytest.approx(distances.min(1).max() ** -2, rel=1e-3)


def test_each_repeat_is_another_episode_and_none_is_an_evaluations():
    rows = np.array([3, 3, 3, 7, 9, 9])
    contexts, repeats = workload().episodes(workload().items(rows))
    assert (contexts.tolist(), repeats.tolist()) == (rows.tolist(), [0, 1, 2, 0, 0, 1])
    draws = world.noise(np.append(contexts, [3]), np.append(repeats, [-1]))
    assert len(np.unique(draws[0, :, 0])) == 7


@pytest.mark.parametrize("name", ["policy-state", "policy-subgoal"])
def test_training_reads_no_context_outside_its_batch(name):
    task, params = task_and_params(name)
    rows = np.arange(0, 80, 10, dtype=np.int32)
    own = np.isin(np.arange(len(task.data.scenes.goal)), rows)
    poisoned = Scene(
        *(np.where(own, leaf.T, np.nan if leaf.ndim > 1 else 2).T.astype(leaf.dtype) for leaf in task.data.scenes)
    )
    loss, batch = jax.jit(task.loss), Episodes(rows, 0 * rows)
    clean, dirty = (
        loss(params, task.data._replace(scenes=s), batch, jax.random.key(0)) for s in (task.data.scenes, poisoned)
    )
    assert clean == dirty > 0
    assert np.isnan(loss(params, task.data._replace(scenes=poisoned), Episodes(rows + 1, 0 * rows), jax.random.key(0)))
    assert max(choose(tabletop(), Select(), 0).rows) < min(workload().sets.scored["gen"])


@pytest.mark.parametrize("name", POLICIES)
def test_a_rollout_is_computed_without_the_expert(name, monkeypatch):
    """Dead-code elimination shows which outputs depend on a stand-in for what the expert would do."""
    task, params = task_and_params(name)

    def roll_out(secret):
        monkeypatch.setattr(world, "subgoal", lambda scene, state: state.gripper * secret.sum())
        return RollOut(task.policy)(jax.tree.map(jnp.asarray, task.data), params, Episodes(*np.zeros((2, 2), np.int32)))

    def reads_the_expert(*fields):
        program = jax.jit(lambda secret: [getattr(roll_out(secret), field) for field in fields])
        return "tensor<977xf32>" in program.lower(np.ones(977, np.float32)).as_text()

    assert not reads_the_expert("success", "grasp", "gripper", "holding")
    assert reads_the_expert("loss")


def test_a_camera_policy_is_given_no_coordinates_of_the_table():
    scene = Scene.of(tabletop().splits["gen"][:2])
    state = world.State(np.full((2, 2), 0.5), scene.blocks, np.array([world.NOTHING, 1]))
    seen = observations.observe(scene, state, POLICIES["policy-pixels"])
    assert [np.shape(part) for part in seen] == [(2,), (2, 2), (2,), (3, 2, FRAME_SIZE, FRAME_SIZE)]
    other = observations.observe(
        scene._replace(instruction=(scene.instruction + 1) % 3), state, POLICIES["policy-pixels"]
    )
    assert np.array_equal(seen.table, other.table)


@pytest.mark.parametrize("name", POLICIES)
def test_the_stated_size_is_the_networks(name):
    task, params = task_and_params(name)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == pytest.approx(task.workload.arch.parameters, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.name": "tiny"}, "needs a policy. Use one of policy-state"),
        ({"select.strategy": "greedy"}, "counts pairs.*Use random or farthest"),
        ({"data.dimension": 9}, "data.dimension"),
        ({"data.name": "scan"}, "is a policy, and scan is text"),
        ({"model.name": "policy-resnet", "model.image_encoder": "nowhere"}, "neither a hub id nor a folder"),
    ],
)
def test_settings_that_do_not_go_together(settings, message):
    with pytest.raises(InputError, match=message):
        prepare(cgjax.load_grid("radius-contexts", settings=settings))


def test_cells_that_differ_in_their_encoders_folder_stay_apart(tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        folder.mkdir()
    settings = {"model.name": "policy-resnet", "select.n_unique": 8, "model.image_encoder": [*map(str, folders)]}
    grid = cgjax.load_grid("radius-policies", settings=settings)
    assert len(Plan.of(grid, prepare(grid), None).cells) == 2


def test_a_holdout_leaves_the_unseen_episodes_as_they_are():
    held = replace(workload(), dataset=load(Data(name="tabletop", holdout=50)))
    assert np.array_equal(held.sets.scored["gen"], workload().sets.scored["gen"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["policy-pixels", "policy-resnet"])
def test_bf16_gives_nearly_the_gradient_of_fp32(name):
    task, params = task_and_params(name)
    batch, gradients = Episodes(*np.arange(16, dtype=np.int32).reshape(2, 8)), []
    for dtype in (jnp.float32, jnp.bfloat16):
        loss = replace(task, policy=task.policy.clone(dtype=dtype)).loss
        gradients.append(jax.jit(jax.grad(loss))(params, task.data, batch, jax.random.key(0))["output_kernel"])
    assert 0 < np.linalg.norm(gradients[1] - gradients[0]) < 0.1 * np.linalg.norm(gradients[0])


def test_another_network_is_no_encoder():
    with pytest.raises(InputError, match=r"has no conv1\.weight of shape"):
        resnet.convert({"conv1.weight": np.zeros((32, 3, 3, 3))}, "mine")


@pytest.mark.slow
def test_a_launch_learns_from_contexts_and_pictures_its_rollouts(tmp_path):
    settings = {"select.strategy": "random", "select.n_unique": [4, 128], "train.updates": 600, "data.eval_limit": 64}
    grid = cgjax.load_grid("radius-contexts", scale="cpu", settings=settings | {"train.curve_points": 1}, seeds=[1])
    few, many = cgjax.run(grid, tmp_path).sort_values("n_unique").itertuples()
    assert min(few.seen_success, many.seen_success, many.success) > 0.8
    assert few.success < 0.3
    store = cganalysis.open_store(tmp_path)
    assert store.examples(many.run)["success"].mean() == many.success == store.curves(many.run)["gen_success"].iloc[-1]
    episodes = store.rollouts(many.run)
    goals = Scene.of([tabletop().splits["gen"][row] for row in store.examples(many.run)["rows"][:6]]).goal
    assert episodes["success"].any()
    assert (np.linalg.norm(episodes["gripper"][:, -1] - goals, axis=1)[episodes["success"]] < 0.25).all()
    assert len(list(tmp_path.glob("figures/*rollouts-*.png"))) == 2
    assert "closed-loop rollout" in (tmp_path / "methods.txt").read_text()


@pytest.mark.reference
def test_the_encoder_is_the_first_stage_of_transformers_resnet():
    import torch
    from transformers import ResNetConfig, ResNetModel

    tensors = read_tensors(find(ENCODER, "model.safetensors", ""))
    theirs = ResNetModel(ResNetConfig(layer_type="basic", depths=[2], hidden_sizes=[64])).eval()
    layers = [theirs.embedder.embedder, *(half for block in theirs.encoder.stages[0].layers for half in block.layer)]
    for layer, (convolution, norm, _) in zip(layers, resnet.LAYERS, strict=True):
        for module, prefix in ((layer.convolution, convolution), (layer.normalization, norm)):
            module.load_state_dict({key: torch.tensor(tensors[f"{prefix}.{key}"]) for key in module.state_dict()})
    frames = np.random.default_rng(0).random((3, FRAME_SIZE, FRAME_SIZE, 3), np.float32)
    with torch.no_grad():
        pixels = torch.tensor((frames - resnet.MEAN) / resnet.SD, dtype=torch.float32).permute(0, 3, 1, 2)
        expected = theirs(pixels).last_hidden_state.permute(0, 2, 3, 1).numpy()
    found = jax.jit(resnet.encode, static_argnums=2)(resnet.convert(tensors, ENCODER), frames, jnp.float32)
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())
