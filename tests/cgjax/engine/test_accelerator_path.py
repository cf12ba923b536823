"""The forms of the model that an accelerator runs, run on the CPU and compared with the CPU's own."""

import copy
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.cpu import tracing_for
from cgjax.engine.placement import Placement
from tests.support.builders import MICRO, make_group, make_task, relative_error, scan_corpus

KEY = jax.random.key(0)
ARCH = replace(MICRO, hidden=64, max_length=64)


def gradients_of_two_lanes(task):
    params = jax.jit(jax.vmap(task.init_params))(jax.random.split(KEY))
    batch = jax.tree.map(lambda leaf: leaf[:, 0], task.collate(np.arange(16).reshape(2, 1, 8) * 1000))

    def one(params, batch):
        return jax.value_and_grad(task.loss)(params, jax.device_put(task.data), batch, KEY, task.cast_params(params))

    return jax.jit(jax.vmap(one))(params, batch)


@pytest.mark.parametrize("style", ["t5", "bert"])
def test_an_accelerators_gradients_in_bf16_are_the_cpus_in_fp32(style):
    tasks = (
        make_task(scan_corpus(), replace(ARCH, style=style), dropout=0.2, dtype=d) for d in ("float32", "bfloat16")
    )
    expected_loss, expected = gradients_of_two_lanes(next(tasks))
    with tracing_for("gpu"):
        loss, gradients = gradients_of_two_lanes(next(tasks))
    np.testing.assert_allclose(loss, expected_loss, rtol=3e-3)
    assert 0 < relative_error(gradients, expected) < 0.06


def test_the_rounded_weights_are_not_saved_and_follow_the_others(monkeypatch):
    monkeypatch.setattr(Placement, "platform", "gpu")
    task = make_task(scan_corpus(), ARCH, dropout=0.1, dtype=jnp.bfloat16)
    task.packer.buckets = lambda _, buckets=task.packer.buckets: buckets(10**4)[2:]  # One shape, so one compilation.
    whole = make_group(task, [1, 2], together=True)
    next(whole.train())
    snapshot = copy.deepcopy(whole.snapshot())
    assert {leaf.dtype.name for leaf in snapshot.leaves} == {"float32", "int32"}
    resumed = make_group(task, [1, 2], together=True, snapshot=snapshot)
    for group in (whole, resumed):
        list(group.train())
    assert resumed.histories == whole.histories
    assert relative_error(resumed.params(), whole.params()) == 0
