"""What every family of text must do, with dropout on. Each is launched once, and once more with a crash."""

from dataclasses import replace
from functools import cache
from itertools import product
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict

import cganalysis
from cgjax.commands.predict import predict
from cgjax.config import grid
from cgjax.engine.block import Lane
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.execution.training import TaskCache
from cgjax.inference.saved_model import opened
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import prepare
from cgjax.store.writer import StoreWriter
from cgjax.tasks.batches import Batch
from cgjax.tasks.seq2seq.metrics import exact_match, token_accuracy
from cgjax.tasks.seq2seq.scoring import compute_output_limit
from cgjax.text import packing
from tests.support.builders import plain_greedy, relative_error
from tests.support.language_models import save_language_model
from tests.support.losses import loss_and_gradients, one_batch
from tests.support.saved_models import run
from tests.support.studies import OFTEN, Study, assert_identical, crash_at, records
from tests.support.t5x import save_t5x, t5x_target

PAIRS = [(" ".join(words), " ".join(words[::-1] * 2)) for size in (1, 2, 3) for words in product("abc", repeat=size)]
SMALL = "layers = 2, width = 16"
FAMILIES = {
    "gpt2": 'name = "gpt2-folder"',
    "llama with LoRA": 'name = "llama-folder", lora_rank = 4',
    "t5 with LoRA": 'name = "t5-folder", lora_rank = 4',
    "lstm": f'name = "lstm", {SMALL}',
    "gru with attention": f'name = "gru", attention = true, {SMALL}',
    "rotary and shared": f'name = "transformer", positions = "rotary", shared_layers = true, {SMALL}',
    "decoder": f'name = "decoder", positions = "rotary", activation = "swiglu", drop_hidden = true, {SMALL}',
    "relative": 'name = "transformer", positions = "relative", layers = 1, width = 16',
    "sinusoidal": 'name = "transformer", positions = "sinusoidal", layers = 1, width = 16',
}
GRID = """
seeds = [1, 2]
data = {{train = "rows.tsv", eval = "rows.tsv", overlap = "keep", prefix = "{prefix}"}}
model = {{{model}}}
[train]
updates = 150
batch_size = 7
learning_rate = 0.015
warmup = 5
curve_points = 0
teacher_forcing = {forcing}
"""
pytestmark = pytest.mark.slow


