"""Each hand-written gradient, against automatic differentiation of the plain formula."""

import re
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cgjax.engine.compiling import COMPILER_OPTIONS
from cgjax.engine.cpu import tracing_for
from cgjax.models.kernels import attention
from cgjax.models.kernels.activations import dropped_relu
from cgjax.models.kernels.embedding import sum_by_id
from cgjax.models.kernels.norms import LayerNorm, RMSNorm
from cgjax.models.kernels.output import _sum_exp_in_one_pass, cross_entropy, shifted_logits, widen_table
from cgjax.models.masked import MaskedModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.models.transformer import NO_DROPOUT, Memory, Transformer
from cgjax.tasks.seq2seq.task import Seq2Seq
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from tests.support.builders import MICRO, make_task, relative_error, scan_corpus, teacher_forced
from tests.support.losses import batch_loss

KEY = jax.random.key(0)
EXAMPLES = np.array([3, 900, 16000, 3, 7000, 40, 12000, 1])
PRECISIONS = pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 1.5e-2)])


def normal(*shapes):
    """Values that bfloat16 holds exactly, so that every error comes from the function under test."""
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(jnp.bfloat16).astype(np.float32) for shape in shapes]


def value_and_gradients(function, *arguments):
    def run(*arguments):
        value, pull = jax.vjp(function, *arguments)
        return value, *pull(jnp.asarray(normal(value.shape)[0][::-1], value.dtype))

    return jax.jit(run)(*arguments)


def assert_same_derivatives(function, plain, arguments, tolerance):
    found, expected = (value_and_gradients(each, *arguments) for each in (function, plain))
    assert max(map(relative_error, found, expected)) < tolerance


@PRECISIONS
@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize(("platform", "keys"), [("gpu", 6), ("cpu", 6), ("cpu", 9)])
def test_attention_of_several_lanes(platform, keys, dtype, tolerance, rate):
    """With dropout, each row has a bias of its own."""
    lanes, rows, heads, queries, depth = 2, 3, 4, 5, 8
    biases = (lanes, rows, heads, queries, keys) if rate else (lanes, heads, queries, keys)
    memory = lanes, rows, heads, keys, depth
    arguments = normal((lanes, queries * rows, heads * depth), memory, memory[1:], biases)
    rng = np.random.default_rng(1)
    visible = (rng.random((rows, queries, keys)) < 0.6) | (np.arange(keys) == 0)
    keep = rng.random((rows, heads, queries, keys)) >= rate

    def fast(q, k, v, bias):
        operands = attention.Operands(*(x.astype(dtype) for x in (q, k, v)), bias, visible, keep if rate else None)
        return attention.attend(operands, rate, 0.5)

    def plain(q, k, v, bias):
        scores = 0.5 * jnp.einsum("qrhd,rhkd->rhqk", q.reshape(queries, rows, heads, depth), k) + bias
        weights = jax.nn.softmax(scores, where=visible[:, None]) * keep / (1 - rate)
        return jnp.einsum("rhqk,rhkd->qrhd", weights, v).reshape(q.shape)

    with tracing_for(platform):
        assert_same_derivatives(*(jax.vmap(each, (0, 0, None, 0)) for each in (fast, plain)), arguments, tolerance)


@PRECISIONS
def test_the_norm_even_where_its_scale_is_zero(dtype, tolerance):
    x, scale = normal((3, 7, 16), (16,))
    scale[:2] = 0, 1e-4
    norms = RMSNorm(1e-6, dtype), nn.RMSNorm(epsilon=1e-6)
    functions = (lambda x, scale, norm=norm: norm.apply({"params": {"scale": scale}}, x) for norm in norms)
    assert_same_derivatives(*functions, (100 * x, scale), tolerance)


