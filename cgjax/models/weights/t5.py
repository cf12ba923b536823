"""A T5 checkpoint in the transformers layout: its files, and its config.json as an `Architecture` and back."""

from functools import cached_property
from typing import Any

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.weights import configs, hub
from cgjax.text.tokenizer import END, START

HUB_IDS = {
    **{f"t5-{size}": f"google-t5/t5-{size}" for size in ("small", "base", "large")},
    **{f"flan-t5-{size}": f"google/flan-t5-{size}" for size in ("small", "base", "large")},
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
ALIASES = {
    "hidden_size": "d_model",
    "num_attention_heads": "num_heads",
    "num_hidden_layers": "num_layers",
    "head_dim": "d_kv",
}
ACTIVATIONS = ("relu", "gelu", "gelu_new", "silu")
SUPPORTED: configs.Supported = {
    **configs.FOR_EVERY_MODEL,
    "feed_forward_proj": (*ACTIVATIONS, *(f"gated-{name}" for name in ACTIVATIONS)),
    "dense_act_fn": ACTIVATIONS,
    "is_gated_act": (True, False),
    "decoder_start_token_id": (START,),
    "eos_token_id": (END, [END]),
    "is_encoder_decoder": (True,),
    "sliding_window": (),
    "is_causal": (),
}


def feed_forward(kind: str) -> dict[str, Any]:
    """Return the fields of `Architecture` for a value of `feed_forward_proj`."""
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    return {"activation": activation, "gated": kind.startswith("gated-")}


class TransformersCheckpoint(hub.ModelFiles):
    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.file("config.json")
        config = hub.read_json(path)
        configs.check_supported(path, config, SUPPORTED)
        return configs.resolve_aliases(path, config, ALIASES)

    @property
    def overrides(self) -> dict[str, Any]:
        """The fields in which `dense_act_fn` and `is_gated_act` overrule `feed_forward_proj`, as in transformers."""
        stated = {"activation": self.config.get("dense_act_fn"), "gated": self.config.get("is_gated_act")}
        return {field: value for field, value in stated.items() if value not in (None, self._feed_forward[field])}

    @property
    def _feed_forward(self) -> dict[str, Any]:
        return feed_forward(self.config.get("feed_forward_proj") or "relu")

    def check_initializer(self) -> None:
        """Refuse the option that matters only to a model that starts from random weights."""
        configs.check_supported(self.file("config.json"), self.config, {"initializer_factor": (1,)})

    @cached_property
    def architecture(self) -> Architecture:
        """The architecture that config.json states. Its `tied` may be wrong: see `conversion.convert`."""
        config, path = self.config, self.file("config.json")
        tied = config.get("tie_word_embeddings", True)
        try:
            return Architecture(
                **{field: config[key] for key, field in REQUIRED_KEYS.items()},
                **{field: config[key] for key, field in OPTIONAL_KEYS.items() if key in config},
                **self._feed_forward | self.overrides,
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
    if arch.style != "t5" or arch.position_kind != "relative" or arch.shared_layers:
        raise InputError(
            "This run's model is not a T5 1.0 or 1.1, so transformers' T5 cannot load it. Use `cgjax predict`, or read "
            "its weights.safetensors yourself."
        )
    kind = f"gated-{arch.activation}" if arch.gated else arch.activation
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        **{key: getattr(arch, field) for key, field in (REQUIRED_KEYS | OPTIONAL_KEYS).items()},
        "num_decoder_layers": arch.decoder_layers,
        "feed_forward_proj": "gated-gelu" if kind == "gated-gelu_new" else kind,
        "dense_act_fn": arch.activation,
        "tie_word_embeddings": arch.tied and arch.scale_output,
        "decoder_start_token_id": START,
        "pad_token_id": START,
        "eos_token_id": END,
    }
