"""A user's network is refused if verifying the gold would not give its greedy scores."""

import numpy as np
import pytest

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.seq2seq import soundness
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from tests.support.saved_models import EXAMPLES, MICRO, model_file

GATED = """
import flax.linen as nn, jax, jax.numpy as jnp
from cgjax.models.transformer import Transformer
class Mine(Transformer):
    def setup(self):
        super().setup()
        self.gate = self.param("gate", nn.initializers.zeros, ())
    def decode(self, target, *others, **named):
        x, cache = super().decode(target, *others, **named)
        own = (target.segments[:, :, None] == target.segments[:, None]) & jnp.tri(x.shape[1], dtype=bool)
        return x + jax.nn.relu(self.gate) * {}, cache
"""


def check(folder, change):
    family = open_model(Model(name=str(model_file(folder, MICRO + GATED.format(change)))))
    soundness.check(Seq2SeqWorkload.of(Dataset("micro", {"train": EXAMPLES, "gen": EXAMPLES}, np.arange(3)), family))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("jnp.roll(x, -1, 1)", "is not causal"),
        pytest.param("x.cumsum(1)", "leaks between the examples", marks=pytest.mark.slow),
        pytest.param("x.mean(0)", "leaks between the examples", marks=pytest.mark.slow),
        pytest.param("(own @ x)", "decodes a token at a time", marks=pytest.mark.slow),
    ],
)
def test_a_leak_behind_a_shut_gate_is_found(tmp_path, change, fault):
    with pytest.raises(InputError, match=fault):
        check(tmp_path, change)


def test_a_sound_subclass_passes(tmp_path):
    assert check(tmp_path, "jnp.tanh(x)") is None