def test_the_norm_with_its_factor_left_for_later():
    def later(x, scale):
        values, factor = RMSNorm(1e-6, jnp.bfloat16).apply({"params": {"scale": scale}}, x, for_dense=True)
        return values * factor

    def plain(x, scale):
        return nn.RMSNorm(epsilon=1e-6).apply({"params": {"scale": scale}}, x)

    x, scale = normal((3, 7, 16), (16,))
    with tracing_for("gpu"):
        assert_same_derivatives(later, plain, (100 * x, scale), 1e-2)


def test_the_layer_norm_far_from_zero():
    x, scale, bias = normal((3, 7, 24), (24,), (24,))
    norms = LayerNorm(1e-12), nn.LayerNorm(epsilon=1e-12, use_fast_variance=False)
    functions = (lambda x, s, b, norm=norm: norm.apply({"params": {"scale": s, "bias": b}}, x) for norm in norms)
    assert_same_derivatives(*functions, (x + 30, scale, bias), 1e-5)


def test_relu_with_its_dropout():
    (x,), keep = normal((3, 5, 64)), np.random.default_rng(1).random((3, 5, 64)) > 0.3
    assert_same_derivatives(lambda x: dropped_relu(x, keep, 0.3), lambda x: nn.relu(x) * keep / 0.7, (x,), 1e-6)
    assert np.isnan(dropped_relu(x * np.nan, keep, 0.3)[keep]).all()


@PRECISIONS
@pytest.mark.parametrize("entries", [5, 200])
def test_summing_by_id_equals_a_scatter(dtype, tolerance, entries):
    (rows,), ids = normal((40, 8)), np.random.default_rng(0).choice([0, 1, 3, entries - 1], 40)
    expected = np.zeros((entries, 8))
    np.add.at(expected, ids, rows)
    np.testing.assert_allclose(sum_by_id(rows, ids, entries, dtype), expected, rtol=tolerance, atol=1e-6)


@pytest.mark.parametrize("style", ["t5", "bert", "masked"])
def test_no_gradient_is_scattered_on_a_gpu(style):
    task = make_task(scan_corpus(), replace(MICRO, style=style.replace("masked", "bert"), max_length=64), dropout=0.1)
    batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(EXAMPLES[None, None]))
    if style == "masked":
        model, rows = MaskedModel(task.model.arch), PackedTokens(*np.zeros((3, 1, 40), np.int32))
        params = jax.eval_shape(model.init, KEY, rows)
        loss, arguments = lambda params: model.apply(params, rows).sum(), (params,)
    else:
        loss, arguments = task.loss, (jax.eval_shape(task.init_params, KEY), task.data, batch, KEY)

    def float_scatters(platform):
        with tracing_for(platform):
            hlo = jax.jit(jax.grad(loss)).trace(*arguments).lower(lowering_platforms=(platform,)).as_text("hlo")
        return re.findall(r"= b?f\d+\[\S+ scatter\(", hlo)

    assert float_scatters("cpu")
    assert not float_scatters("cuda")


def test_a_cpu_keeps_every_matmul_of_a_bf16_update_in_bf16():
    """XLA silently widens a product whose operand has an unusual layout, which halves its speed."""
    task = make_task(scan_corpus(), MICRO, dropout=0.1, dtype=jnp.bfloat16, compact=True)
    batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(EXAMPLES[None, None]))
    lowered = jax.jit(jax.grad(task.loss)).lower(jax.eval_shape(task.init_params, KEY), task.data, batch, KEY)
    hlo = lowered.compile(COMPILER_OPTIONS["cpu"]).as_text()
    types = dict(re.findall(r"(%\S+) = (\w+)\[", hlo))
    operands = [types[left] for left, rest in re.findall(r" dot\((%\S+),(.*)", hlo) if "relative_bias" not in rest]
    assert len(operands) > 40
    assert set(operands) == {"bf16"}


