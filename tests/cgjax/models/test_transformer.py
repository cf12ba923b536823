from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.models.architecture import PRESETS
from cgjax.models.transformer import Transformer
from tests.support.builders import MICRO, make_task, padded_rows, scan_corpus, trained

COGS_WORDS = 830


@pytest.mark.parametrize(("name", "millions"), [("tiny", 0.34), ("transformer-4m", 4.3), ("transformer-12m", 12.7)])
def test_preset_sizes(name, millions):
    arch, rows = PRESETS[name].with_vocabulary(COGS_WORDS), padded_rows([[1]])
    shapes = jax.eval_shape(Transformer(arch).init, jax.random.key(0), rows, rows)
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert count == pytest.approx(millions * 1e6, rel=0.03)
    assert arch.parameters == pytest.approx(count, rel=0.02)


@pytest.mark.slow
def test_bf16_training_follows_fp32_and_keeps_fp32_weights():
    task = make_task(scan_corpus(), MICRO, dropout=0.1)
    half = trained(replace(task, model=Transformer(task.model.arch, jnp.bfloat16)), [1])
    found, expected = half.histories[0].losses, trained(task, [1]).histories[0].losses
    assert found != expected
    np.testing.assert_allclose(found, expected, rtol=0.02)
    assert {leaf.dtype for leaf in jax.tree.leaves(half.params())} == {np.dtype("float32")}
    assert np.isfinite(half.score()[0].sets["gen"].loss).all()
