"""A T5 checkpoint in the transformers layout: its files, and its config.json as an `Architecture` and back."""

from functools import cached_property
from typing import Any

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.weights import hub
from cgjax.text.tokenizer import END, START

HUB_IDS = {
    **{f"t5-{size}": f"google-t5/t5-{size}" for size in ("small", "base", "large")},
    **{f"flan-t5-{size}": f"google/flan-t5-{size}" for size in ("small", "base", "large")},
}
FEED_FORWARDS: dict[str, dict[str, Any]] = {
    "relu": {"activation": "relu", "gated": False},
    "gated-gelu": {"activation": "gelu_new", "gated": True},
}
REQUIRED_KEYS = {
    "vocab_size": "vocab_size",
    "d_model": "width",
    "num_heads": "heads",
    "d_kv": "head_width",
    "d_ff": "hidden",
    "num_layers": "encoder_layers",
}
OPTIONAL_KEYS = {
    "relative_attention_num_buckets": "buckets",
    "relative_attention_max_distance": "max_distance",
    "layer_norm_epsilon": "epsilon",
}
"""Keys of config.json and their fields of `Architecture`, which has the same defaults as transformers."""


class TransformersCheckpoint(hub.ModelFiles):
    @cached_property
    def architecture(self) -> Architecture:
        """The architecture that config.json states. Its `tied` may be wrong: see `conversion.convert`."""
        config = hub.read_json(path := self.file("config.json"))
        if (kind := config.get("feed_forward_proj", "relu")) not in FEED_FORWARDS:
            raise InputError(
                f"{path} describes a T5 with a '{kind}' feed-forward layer. Use a T5 1.0 or 1.1 model, such as "
                "t5-small or flan-t5-small."
            )
        tied = config.get("tie_word_embeddings", True)
        try:
            return Architecture(
                **{field: config[key] for key, field in REQUIRED_KEYS.items()},
                **{field: config[key] for key, field in OPTIONAL_KEYS.items() if key in config},
                **FEED_FORWARDS[kind],
                decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
                tied=tied,
                scale_output=config.get("scale_decoder_outputs", tied),
            )
        except KeyError as key:
            raise InputError(f"{path} lacks the key {key}. Save the model again with transformers.") from None
        except ValueError as error:
            raise InputError(f"{path} is not usable: {error}. Save the model again with transformers.") from None


def transformers_config(arch: Architecture) -> dict[str, Any]:
    """Return the config.json of a T5 with this architecture."""
    layer = {"activation": arch.activation, "gated": arch.gated}
    kind = next((name for name, fields in FEED_FORWARDS.items() if fields == layer), None)
    if arch.style != "t5" or not kind or arch.position_kind != "relative" or arch.shared_layers:
        raise InputError(
            "This run's model is not a T5 1.0 or 1.1, so transformers' T5 cannot load it. Use `cgjax predict`, or read "
            "its weights.safetensors yourself."
        )
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        **{key: getattr(arch, field) for key, field in (REQUIRED_KEYS | OPTIONAL_KEYS).items()},
        "num_decoder_layers": arch.decoder_layers,
        "feed_forward_proj": kind,
        "tie_word_embeddings": arch.tied and arch.scale_output,
        "decoder_start_token_id": START,
        "pad_token_id": START,
        "eos_token_id": END,
    }