@pytest.mark.parametrize("size", [1, 1e4])
def test_one_pass_over_the_logits_equals_two(size):
    logits = size * normal((6, 300))[0]
    logits[0, :100] = -np.inf
    peak, total = _sum_exp_in_one_pass(logits)
    np.testing.assert_allclose(peak + np.log(total), jax.nn.logsumexp(logits, -1), rtol=1e-6)


@PRECISIONS
@pytest.mark.parametrize("state", ["untrained", "converged", "diverged"])
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_the_fused_loss_with_logits_far_from_zero(platform, dtype, tolerance, state):
    x, table = normal((64, 32), (900, 32))
    labels = np.random.default_rng(1).integers(0, 900, 64)
    x = {"untrained": x / 4, "converged": table[labels] / 2, "diverged": 64 * x}[state]
    # Every logit gains 100, where bfloat16's steps are 0.5.
    x[:, 0], table[:, 0] = 100, 1

    def fused(x, table):
        return cross_entropy(shifted_logits(x, table, widen_table(table, dtype), labels).astype(jnp.float32), labels)

    def plain(x, table):
        return optax.softmax_cross_entropy_with_integer_labels(x @ table.T, labels)

    # At a loss in the thousands, bfloat16 rounds the largest logits by more than the gaps between them.
    with tracing_for(platform):
        assert_same_derivatives(fused, plain, (x, table), max(1e-4, tolerance * (10 if state == "diverged" else 1)))


class OwnLogits(Transformer):
    def logits(self, x):
        return jnp.tanh(super().logits(x))


class OwnCall(Transformer):
    def __call__(self, *arguments):
        return jnp.tanh(super().__call__(*arguments))


class OwnDecoder(Transformer):
    def decode(self, *arguments):
        x, cache = super().decode(*arguments)
        return jnp.tanh(x), cache


@pytest.mark.parametrize("subclass", [OwnLogits, OwnCall, OwnDecoder])
def test_the_loss_goes_through_a_subclass(subclass):
    task = make_task(scan_corpus(), MICRO)
    task = replace(task, model=subclass(task.model.arch))
    params = jax.jit(task.init_params)(KEY)
    source, inputs, gold = teacher_forced(task.corpus, EXAMPLES)
    logits = jax.jit(task.model.apply)({"params": params}, source, inputs)
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens).mean(where=gold.segments >= 0)
    found = batch_loss(task, params, EXAMPLES)
    assert float(found) == pytest.approx(float(expected), rel=1e-5)


class Copying(Transformer):
    """Builds its memory by hand, and relies on each target being in its source's row."""

    def encode(self, source, dropout=NO_DROPOUT):
        encoded, _ = self.encoder(self.embedding[source.tokens], source, dropout)
        layers = [
            layer.cross_attention.project_keys_values(encoded, source.pad_indices) for layer in self.decoder.layers
        ]
        return Memory(source.padded(), layers)

    def decode(self, target, memory, *arguments):
        x, cache = super().decode(target, memory, *arguments)
        own = target.segments[:, :, None] == memory.source.segments[:, None, :]
        return x + own @ self.embedding[memory.source.tokens], cache


def test_a_subclass_that_relies_on_its_rows_keeps_them_on_a_cpu():
    plain = make_task(scan_corpus(), MICRO)
    model = Copying(plain.model.arch)
    family = open_model(Model(name="tiny"))
    family.build = lambda *_: (model, None)
    workload = Seq2SeqWorkload(plain.corpus.dataset, family, model.arch, plain.corpus, batch_size=8)
    task = Seq2Seq.of(workload, 0.0, jnp.float32, False, 10**9)
    params = jax.jit(task.init_params)(KEY)
    sources, inputs, gold = teacher_forced(task.corpus, EXAMPLES)
    logits = jax.jit(model.apply)({"params": params}, sources, inputs)
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens).mean(where=gold.segments >= 0)
    found = batch_loss(task, params, EXAMPLES)
    assert float(found) == pytest.approx(float(expected), rel=1e-5)
