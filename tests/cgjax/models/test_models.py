from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.models.architecture import PRESETS
from cgjax.models.dropout import Dropout, combine
from cgjax.models.transformer import Transformer
from tests.support.builders import MICRO, make_task, padded_rows, scan_corpus, trained

COGS_WORDS = 830
TOKENS, COLUMNS = 1024, 512


@pytest.mark.parametrize(("name", "millions"), [("tiny", 0.34), ("transformer-4m", 4.3), ("transformer-12m", 12.7)])
def test_preset_sizes(name, millions):
    arch, rows = PRESETS[name].with_vocabulary(COGS_WORDS), padded_rows([[1]])
    shapes = jax.eval_shape(Transformer(arch).init, jax.random.key(0), rows, rows)
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert count == pytest.approx(millions * 1e6, rel=0.03)
    assert arch.parameters == pytest.approx(count, rel=0.02)


def test_bf16_training_follows_fp32_and_keeps_fp32_weights():
    task = make_task(scan_corpus(), MICRO, dropout=0.1)
    half = trained(replace(task, model=Transformer(task.model.arch, jnp.bfloat16)), [1])
    found, expected = half.histories[0].losses, trained(task, [1]).histories[0].losses
    assert found != expected
    np.testing.assert_allclose(found, expected, rtol=0.02)
    assert {leaf.dtype for leaf in jax.tree.leaves(half.params())} == {np.dtype("float32")}
    assert np.isfinite(half.score()[0]["gen"].loss).all()


def mask(key=1, site="a", rate=0.1):
    keys = combine(jnp.uint32(key), jnp.arange(TOKENS))[None]
    return np.asarray(Dropout(rate, keys).features(jnp.ones((1, TOKENS, COLUMNS)), site))[0]


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    values = mask(rate=rate)
    np.testing.assert_allclose(np.unique(values), [0, 1 / (1 - rate)])
    assert abs((values == 0).mean() - rate) < 4 * np.sqrt(rate * (1 - rate) / values.size)


def test_dropout_masks_are_independent():
    """Correlations between keys, sites, tokens and columns are no larger than chance makes them."""
    base = mask()
    for other in (mask(key=2), mask(site="b"), np.roll(base, 1, 0), np.roll(base, 1, 1)):
        assert abs(np.corrcoef(base.ravel(), other.ravel())[0, 1]) < 4 / np.sqrt(base.size)
    for matrix in (base, base.T):
        scores = np.corrcoef(matrix)[np.triu_indices(len(matrix), 1)] * np.sqrt(matrix.shape[1])
        assert scores.std() == pytest.approx(1, abs=0.02)
        assert np.abs(scores).max() < 6.5


def test_attention_dropout_differs_by_head_and_key():
    keys = combine(jnp.uint32(1), jnp.arange(TOKENS))[None]
    keep = Dropout(0.5, keys).attention_mask(4, jnp.arange(16)[None], "a")
    columns = np.asarray(keep)[0].swapaxes(1, 2).reshape(64, TOKENS)
    assert np.abs(np.corrcoef(columns)[np.triu_indices(64, 1)]).max() < 5 / np.sqrt(TOKENS)
