"""Float32 is true float32 on an accelerator, in a user's own layers too. The programs are lowered, and not run."""

import re
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.mesh import make_mesh
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.placement import Placement
from cgjax.engine.update import InitState, RunConstants, Step, TrainSteps
from cgjax.models.transformer import Transformer
from tests.support.builders import MICRO, make_task, scan_corpus


class WithOwnLayer(Transformer):
    def setup(self):
        super().setup()
        self.own = nn.Dense(self.arch.width)

    def logits(self, x):
        return super().logits(self.own(x))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_matmuls_have_the_highest_precision_exactly_where_they_are_in_float32(dtype, monkeypatch):
    monkeypatch.setattr("cgjax.engine.placement.compiler_options", lambda *_, **__: ())
    task = make_task(scan_corpus(), MICRO)
    task = replace(task, model=WithOwnLayer(task.model.arch, dtype))
    keys, ones = np.zeros((1, 2), np.uint32), np.ones((1, 1), np.float32)
    state = jax.eval_shape(jax.vmap(InitState(task, Optimizer()), (None, 0)), None, keys)
    steps = Step(task.collate(np.arange(8).reshape(1, 1, 8)), ones.astype(np.int32), ones, ones > 0)
    program = Placement(make_mesh(jax.devices()[:1]), 1).jit_training(TrainSteps(task, Optimizer()))
    traced = program.trace(task.data, state, RunConstants(keys, ones[0], ones[0]), steps)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    matmuls = set(re.findall(r"dot_general.*precision = \[(\w+).*? : \(tensor<[\dx]*(\w+)>", text))
    assert matmuls == {("HIGHEST", "f32")} | ({("DEFAULT", "bf16")} if dtype == jnp.bfloat16 else set())
