"""A T5X checkpoint is read in every layout, and refused if a part is missing."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.text.tokenizer import END, START
from tests.support.saved_models import built, keep, rows
from tests.support.t5x import save_t5x, t5x_logits, t5x_target


class TestT5X:
    @pytest.mark.parametrize("gated", [False, True])
    def test_logits_are_those_of_the_checkpoint(self, tmp_path, gated):
        family = open_model(Model(name=str(save_t5x(tmp_path, target := t5x_target(gated)))))
        model, params = built(family)
        tokens, inputs = [4, 9, 12, 5, END], [START, 7, 7, 13]
        found = jax.jit(model.apply)({"params": params}, rows(tokens), rows(inputs))[0]
        np.testing.assert_allclose(found, t5x_logits(target, tokens, inputs), atol=1e-4)

    @pytest.mark.parametrize("form", ["orbax", "ocdbt", "zarr3"])
    def test_every_layout_is_the_same_model(self, tmp_path, form):
        target = {name: array.astype(jnp.bfloat16) for name, array in t5x_target(gated=False).items()}
        folders = save_t5x(tmp_path / "old", target), save_t5x(tmp_path / "new", target, form) / "checkpoint_1000"
        old, new = (open_model(Model(name=str(folder))) for folder in folders)
        assert old.hashes == new.hashes
        assert np.array_equal(new.checkpoint.tensors()["shared.weight"], target["token_embedder.embedding"])

    @pytest.mark.parametrize(
        ("removed", "message"),
        [
            ("checkpoint_1000/target.token_embedder.embedding/1.0", "not a whole T5X checkpoint"),
            ("checkpoint_1000/target.decoder.logits_dense.kernel", "lacks the parameter decoder.logits_dense"),
            ("tokenizer.json", "its vocabulary is not T5's"),
        ],
    )
    def test_a_part_that_was_not_copied_is_noticed(self, tmp_path, removed, message):
        path = save_t5x(tmp_path, t5x_target(gated=True)) / removed
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        with pytest.raises(InputError, match=message):
            keep(tmp_path / "store", tmp_path)

    def test_another_activation_is_refused(self, tmp_path):
        (tmp_path / "config.gin").write_text("network.T5Config.mlp_activations = ('silu', 'linear')\n")
        with pytest.raises(InputError, match="has the activations"):
            keep(tmp_path / "store", save_t5x(tmp_path, t5x_target(gated=True)))
