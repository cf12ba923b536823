"""Converts between the tensors of a transformers T5 checkpoint and the parameters of `Transformer`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.weights.t5 import TransformersCheckpoint, transformers_config
from cgjax.models.weights.t5x import T5XCheckpoint

Checkpoint = TransformersCheckpoint | T5XCheckpoint


class Link(NamedTuple):
    """One of our parameters, and the tensors that are stacked to make it."""

    ours: str
    theirs: list[str]
    shape: tuple[int, ...]
    """The shape of each of their tensors."""
    transposed: bool = True


def load(checkpoint: Checkpoint) -> tuple[Architecture, dict[str, Any]]:
    try:
        return convert(checkpoint.architecture, checkpoint.tensors())
    except ValueError as error:
        raise InputError(
            f"The weights of '{checkpoint.name}' do not fit its architecture: {error}. Use a whole T5 "
            "encoder-decoder, as T5ForConditionalGeneration.save_pretrained or T5X writes it."
        ) from None


def convert(arch: Architecture, tensors: Mapping[str, np.ndarray]) -> tuple[Architecture, dict[str, Any]]:
    """Return the architecture, with `tied` taken from the tensors, and the parameters.

    transformers 5 writes `tie_word_embeddings: true` for every T5, so the configuration cannot tell.
    """
    from flax.traverse_util import unflatten_dict

    def take(name: str, shape: tuple[int, ...]) -> np.ndarray:
        found = tensors.get(f"{name}.weight")
        if found is None or found.shape != shape:
            state = "missing" if found is None else f"of shape {found.shape}, not {shape}"
            raise ValueError(f"{name}.weight is {state}")
        return found

    embedding, head = take("shared", (arch.vocab_size, arch.width)), tensors.get("lm_head.weight")
    arch = replace(arch, tied=arch.tied and (head is None or np.array_equal(head, embedding)))
    flat = {}
    for link in _links(arch):
        stacked = np.concatenate([take(name, link.shape) for name in link.theirs])
        flat[link.ours] = np.ascontiguousarray(stacked.T if link.transposed else stacked)
    return arch, unflatten_dict(flat, sep="/")


def to_transformers(arch: Any, params: Mapping[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the config.json and the tensors of a T5 with these parameters, which are given by their paths."""
    config, flat = transformers_config(arch), dict(params)
    if not config["tie_word_embeddings"]:
        # transformers scales the output only where it ties, so any other scale goes into the head itself.
        scale = arch.width**-0.5 if arch.scale_output else 1.0
        flat["output_embedding"] = scale * flat["embedding" if arch.tied else "output_embedding"]
    tensors: dict[str, np.ndarray] = {}
    for link in _links(replace(arch, tied=config["tie_word_embeddings"])):
        parts = np.split(flat[link.ours].T if link.transposed else flat[link.ours], len(link.theirs))
        tensors |= {f"{name}.weight": np.ascontiguousarray(part) for name, part in zip(link.theirs, parts, strict=True)}
    return config, tensors


def _links(arch: Architecture) -> Iterator[Link]:
    yield Link("embedding", ["shared"], (arch.vocab_size, arch.width), transposed=False)
    if not arch.tied:
        yield Link("output_embedding", ["lm_head"], (arch.vocab_size, arch.width), transposed=False)
    for side, depth in (("encoder", arch.encoder_layers), ("decoder", arch.decoder_layers)):
        yield Link(f"{side}/norm/scale", [f"{side}.final_layer_norm"], (arch.width,))
        bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        yield Link(f"{side}/relative_bias/table", [bias], (arch.buckets, arch.heads))
        sublayers = ["attention", *(["cross_attention"] if side == "decoder" else []), "feed_forward"]
        for index in range(depth):
            for place, sublayer in enumerate(sublayers):
                ours, theirs = (f"{side}/layers_{index}/{sublayer}", f"{side}.block.{index}.layer.{place}")
                yield Link(f"{ours}_residual/norm/scale", [f"{theirs}.layer_norm"], (arch.width,))
                if sublayer == "feed_forward":
                    theirs += ".DenseReluDense"
                    for name, part in ({"up": "wi_0", "linear": "wi_1"} if arch.gated else {"up": "wi"}).items():
                        yield Link(f"{ours}/{name}/kernel", [f"{theirs}.{part}"], (arch.hidden, arch.width))
                    yield Link(f"{ours}/down/kernel", [f"{theirs}.wo"], (arch.width, arch.hidden))
                    continue
                own = sublayer == "attention"
                theirs += ".SelfAttention" if own else ".EncDecAttention"
                for name, parts in ({"query_key_value": "qkv"} if own else {"query": "q", "key_value": "kv"}).items():
                    yield Link(f"{ours}/{name}/kernel", [f"{theirs}.{p}" for p in parts], (arch.inner, arch.width))
                yield Link(f"{ours}/out/kernel", [f"{theirs}.o"], (arch.width, arch.inner))
