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


def load(checkpoint: Checkpoint) -> tuple[Architecture, dict[str, Any]]:
    with _blaming(checkpoint):
        return convert(checkpoint.architecture, checkpoint.tensors())


def check_if_at_hand(checkpoint: Checkpoint) -> None:
    """Refuse weights that `load` would, if that takes no download. Only the embedding tables are read."""
    if isinstance(checkpoint, TransformersCheckpoint) and checkpoint.is_at_hand:
        with _blaming(checkpoint):
            shapes = checkpoint.shapes()
            tables = [name for name in (*INPUT_TABLES, HEAD) if name in shapes]
            _fitted(checkpoint.architecture, shapes, checkpoint.tensors(tables if tables[1:] else ()))


@contextmanager
def _blaming(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"The weights of '{checkpoint.name}' do not fit its architecture: {error}. Use a whole T5 "
            "encoder-decoder, as T5ForConditionalGeneration.save_pretrained or T5X writes it."
        ) from None


def convert(arch: Architecture, tensors: Mapping[str, np.ndarray]) -> tuple[Architecture, dict[str, Any]]:
    """Return the architecture, with `tied` taken from the tensors, and the parameters."""
    arch, table = _fitted(arch, {name: tensor.shape for name, tensor in tensors.items()}, tensors)
    return arch, links.to_params(_links(arch), {**tensors, INPUT_TABLES[0]: tensors[table]})


def _fitted(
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
    wanted = links.shapes_of(_links(arch))
    wanted[table] = wanted.pop(INPUT_TABLES[0])
    links.check(wanted, shapes, spare=(*INPUT_TABLES, HEAD, NEVER_READ))
    return arch, table


def transformers_format(arch: Any, params: Mapping[str, np.ndarray]) -> TransformersFormat:
    config, flat = transformers_config(arch), dict(params)
    if not (config["tie_word_embeddings"] or arch.lora_rank):
        # transformers scales the output only where it ties, so any other scale goes into the head itself.
        scale = arch.width**-0.5 if arch.scale_output else 1.0
        flat["output_embedding"] = scale * flat["embedding" if arch.tied else "output_embedding"]
    return TransformersFormat(config, list(_links(replace(arch, tied=config["tie_word_embeddings"]))), flat, END)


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
