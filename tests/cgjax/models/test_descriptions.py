"""A run's record describes the architecture that it used, and its weights start as the description says."""

import jax
import numpy as np
import pytest

from cgjax.models.families.transformer import TransformerSettings
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from tests.support.language_models import save_language_model
from tests.support.saved_models import rows

CHANGES = {
    "tokens": "characters",
    "layers": 3,
    "width": 64,
    "heads": 2,
    "hidden": 96,
    "positions": "none",
    "shared_layers": True,
    "norm": "pre",
    "activation": "swiglu",
    "biases": "none",
    "tied": False,
    "shared_embeddings": True,
    "dense_head": False,
    "init": "small",
    "init_scale": 2.0,
    "embedding_scale": 2.0,
    "position_scale": 2.0,
    "rotary_theta": 500.0,
    "rotary_cross_attention": True,
    "drop_embeddings": False,
    "drop_attention": False,
    "drop_hidden": True,
}


def describe(**keys):
    family = open_model(Model(**keys))
    return family.describe(family.fit(["a b"], {})[1])


@pytest.mark.parametrize("key", sorted(TransformerSettings.model_fields.keys() - {"name", "pretrained", "max_length"}))
def test_every_key_shows(key):
    keys = {"name": "transformer", "positions": "rotary" if key.startswith("rotary") else "learned"}
    assert describe(**keys | {key: CHANGES[key]}) != describe(**keys)


def test_a_default_is_described_as_the_model_has_it():
    decoder = describe(name="decoder")
    assert decoder == describe(name="decoder", norm="pre", layers=2, hidden=512, activation="relu", dense_head=False)
    assert decoder["norm"] != describe(name="transformer")["norm"]
    assert "GELU" in describe(name="transformer-4m")["feed_forward"]


def test_a_pretrained_model_is_described_from_its_config(tmp_path):
    parts = describe(name=str(save_language_model(tmp_path / "model", "qwen2", ["a"])), lora_rank=3)
    assert all(name in parts[part] for part, name in {"kind": "Qwen2", "feed_forward": "24", "adapters": "3"}.items())


@pytest.mark.parametrize(
    ("init", "kernel_sd", "table_sd"),
    # Cutting a normal at two SDs leaves 0.88 of its SD.
    [("bert", 0.02, 0.02), ("width", 1 / 8, 1 / 8), ("small", 0.88 * (2 / 320) ** 0.5, 0.1 / 3**0.5)],
)
def test_weights_are_drawn_at_the_stated_size(init, kernel_sd, table_sd):
    family = open_model(Model(name="decoder", layers=1, width=64, init=init, init_scale=3))
    network = family.network(family.shape.with_vocabulary(200), np.float32, None)

    @jax.jit
    def draw():
        params = network.init(jax.random.key(0), rows([0]), rows([0]))["params"]
        return params["decoder"]["layers_0"]["feed_forward"]["down"]["kernel"], params["embedding"]

    assert [float(np.std(array)) for array in draw()] == pytest.approx([3 * kernel_sd, 3 * table_sd], rel=0.03)
