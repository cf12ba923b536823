"""A transformer from scratch in PyTorch, written from the manual's account of the `[model]` keys.

It takes one example at a time, and knows nothing of packing or of prompts: a decoder reads one plain sequence.
"""

import math

import numpy as np
import torch
from flax.traverse_util import flatten_dict, unflatten_dict
from torch.nn import functional
from transformers.models.t5.modeling_t5 import T5Attention


class TorchTransformer:
    def __init__(self, keys, params, epsilon):
        """`keys` are those of `[model]`, with `name`, `layers`, `width`, `heads` and `norm` among them."""
        self.keys, self.epsilon = keys, epsilon
        self.positions = keys.get("positions", "learned")
        flat = flatten_dict(params, sep="/")
        self.weights = {path: torch.tensor(np.asarray(array), requires_grad=True) for path, array in flat.items()}

    def gradients(self):
        """A parameter that the twin never read has no gradient, and fails here."""
        return unflatten_dict({path: weight.grad.numpy() for path, weight in self.weights.items()}, sep="/")

    def logits(self, source, target):
        """Return the logits of each of the target's tokens."""
        x = self.hidden_states(source, target)[1][-1]
        if self.keys.get("dense_head", self.keys["norm"] == "post" and self.keys["name"] != "decoder"):
            x = self._activate(self._linear("head", x, self.keys.get("biases") != "none"))
            x = x if self.keys["norm"] == "none" else self._norm("head_norm", x)
        table = self.weights["embedding" if self.keys.get("tied", True) else "output_embedding"]
        return functional.linear(x, table, self.weights["output_bias"] if self._has_biases else None)

    def hidden_states(self, source, target):
        if self.keys["name"] == "decoder":
            states = self._stack("decoder", "embedding", [*source, *target[:-1]])
            return [x[: len(source)] for x in states], [x[len(source) - 1 :] for x in states]
        table = "embedding" if self.keys.get("shared_embeddings") else "source_embedding"
        encoded = self._stack("encoder", table, source)
        return encoded, self._stack("decoder", "embedding", [0, *target[:-1]], encoded[-1])

    @property
    def _has_biases(self):
        return self.keys.get("biases", "all") == "all"

    def _stack(self, side, table, tokens, encoded=None):
        x = self.keys.get("embedding_scale", 1) * self.weights[table][torch.tensor(tokens)]
        if self.positions == "learned":
            x = x + self.keys.get("position_scale", 1) * self.weights[f"{side}/positions"][: len(x)]
        if self.positions == "sinusoidal":
            angles = self._angles(len(x), x.shape[1], 10_000)
            x = x + self.keys["position_scale"] * torch.cat([angles.sin(), angles.cos()], 1)
        states = [self._norm(f"{side}/norm", x) if self.keys["norm"] == "post" else x]
        for index in range(self.keys["layers"]):
            layer = f"{side}/layers_{0 if self.keys.get('shared_layers') else index}"
            x = self._residual(f"{layer}/attention", self._self_attention, states[-1])
            if encoded is not None:
                x = self._residual(f"{layer}/cross_attention", self._cross_attention, x, encoded)
            states.append(self._residual(f"{layer}/feed_forward", self._feed_forward, x))
        if self.keys["norm"] == "pre":
            states[-1] = self._norm(f"{side}/norm", states[-1])
        return states

    def _residual(self, path, sublayer, x, *more):
        norm = f"{path}_residual/norm"
        x = x + sublayer(path, self._norm(norm, x) if self.keys["norm"] == "pre" else x, *more)
        return self._norm(norm, x) if self.keys["norm"] == "post" else x

    def _self_attention(self, path, x):
        side = path.split("/")[0]
        bias = torch.zeros(len(x), len(x))
        if side == "decoder":
            bias = torch.full_like(bias, -math.inf).triu(1)
        if self.positions == "relative":
            offsets = torch.arange(len(x)) - torch.arange(len(x))[:, None]
            buckets = T5Attention._relative_position_bucket(offsets, bidirectional=side == "encoder")
            bias = bias + 16 * self.weights[f"{side}/relative_bias/table"][:, buckets]
        projected = self._linear(f"{path}/query_key_value", x, self._has_biases).chunk(3, 1)
        return self._attend(path, *projected, bias, self.positions == "rotary")

    def _cross_attention(self, path, x, encoded):
        queries = self._linear(f"{path}/query", x, self._has_biases)
        keys, values = self._linear(f"{path}/key_value", encoded, self._has_biases).chunk(2, 1)
        return self._attend(path, queries, keys, values, None, self.keys.get("rotary_cross_attention"))

    def _attend(self, path, queries, keys, values, bias, rotary):
        queries, keys, values = (
            x.unflatten(1, (self.keys["heads"], -1)).transpose(0, 1) for x in (queries, keys, values)
        )
        if rotary:
            queries, keys = self._rotate(queries), self._rotate(keys)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
        return self._linear(f"{path}/out", mixed.transpose(0, 1).flatten(1), self._has_biases)

    def _rotate(self, x):
        angles = self._angles(*x.shape[1:], self.keys.get("rotary_theta", 10_000))
        turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], -1)

    def _angles(self, length, width, theta):
        return torch.arange(length)[:, None] * theta ** (-torch.arange(0, width, 2) / width)

    def _feed_forward(self, path, x):
        has_bias = self.keys.get("biases") != "none"
        hidden = self._activate(self._linear(f"{path}/up", x, has_bias))
        if self.keys.get("activation", "").endswith("glu"):
            hidden = hidden * self._linear(f"{path}/linear", x, has_bias)
        return self._linear(f"{path}/down", hidden, has_bias)

    def _activate(self, x):
        named = {"relu": functional.relu, "gelu": functional.gelu, "geglu": functional.gelu, "swiglu": functional.silu}
        return named[self.keys.get("activation", "relu")](x)

    def _linear(self, path, x, has_bias):
        return functional.linear(
            x, self.weights[f"{path}/kernel"].T, self.weights[f"{path}/bias"] if has_bias else None
        )

    def _norm(self, path, x):
        scale, bias = self.weights[f"{path}/scale"], self.weights[f"{path}/bias"]
        return functional.layer_norm(x, x.shape[1:], scale, bias, self.epsilon)
