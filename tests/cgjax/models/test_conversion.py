"""Every tensor of a checkpoint is used, or refused by name."""

import shutil

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cgjax.commands.export import export
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from tests.support.saved_models import built, keep, run
from tests.support.t5x import save_t5x, t5x_target

NAMES = "shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head"


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tied")
    kept = keep(folder / "store", save_t5x(folder / "t5x", t5x_target(gated=False)))
    run(export, kept.store, "--out", folder / "model")
    return folder / "model", kept.params


def resaved(source, folder, change):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    tensors = load_file(source / "model.safetensors")
    table = tensors.pop("shared.weight")
    save_file(
        tensors | {f"{name}.weight": value for name, value in change(table).items()}, folder / "model.safetensors"
    )
    return open_model(Model(name=str(folder)))


@pytest.mark.parametrize("names", [*zip(NAMES), NAMES[1:], NAMES])
def test_any_copy_of_a_tied_table_serves(tied, tmp_path, names):
    model, params = built(resaved(tied[0], tmp_path, lambda table: dict.fromkeys(names, table)))
    assert model.arch.tied
    jax.tree.map(np.testing.assert_array_equal, params, tied[1])


@pytest.mark.parametrize("extra", ["encoder.embed_tokens", "encoder.block.0.adapter.up", "classifier"])
def test_a_tensor_without_a_use_is_refused_before_the_model_is_built(tied, tmp_path, extra):
    family = resaved(tied[0], tmp_path, lambda table: {"shared": table, extra: table + 1})
    with pytest.raises(InputError, match=f"{extra}.weight"):
        family.fit([], {})
