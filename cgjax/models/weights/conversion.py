"""Converts between the tensors of a transformers T5 checkpoint and the parameters of `Transformer`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.weights import links
from cgjax.models.weights.links import Link, TransformersFormat
from cgjax.models.weights.t5 import TransformersCheckpoint, transformers_config
from cgjax.models.weights.t5x import T5XCheckpoint
from cgjax.text.tokenizer import END

Checkpoint = TransformersCheckpoint | T5XCheckpoint
INPUT_TABLES = "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
"""One table's names. A saved model may keep any of them, or if it is tied, the head alone."""
HEAD = "lm_head.weight"
NEVER_READ = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
"""The first T5 checkpoints hold this, though no T5 computes with it."""
SUBLAYERS = {"encoder": ("attention", "feed_forward"), "decoder": ("attention", "cross_attention", "feed_forward")}


def load(checkpoint: Checkpoint) -> tuple[Architecture, dict[str, Any]]:
    with _explain_misfit(checkpoint):
        return convert(checkpoint.architecture, checkpoint.tensors())


def check_if_at_hand(checkpoint: Checkpoint) -> None:
    """Refuse weights that `load` would, if that takes no download. Only the embedding tables are read."""
    if isinstance(checkpoint, TransformersCheckpoint) and checkpoint.is_at_hand:
        with _explain_misfit(checkpoint):
            shapes = checkpoint.shapes()
            tables = [name for name in (*INPUT_TABLES, HEAD) if name in shapes]
            _fit_to_tensors(checkpoint.architecture, shapes, checkpoint.tensors(tables if len(tables) > 1 else ()))


@contextmanager
def _explain_misfit(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"The weights of '{checkpoint.name}' do not fit its architecture: {error}. Use a whole T5 "
            "encoder-decoder, as T5ForConditionalGeneration.save_pretrained or T5X writes it."
        ) from None


def convert(arch: Architecture, tensors: Mapping[str, np.ndarray]) -> tuple[Architecture, dict[str, Any]]:
    """Return the architecture, with `tied` taken from the tensors, and the parameters."""
    arch, table = _fit_to_tensors(arch, {name: tensor.shape for name, tensor in tensors.items()}, tensors)
    return arch, links.to_params(_make_links(arch), {**tensors, INPUT_TABLES[0]: tensors[table]})


def _fit_to_tensors(
    arch: Architecture, shapes: Mapping[str, tuple[int, ...]], tensors: Mapping[str, np.ndarray]
) -> tuple[Architecture, str]:
    """Return the architecture and the name of its embedding table. Raise `ValueError` unless every tensor has a use.

    `tensors` holds at least the tables, if there are several. transformers 5 writes `tie_word_embeddings: true` for
    every T5, so only they can tell whether the output layer is tied.
    """
    copies = [name for name in INPUT_TABLES if name in shapes] or [HEAD if arch.tied else INPUT_TABLES[0]]
    table = copies[0]
    for other in copies[1:]:
        if not np.array_equal(tensors[other], tensors[table]):
            raise ValueError(f"{other} differs from {table}, but the encoder and the decoder share one table")
    if arch.tied and HEAD in shapes and table != HEAD:
        arch = replace(arch, tied=np.array_equal(tensors[HEAD], tensors[table]))
    wanted = links.shapes_of(_make_links(arch))
    wanted[table] = wanted.pop(INPUT_TABLES[0])
    links.check(wanted, shapes, spare=(*INPUT_TABLES, HEAD, NEVER_READ))
    return arch, table


def transformers_format(arch: Any, params: Mapping[str, np.ndarray]) -> TransformersFormat:
    config, flat = transformers_config(arch), dict(params)
    if not (config["tie_word_embeddings"] or arch.lora_rank):
        # transformers scales the output only where it ties, so any other scale goes into the head itself.
        scale = arch.width**-0.5 if arch.scale_output else 1.0
        flat["output_embedding"] = scale * flat["embedding" if arch.tied else "output_embedding"]
    return TransformersFormat(config, list(_make_links(replace(arch, tied=config["tie_word_embeddings"]))), flat, END)


def _make_links(arch: Architecture) -> Iterator[Link]:
    yield Link("embedding", ["shared"], (arch.vocab_size, arch.width), transposed=False)
    if not arch.tied:
        yield Link("output_embedding", ["lm_head"], (arch.vocab_size, arch.width), transposed=False)
    for side, depth in (("encoder", arch.encoder_layers), ("decoder", arch.decoder_layers)):
        yield Link(f"{side}/norm/scale", [f"{side}.final_layer_norm"], (arch.width,))
        bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        yield Link(f"{side}/relative_bias/table", [bias], (arch.buckets, arch.heads))
        for index in range(depth):
            for place, sublayer in enumerate(SUBLAYERS[side]):
                ours, theirs = f"{side}/layers_{index}/{sublayer}", f"{side}.block.{index}.layer.{place}"
                yield from _link_sublayer(arch, sublayer, ours, theirs)


def _link_sublayer(arch: Architecture, sublayer: str, ours: str, theirs: str) -> Iterator[Link]:
    def dense(name: str, modules: list[str], inputs: int, outputs: int) -> Link:
        return Link(f"{ours}/{name}/kernel", [f"{theirs}.{module}" for module in modules], (outputs, inputs))

    yield Link(f"{ours}_residual/norm/scale", [f"{theirs}.layer_norm"], (arch.width,))
    if sublayer == "attention":
        yield dense("query_key_value", [f"SelfAttention.{part}" for part in "qkv"], arch.width, arch.inner)
        yield dense("out", ["SelfAttention.o"], arch.inner, arch.width)
    elif sublayer == "cross_attention":
        yield dense("query", ["EncDecAttention.q"], arch.width, arch.inner)
        yield dense("key_value", ["EncDecAttention.k", "EncDecAttention.v"], arch.width, arch.inner)
        yield dense("out", ["EncDecAttention.o"], arch.inner, arch.width)
    else:
        yield dense("up", ["DenseReluDense.wi_0" if arch.gated else "DenseReluDense.wi"], arch.width, arch.hidden)
        if arch.gated:
            yield dense("linear", ["DenseReluDense.wi_1"], arch.width, arch.hidden)
        yield dense("down", ["DenseReluDense.wo"], arch.hidden, arch.width)
