"""The transformers from scratch against an independent one in PyTorch, for each of their options."""

from functools import partial

import jax
import numpy as np
import pytest

from cgjax.engine.cpu import tracing_for
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from tests.support.builders import padded_rows, relative_error

pytestmark = pytest.mark.reference

WOLD = {"name": "transformer", "norm": "pre", "activation": "geglu", "tied": False, "init": "small"}
NANDA = {"name": "decoder", "layers": 1, "norm": "none", "tied": False, "biases": "feed_forward", "init": "width"}
MODELS = {
    "Nanda": NANDA,
    "Wold": WOLD | {"positions": "sinusoidal", "embedding_scale": 2.0, "position_scale": 1.0},
    "Wold rotary": WOLD | {"positions": "rotary", "rotary_theta": 1000.0, "rotary_cross_attention": True},
    "rotary": {"name": "decoder", "norm": "pre", "positions": "rotary", "activation": "swiglu", "biases": "none"},
    "relative": {"name": "decoder", "norm": "post", "positions": "relative", "shared_layers": True},
    "no positions": {"name": "decoder", "norm": "pre", "positions": "none", "activation": "gelu", "dense_head": True},
    "one table": {"name": "transformer", "norm": "post", "shared_embeddings": True, "position_scale": 0.5},
}
SOURCES = [[2, 3, 4, 1], [5, 1], [6, 7, 2, 8, 3, 1], [1]]
TARGETS = [[4, 1], [8, 7, 7, 2, 1], [3], [5, 6, 1]]
INPUTS = [[0, *target[:-1]] for target in TARGETS]


def build(name):
    """Return the network, parameters of which none is zero or one, and the twin."""
    from tests.support.torch_transformer import TorchTransformer

    keys = {"layers": 2, "width": 16, "heads": 2} | MODELS[name]
    family = open_model(Model(**keys))
    _, arch = family.fit(["a b c d e f g"], {})
    network, rng = family.network(arch, np.float32, None), np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), network.parameter_shapes())
    return network, params, TorchTransformer(keys, params, arch.epsilon)


def two_to_a_row(sequences):
    """The fuller row has no padding."""
    rows = [np.concatenate([np.stack([each, [index] * len(each), range(len(each))]) for index, each in pair], 1)
            for pair in (list(enumerate(sequences))[:2], list(enumerate(sequences))[2:])]  # fmt: skip
    packed = np.tile(np.array([0, -1, 0])[:, None, None], (1, 2, max(row.shape[1] for row in rows)))
    for index, row in enumerate(rows):
        packed[:, index, : row.shape[1]] = row
    return PackedTokens(*jax.numpy.array(packed))


@pytest.mark.parametrize(("platform", "unpadded"), [("cpu", True), ("gpu", False)])
@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients_are_pytorchs(name, platform, unpadded):
    import torch

    network, params, twin = build(name)
    expected = torch.cat([twin.logits(*pair) for pair in zip(SOURCES, TARGETS, strict=True)])
    torch.nn.functional.cross_entropy(expected, torch.tensor(np.concatenate(TARGETS)), reduction="sum").backward()
    source, target, labels = (two_to_a_row(side) for side in (SOURCES, INPUTS, TARGETS))
    if unpadded:
        source, target, labels = (side.unpadded(16) for side in (source, target, labels))

    def loss(params):
        losses = network.apply({"params": params}, source, target, labels.tokens, method="losses")
        return (losses * (target.segments >= 0)).sum(), network.apply({"params": params}, source, target)

    with tracing_for(platform):
        gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(params)
    np.testing.assert_allclose(logits[target.segments >= 0], expected.detach(), atol=1e-4, rtol=1e-4)
    assert relative_error(gradients, twin.gradients()) < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_hidden_states_and_cached_steps_are_pytorchs(name):
    network, params, twin = build(name)
    source, target = padded_rows(SOURCES), padded_rows(INPUTS)
    found = jax.jit(network.hidden_states)({"params": params}, source, target)
    for row, pair in enumerate(zip(SOURCES, TARGETS, strict=True)):
        for ours, theirs in zip(found, twin.hidden_states(*pair), strict=True):
            for layer, expected in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(layer[row, : len(expected)], expected.detach(), atol=1e-4, rtol=1e-4)

    apply = partial(network.apply, {"params": params})
    memory, cache = jax.jit(partial(apply, method="encode"))(source), network.empty_cache(len(SOURCES), 8)
    step = jax.jit(partial(apply, method="decode"))
    for position in range(len(TARGETS[1])):
        column = PackedTokens(*(array[:, position, None] for array in target[:3]))
        state, cache = step(column, memory, cache=cache, start=position)
        np.testing.assert_allclose(state[1, 0], found.target[-1][1, position], atol=1e-4, rtol=1e-4)
