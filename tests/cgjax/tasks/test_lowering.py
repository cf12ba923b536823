"""The training and decoding programs lower for CUDA and TPU, which shows that they use nothing of the CPU's alone."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.mesh import make_mesh
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.placement import Placement
from cgjax.engine.update import InitState, RunConstants, Step, TrainSteps
from cgjax.tasks.seq2seq.beam_search import BeamSearch
from cgjax.tasks.seq2seq.buckets import Bucket
from cgjax.tasks.seq2seq.decoding import GREEDY
from cgjax.tasks.seq2seq.generation import Generate, Queue
from cgjax.tasks.seq2seq.verify import Verify
from tests.support.builders import MICRO, make_task, scan_corpus


@pytest.mark.parametrize(("platform", "style", "strategy"), [("cuda", "t5", GREEDY), ("tpu", "bert", BeamSearch(2))])
def test_bf16_programs_lower(platform, style, strategy, monkeypatch):
    monkeypatch.setattr("cgjax.engine.placement.compiler_options", lambda *_, **__: ())
    monkeypatch.setattr(Placement, "platform", platform)
    task = make_task(scan_corpus(), replace(MICRO, style=style, max_length=64), dropout=0.1, dtype=jnp.bfloat16)
    keys, ones = np.zeros((2, 2), np.uint32), np.ones((2, 1), np.float32)
    state = jax.eval_shape(jax.vmap(InitState(task, Optimizer(), with_bf16_params=False), (None, 0)), None, keys)
    batch = task.collate(np.arange(16).reshape(2, 1, 8))
    steps, constants = Step(batch, ones.astype(np.int32), ones, ones > 0), RunConstants(keys, *ones.T[[0, 0]])
    queue = Queue(*np.zeros((2, 2, 32), np.int32))
    placement = Placement(make_mesh(jax.devices()[:4], 2), 2)
    state = jax.tree.map(lambda leaf, at: leaf.update(sharding=at), state, placement.state_shardings(state))
    programs = {
        placement.jit_training(TrainSteps(task, Optimizer())): (task.data, state, constants, steps),
        placement.jit_evaluation(Verify(task.model)): (task.data, state.params, jax.tree.map(lambda x: x[:, 0], batch)),
        placement.jit_evaluation(Generate(task.model, Bucket(16, 64), 8, (1,), strategy)): (
            task.data,
            state.params,
            queue,
        ),
    }
    for program, arguments in programs.items():
        exported = jax.export.export(jax.jit(program), platforms=[platform])(*arguments)
        text = exported.mlir_module()
        assert exported.platforms == (platform,)
        assert "bf16" in text
        assert "callback" not in text