@cache
def folder_of(make_folder, name):
    folder = make_folder("family")
    (folder / "rows.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in PAIRS))
    for style in ("gpt2", "llama"):
        save_language_model(folder / f"{style}-folder", style, [target for _, target in PAIRS])
    save_t5x(folder / "t5-folder", t5x_target(False))
    prefix = "c c " if "folder" in FAMILIES[name] else ""
    forcing = 0.5 if name.startswith(("lstm", "gru")) else 1.0
    (folder / "mine.toml").write_text(GRID.format(model=FAMILIES[name], prefix=prefix, forcing=forcing))
    return folder


@pytest.fixture(params=FAMILIES)
def family(request, study, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(packing, "MIN_BUCKET_FRACTION", 0.9999)
    own = Study(folder_of(tmp_path_factory.mktemp, request.param))
    if not (out := own.folder / "whole").exists():
        own.launch(out, "--keep-weights")
    loaded = grid.load(str(own.grid))
    (cell,) = Plan.of(loaded, prepare(loaded), StoreWriter(out)).cells
    name = next(name for name, record in records(out).items() if record["seed"] == 2)
    with opened(str(out), name) as saved:
        params = unflatten_dict(saved.tensors(), sep="/")
    task = TaskCache(cell.hardware).get(cell)
    return SimpleNamespace(study=own, out=out, run=name, cell=cell.prepared, task=task, params=params)


def test_a_seed_alone_equals_that_seed_among_others_on_a_mesh(family):
    recipe = replace(family.cell.recipe, updates=10)
    lanes = [Lane(seed, family.cell.manifest(seed).rows, recipe) for seed in (3, 2)]
    group = Group(family.task, lanes, make_mesh(jax.devices()[:2], 2), 5)
    list(group.train())
    alone = cganalysis.open_store(family.out).train_loss(family.run)
    np.testing.assert_allclose(group.histories[1].losses, alone[:10], rtol=2e-4)
    assert group.histories[0].losses[0] != pytest.approx(alone[0], rel=1e-4)
    assert alone[-10:].mean() < 0.9 * alone[0]


def test_packing_changes_no_gradient(family):
    task, examples = family.task, np.array([0, 38, 5, 20, 1, 11, 30])
    assert ((one_batch(task, examples).indices >= 0).sum(-1) > 1).any()
    apart = Batch(examples, np.arange(7)[:, None], packing.RowShape(*task.corpus.sizes.max(0).tolist(), 1))
    _, found = loss_and_gradients(task, family.params, examples)
    expected = jax.jit(jax.grad(task.loss))(family.params, task.data, apart, jax.random.key(0))
    assert relative_error(found, expected) < 1e-4


def test_scores_and_predictions_are_those_of_plain_decoding(family):
    task, stored = family.task, cganalysis.open_store(family.out).examples(family.run)
    rows = task.sets.scored["gen"]
    limits = compute_output_limit(
        task.corpus.target.lengths[rows], task.corpus.target.lengths[task.corpus.dataset.pool].max(), 40
    )
    outputs = plain_greedy(task, task.data.variables(family.params)["params"], rows, limits)
    texts = [task.corpus.tokenizer.decode(output) for output in outputs]
    assert stored["em"].tolist() == list(map(exact_match, texts, stored["target"]))
    assert stored["ta"].tolist() == pytest.approx(list(map(token_accuracy, texts, stored["target"])))
    assert stored["prediction"].tolist() == texts
    printed = run(predict, family.out, *stored["source"], "--run", family.run).stdout.splitlines()
    assert all(found.startswith(text) for found, text in zip(printed, texts, strict=True))


def test_a_kill_resumes(family, tmp_path):
    crash_at(family.study, tmp_path, 50, *OFTEN, "--keep-weights")
    (checkpoint, _) = StoreWriter(tmp_path).checkpoints.usable()
    leaves = StoreWriter(tmp_path).checkpoints.load(checkpoint).leaves
    trained = sum(leaf.size for leaf in jax.tree.leaves(family.params))
    assert sum(leaf[0].size for leaf in leaves) == 3 * trained + 1
    assert trained == pytest.approx(family.cell.workload.trained_parameters, rel=0.15)
    family.study.launch(tmp_path, "--keep-weights")
    assert_identical(tmp_path, family.out)


@pytest.mark.parametrize("family", ["llama with LoRA"], indirect=True)
def test_twenty_lora_seeds_hold_one_copy_of_the_frozen_weights(family, monkeypatch):
    calls, frozen = [], sum(leaf.nbytes for leaf in jax.tree.leaves(family.task.frozen))
    monkeypatch.setattr("cgjax.engine.block.compiled_bytes", lambda *call: calls.append(call[:2]))
    lanes = [Lane(seed, np.arange(9), family.cell.recipe) for seed in range(20)]
    Group(family.task, lanes, make_mesh(jax.devices()[:1]), 1, lanes_per_block=20)
    compiled = calls[0][0].lower(*calls[0][1]).compile()
    own = 20 * 12 * family.cell.workload.trained_parameters
    tokens = sum(leaf.nbytes for leaf in jax.tree.leaves(family.task.data[:2]))
    assert frozen < compiled.memory_analysis().argument_size_in_bytes - own - tokens < 2 * frozen
    assert "f32[20,300,16]" not in compiled.as_text()
    Group(family.task, lanes, make_mesh(jax.devices()[:1]), 1)._blocks[1][1].warm_up(0)
    assert calls[1][1][0].frozen["embedding"] is calls[2][1][0].frozen["embedding"]
