"""Turns the tensors of a transformers T5 checkpoint into parameters of `Transformer`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict
from safetensors import SafetensorError, safe_open

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.pretrained import Pretrained


def load(model: Pretrained) -> tuple[Architecture, dict[str, Any]]:
    tensors = {}
    for path in model.weight_files:
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    tensors[name] = file.get_tensor(name).astype(np.float32, copy=False)
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it and fetch the model again.") from None
    try:
        return convert(model.architecture, tensors)
    except ValueError as error:
        raise InputError(
            f"The weights of '{model.name}' do not fit its config.json: {error}. Save the model again with "
            "T5ForConditionalGeneration.save_pretrained."
        ) from None


def convert(arch: Architecture, tensors: Mapping[str, np.ndarray]) -> tuple[Architecture, dict[str, Any]]:
    """The parameters, and the architecture with `tied` taken from the tensors.

    transformers 5 writes `tie_word_embeddings: true` for every T5, so the configuration cannot tell.
    """

    def take(name: str, *shape: int) -> np.ndarray:
        found = tensors.get(f"{name}.weight")
        if found is None or found.shape != shape:
            state = "missing" if found is None else f"of shape {found.shape}, not {shape}"
            raise ValueError(f"{name}.weight is {state}")
        return found

    def fused(prefix: str, parts: str) -> np.ndarray:
        return np.concatenate([take(f"{prefix}.{part}", arch.inner, arch.width) for part in parts]).T

    flat = {"embedding": take("shared", arch.vocab_size, arch.width)}
    head = tensors.get("lm_head.weight")
    tied = arch.tied and (head is None or np.array_equal(head, flat["embedding"]))
    if not tied:
        flat["output_embedding"] = take("lm_head", arch.vocab_size, arch.width)

    for side, depth in (("encoder", arch.encoder_layers), ("decoder", arch.decoder_layers)):
        flat[f"{side}/norm/scale"] = take(f"{side}.final_layer_norm", arch.width)
        bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        flat[f"{side}/relative_bias/table"] = take(bias, arch.buckets, arch.heads).T
        sublayers = ["attention", *(["cross_attention"] if side == "decoder" else []), "feed_forward"]
        for index in range(depth):
            for place, sublayer in enumerate(sublayers):
                ours, theirs = (f"{side}/layers_{index}/{sublayer}", f"{side}.block.{index}.layer.{place}")
                flat[f"{ours}_residual/norm/scale"] = take(f"{theirs}.layer_norm", arch.width)
                if sublayer == "feed_forward":
                    theirs += ".DenseReluDense"
                    for name, part in ({"up": "wi_0", "linear": "wi_1"} if arch.gated else {"up": "wi"}).items():
                        flat[f"{ours}/{name}/kernel"] = take(f"{theirs}.{part}", arch.hidden, arch.width).T
                    flat[f"{ours}/down/kernel"] = take(f"{theirs}.wo", arch.width, arch.hidden).T
                    continue
                own = sublayer == "attention"
                theirs += ".SelfAttention" if own else ".EncDecAttention"
                for name, parts in ({"query_key_value": "qkv"} if own else {"query": "q", "key_value": "kv"}).items():
                    flat[f"{ours}/{name}/kernel"] = fused(theirs, parts)
                flat[f"{ours}/out/kernel"] = take(f"{theirs}.o", arch.width, arch.inner).T
    contiguous = {name: np.ascontiguousarray(value) for name, value in flat.items()}
    return replace(arch, tied=tied), unflatten_dict(contiguous, sep="/")
