"""cgjax's models in transformers, and the copying of weights to them."""

from typing import Any

import numpy as np
import torch
from transformers import BertConfig, BertForMaskedLM, BertLMHeadModel, BertModel, EncoderDecoderModel

from cgjax.models.architecture import Architecture
from cgjax.text.tokenizer import END, START


def bert(arch: Architecture, dropout: float) -> EncoderDecoderModel:
    """A from-scratch preset, with transformers' own random weights."""
    size = _size(arch, dropout)
    encoder = BertModel(BertConfig(**size, num_hidden_layers=arch.encoder_layers), add_pooling_layer=False)
    decoding = BertConfig(**size, num_hidden_layers=arch.decoder_layers, is_decoder=True, add_cross_attention=True)
    model = EncoderDecoderModel(encoder=encoder, decoder=BertLMHeadModel(decoding))
    for config in (model.config, model.generation_config):
        config.decoder_start_token_id, config.pad_token_id, config.eos_token_id = START, START, END
    # transformers would take a start token that equals the padding for padding.
    model.register_forward_pre_hook(_see_the_start_token, with_kwargs=True)
    return model


def masked_bert(arch: Architecture, dropout: float) -> BertForMaskedLM:
    return BertForMaskedLM(BertConfig(**_size(arch, dropout), num_hidden_layers=arch.encoder_layers))


def load(model: Any, arch: Architecture, params: dict[str, Any]) -> Any:
    """Give the twin one run's weights."""
    if arch.style == "t5":
        from flax.traverse_util import flatten_dict

        from cgjax.models.weights.conversion import transformers_format
        from cgjax.models.weights.links import to_tensors

        theirs = transformers_format(arch, flatten_dict(params, sep="/"))
        for name, value in to_tensors(theirs.links, theirs.params).items():
            _put(model.get_parameter(name), value)
        return model
    for stack, side, table in (
        (model.encoder, "encoder", "source_embedding"),
        (model.decoder.bert, "decoder", "embedding"),
    ):
        _put(stack.embeddings.word_embeddings.weight, params[table])
        _put(stack.embeddings.position_embeddings.weight, params[side]["positions"])
        stack.embeddings.token_type_embeddings.weight.data.zero_()
        _norm(stack.embeddings.LayerNorm, params[side]["norm"])
        for index, layer in enumerate(stack.encoder.layer):
            ours, own = params[side][f"layers_{index}"], layer.attention.self
            _dense([own.query, own.key, own.value], ours["attention"]["query_key_value"])
            _close(layer.attention.output, ours["attention"]["out"], ours["attention_residual"]["norm"])
            if side == "decoder":
                cross, theirs = ours["cross_attention"], layer.crossattention
                _dense([theirs.self.query], cross["query"])
                _dense([theirs.self.key, theirs.self.value], cross["key_value"])
                _close(theirs.output, cross["out"], ours["cross_attention_residual"]["norm"])
            _dense([layer.intermediate.dense], ours["feed_forward"]["up"])
            _close(layer.output, ours["feed_forward"]["down"], ours["feed_forward_residual"]["norm"])
    head = model.decoder.cls.predictions
    _close(head.transform, params["head"], params["head_norm"])
    _put(head.decoder.weight, params["embedding"])
    _put(head.decoder.bias, params["output_bias"])
    return model


def _size(arch: Architecture, dropout: float) -> dict[str, Any]:
    return {
        "vocab_size": arch.vocab_size,
        "hidden_size": arch.width,
        "num_attention_heads": arch.heads,
        "intermediate_size": arch.hidden,
        "hidden_act": arch.activation,
        "max_position_embeddings": arch.max_length,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
    }


def _see_the_start_token(_: Any, arguments: Any, named: dict[str, Any]) -> Any:
    if named.get("labels") is not None:
        named = named | {"decoder_attention_mask": torch.ones_like(named["labels"])}
    return arguments, named


def _put(parameter: torch.Tensor, value: Any) -> None:
    parameter.data.copy_(torch.tensor(np.array(value)))


def _dense(modules: list[Any], ours: dict[str, Any]) -> None:
    kernels, biases = (np.split(ours[name], len(modules), -1) for name in ("kernel", "bias"))
    for module, kernel, bias in zip(modules, kernels, biases, strict=True):
        _put(module.weight, kernel.T)
        _put(module.bias, bias)


def _norm(module: Any, ours: dict[str, Any]) -> None:
    _put(module.weight, ours["scale"])
    _put(module.bias, ours["bias"])


def _close(module: Any, dense: dict[str, Any], norm: dict[str, Any]) -> None:
    _dense([module.dense], dense)
    _norm(module.LayerNorm, norm)
