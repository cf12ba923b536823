"""Every kind of model is saved whole, and a failure to save or to export one is named."""

import json
import resource
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from safetensors.numpy import load_file, save_file

import cganalysis
import cgjax
from cgjax.commands.export import export
from cgjax.commands.predict import predict
from cgjax.config import grid
from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.errors import InputError, LaunchError
from cgjax.inference import saved_model
from cgjax.models.architecture import Architecture
from cgjax.models.masked import MaskedModel
from cgjax.models.policies import resnet
from cgjax.models.policies.network import Policy
from cgjax.models.protocol import PolicyArchitecture
from cgjax.planning.prepare import prepare
from cgjax.store.writer import StoreWriter
from cgjax.tasks.imitation.task import Imitation
from cgjax.tasks.masked.task import Masked
from tests.support.language_models import save_language_model
from tests.support.saved_models import MICRO, keep, model_file, run

TRAIN = "[train]\nupdates = 5\nbatch_size = 4\nlearning_rate = 0.01\nwarmup = 0\ncurve_points = 0\n"
STUDIES = {
    "masked": "[data]\ntrain = 'train.tsv'\neval = 'eval.tsv'\n"
    "[model]\nname = 'bert-tiny'\nlayers = 1\nwidth = 8\nhidden = 8\n",
    "imitation": "[data]\nname = 'tabletop'\neval_limit = 8\n[select]\nn_unique = 8\n[model]\nname = 'policy-state'\n",
}


def write_grid(folder, text):
    (folder / "train.tsv").write_text("".join(f"the w{at} is here\tx\n" for at in range(8)))
    (folder / "eval.tsv").write_text("".join(f"here is the w{at}\tx\n" for at in range(8)))
    (folder / "grid.toml").write_text(f"seeds = [1]\n{text}{TRAIN}")
    return str(folder / "grid.toml")


@pytest.mark.slow
@pytest.mark.parametrize("task", STUDIES)
def test_a_saved_model_that_writes_no_text_gives_its_runs_loss_again(tmp_path, task):
    path = write_grid(tmp_path, STUDIES[task])
    cgjax.run(path, tmp_path / "out")  # A stored run is trained again for its weights.
    (result,) = cgjax.run(path, tmp_path / "out", keep_weights=True).itertuples()
    folder, workload = tmp_path / "out" / "weights" / result.run, prepare(grid.load(path))[0].workload
    record = json.loads((folder / "model.json").read_text())
    if task == "masked":
        rebuilt = Masked(workload, MaskedModel(Architecture(**record["architecture"])))
        assert record["words"] == [piece.strip() for piece in workload.corpus.tokenizer.pieces[2:]]
    else:
        rebuilt = Imitation(workload, Policy(PolicyArchitecture(**record["architecture"])), None)
    params = jax.tree.map(lambda leaf: leaf[None], unflatten_dict(load_file(folder / "weights.safetensors"), sep="/"))
    (outcome,) = rebuilt.score(params, Placement(make_mesh(jax.devices()[:1]), 1), {0: np.arange(8)})
    scored = outcome.sets["gen"]
    assert scored.loss.sum() / scored.tokens.sum() == pytest.approx(result.loss, rel=1e-4)
    for command, arguments in ((predict, ["the"]), (export, ["--out", tmp_path / "exported"])):
        with pytest.raises(saved_model.WritesNoText, match=task):
            run(command, folder, *arguments)


@pytest.mark.slow
def test_evaluate_scores_the_runs_that_write_text_in_a_store_that_has_others(study, tmp_path):
    path = write_grid(tmp_path, STUDIES["masked"] + "[sweep]\n'model.name' = ['bert-tiny', 'tiny']\n")
    cgjax.run(path, tmp_path / "out", keep_weights=True)
    done = study.command("evaluate", tmp_path / "out", "--eval", tmp_path / "eval.tsv", "--name", "again")
    results = cganalysis.open_store(tmp_path / "out").results()
    assert (done.returncode, results.dropna(subset="again_em")["model.name"].tolist()) == (0, ["tiny"])


def test_a_policy_is_kept_with_its_frozen_encoder(tmp_path):
    study = STUDIES["imitation"].replace("state'", "resnet'\npretrained = false")
    (cell,) = prepare(grid.load(write_grid(tmp_path, study)))
    saved_model.write(tmp_path, cell.workload, {"layer": {"kernel": np.ones((2, 3), "f").T}})
    encoder = load_file(tmp_path / saved_model.ENCODER)
    layers = [resnet.Convolution(encoder[f"{at}/kernel"], encoder[f"{at}/bias"]) for at in range(len(encoder) // 2)]
    jax.tree.map(np.testing.assert_array_equal, layers, resnet.untrained())
    assert load_file(weights := tmp_path / saved_model.WEIGHTS)["layer/kernel"].shape == (3, 2)
    assert weights.stat().st_mode == (tmp_path / saved_model.RECORD).stat().st_mode


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # An import would leave half a .pyc behind.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_weights_that_do_not_fit_on_the_disk_give_the_message_for_a_full_disk(tmp_path):
    name = model_file(tmp_path, MICRO)
    saved = keep(tmp_path / "store", name)
    with pytest.raises(LaunchError, match="File too large"), StoreWriter(tmp_path / "out").writing(), room_for(2000):
        keep(tmp_path / "full", name)
    with pytest.raises(InputError, match="File too large"), room_for(2000):
        run(export, saved.store, "--out", tmp_path / "exported")
    assert not (tmp_path / "exported").exists()


def test_adapters_whose_base_has_changed_are_neither_exported_nor_used(tmp_path):
    base = save_language_model(tmp_path / "base", "gpt2", ["a b c"])
    saved = keep(tmp_path / "store", base, lora_rank=2)
    tensors = load_file(base / "model.safetensors")
    save_file({name: 2 * tensor for name, tensor in tensors.items()}, base / "model.safetensors")
    for command, arguments in ((predict, ["a"]), (export, ["--out", tmp_path / "exported"])):
        with pytest.raises(InputError, match="other files"):
            run(command, saved.store, *arguments)
    assert not (tmp_path / "exported").exists()
