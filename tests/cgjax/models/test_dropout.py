from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.models import layers
from cgjax.models.dropout import Dropout, combine
from tests.support.builders import MICRO, make_task, scan_corpus

TOKENS, COLUMNS = 1024, 512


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


def test_layers_that_are_traced_as_one_keep_their_own_masks(monkeypatch):
    task = make_task(scan_corpus(), replace(MICRO, encoder_layers=2, decoder_layers=2), dropout=0.3)
    key, batch = jax.random.key(0), jax.tree.map(lambda leaf: leaf[0, 0], task.collate(np.arange(8)[None, None]))
    arguments = jax.jit(task.init_params)(key), task.data, batch, key
    as_one = jax.jit(lambda *arguments: task.loss(*arguments))(*arguments)
    monkeypatch.setattr(layers, "apply_layer", lambda layers, index, *inputs: layers[index](*inputs))
    assert jax.jit(lambda *arguments: task.loss(*arguments))(*arguments) == pytest.approx(float(as_one), rel=1e-6)
