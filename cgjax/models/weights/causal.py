"""A GPT-2 or Llama checkpoint in the transformers layout: its config.json and its tensors, both ways."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cgjax.errors import InputError
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.weights import configs, hub, links
from cgjax.models.weights.links import Link, TransformersFormat

SHARED_KEYS = {"vocab_size": "vocab_size", "end": "eos_token_id", "initial_std": "initializer_range"}
KEYS = {
    "gpt2": SHARED_KEYS
    | {"max_length": "n_positions", "width": "n_embd", "layers": "n_layer", "heads": "n_head", "hidden": "n_inner"}
    | {"activation": "activation_function", "epsilon": "layer_norm_epsilon", "tied": "tie_word_embeddings"},
    "llama": SHARED_KEYS
    | {"max_length": "max_position_embeddings", "width": "hidden_size", "layers": "num_hidden_layers"}
    | {"heads": "num_attention_heads", "key_heads": "num_key_value_heads", "head_width": "head_dim"}
    | {"hidden": "intermediate_size", "activation": "hidden_act", "epsilon": "rms_norm_eps"}
    | {"tied": "tie_word_embeddings", "rotary_base": "rope_theta"},
}
"""The key of config.json for each field of the architecture."""
DEFAULTS: dict[str, dict[str, Any]] = {
    "gpt2": {"end": 50256, "max_length": 1024, "activation": "gelu_new", "epsilon": 1e-5, "tied": True},
    "llama": {"end": 2, "max_length": 2048, "activation": "silu", "epsilon": 1e-6, "tied": False},
}
"""Those of transformers."""
SUPPORTED: configs.Supported = {
    **configs.FOR_EVERY_MODEL,
    **dict.fromkeys(("activation_function", "hidden_act"), ("relu", "gelu", "gelu_new", "silu")),
    **dict.fromkeys(("scale_attn_by_inverse_layer_idx", "add_cross_attention", "rope_interleaved"), (False,)),
    **dict.fromkeys(("attention_bias", "mlp_bias"), (False,)),
    **dict.fromkeys(("rope_type", "type"), ("default",)),
    **dict.fromkeys(("scale_attn_weights", "is_causal"), (True,)),
    "partial_rotary_factor": (1,),
}
GPT2_ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
REQUIRED = {
    "gpt2": ("vocab_size", "n_embd", "n_layer", "n_head"),
    "llama": ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"),
}
CLASSES = {"gpt2": "GPT2LMHeadModel", "llama": "LlamaForCausalLM"}
BODIES = {"gpt2": "transformer.", "llama": "model."}
HEAD = "lm_head.weight"
CONSTANTS = re.compile(r".*\.(attn\.(masked_)?bias|rotary_emb\.inv_freq)")
"""Older checkpoints hold these, which follow from the architecture."""


class CausalCheckpoint(hub.ModelFiles):
    @cached_property
    def config(self) -> dict[str, Any]:
        config = hub.read_json(path := self.file("config.json"))
        configs.check_supported(path, config, SUPPORTED)
        for group in ("rope_parameters", "rope_scaling"):
            options = config.get(group) or {}
            if not isinstance(options, dict) or any(isinstance(value, dict) for value in options.values()):
                raise configs.unsupported(path, group, options)
            configs.check_supported(path, options, SUPPORTED, prefix=f"{group}.")
        if any(kind != "full_attention" for kind in config.get("layer_types") or ()):
            raise configs.unsupported(path, "layer_types", config["layer_types"])
        if "eos_token_id" in config and config["eos_token_id"] in (None, []):
            raise InputError(f"{path} has no token in eos_token_id. Set it to the id of the token that ends a text.")
        if config["model_type"] == "gpt2":
            configs.check_supported(path, config, {"sliding_window": ()})
            return configs.resolve_aliases(path, config, GPT2_ALIASES)
        return config

    @cached_property
    def architecture(self) -> CausalArchitecture:
        config, path = dict(self.config), self.file("config.json")
        style = config["model_type"]
        if missing := [key for key in REQUIRED[style] if config.get(key) is None]:
            raise InputError(f"{path} lacks the key '{missing[0]}'. Save the model again with transformers.")
        # As in transformers, the older name of the group wins.
        config["rope_theta"] = self._theta("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
        fields: dict[str, Any] = {"initial_std": 0.02} | DEFAULTS[style]
        fields |= {field: config[key] for field, key in KEYS[style].items() if config.get(key) is not None}
        if isinstance(fields["end"], list):
            fields["end"] = fields["end"][0]
        try:
            if config.get("sliding_window"):  # A window changes nothing in an example that fits in it.
                fields["max_length"] = min(fields["max_length"], config["sliding_window"])
            fields.setdefault("key_heads", fields["heads"])
            fields.setdefault("head_width", fields["width"] // fields["heads"])
            fields.setdefault("hidden", 4 * fields["width"])
            return CausalArchitecture(style, **fields)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"{path} is not usable: {error}. Save the model again with transformers.") from None

    @property
    def has_theta_from_rope_scaling(self) -> bool:
        """Whether `rope_scaling` gives the rotary positions another base than the other keys would."""
        return self.architecture.style == "llama" and self.architecture.rotary_base != self._theta("rope_parameters")

    def _theta(self, group: str) -> Any:
        options = self.config.get(group) or {}
        return options.get("rope_theta") or self.config.get("rope_theta") or CausalArchitecture.rotary_base

    def check(self) -> None:
        """Refuse weights that do not fit the architecture. Only a tied model's two tables are read."""
        arch, shapes = self.architecture, self._in_full(self.shapes())
        wanted = links.shapes_of(_links(arch))
        table = next(iter(wanted))
        try:
            if arch.tied and table not in shapes:
                wanted[HEAD] = wanted.pop(table)
            links.check(wanted, shapes, spare=[HEAD, *filter(CONSTANTS.fullmatch, shapes)])
            if arch.tied and {table, HEAD} <= shapes.keys():
                first, second = self.tensors({HEAD, table, table.removeprefix(BODIES[arch.style])}).values()
                if not np.array_equal(first, second):
                    raise ValueError(f"{HEAD} differs from {table}, though tie_word_embeddings is set")
        except ValueError as error:
            raise InputError(
                f"The weights of '{self.name}' do not fit its architecture: {error}. Use a whole language model, as "
                f"{CLASSES[arch.style]}.save_pretrained writes it."
            ) from None

    def params(self) -> dict[str, Any]:
        self.check()
        tensors, own = self._in_full(self.tensors()), list(_links(self.architecture))
        tensors.setdefault(own[0].tensors[0], tensors.get(HEAD))  # A tied table may be saved as the head.
        return links.to_params(own, tensors)

    def _in_full(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint of the model's body alone, as the first GPT-2's is, has shorter names."""
        body = BODIES[self.architecture.style]
        return {name if name == HEAD else body + name.removeprefix(body): value for name, value in named.items()}


def transformers_format(arch: Any, params: Mapping[str, np.ndarray]) -> TransformersFormat:
    config = {"architectures": [CLASSES[arch.style]], "model_type": arch.style, "bos_token_id": None}
    config |= {key: getattr(arch, field) for field, key in KEYS[arch.style].items()}
    return TransformersFormat(config, list(_links(arch)), params, arch.end)


def _links(arch: CausalArchitecture) -> Iterator[Link]:
    """The embedding comes first."""
    gpt2, table = arch.style == "gpt2", (arch.vocab_size, arch.width)
    yield Link("embedding", ["transformer.wte" if gpt2 else "model.embed_tokens"], table, transposed=False)
    if not arch.tied:
        yield Link("output_embedding", ["lm_head"], table, transposed=False)
    if gpt2:
        yield Link("positions", ["transformer.wpe"], (arch.max_length, arch.width), transposed=False)
    norms = {"norm": "transformer.ln_f" if gpt2 else "model.norm"}
    for index in range(arch.layers):
        ours, theirs = f"layers_{index}", f"transformer.h.{index}" if gpt2 else f"model.layers.{index}"
        first, second = ("ln_1", "ln_2") if gpt2 else ("input_layernorm", "post_attention_layernorm")
        norms |= {f"{ours}/attention_norm": f"{theirs}.{first}", f"{ours}/feed_forward_norm": f"{theirs}.{second}"}
        for layer, (module, inputs, outputs) in _dense_layers(arch).items():
            shape = (inputs, outputs) if gpt2 else (outputs, inputs)
            yield Link(f"{ours}/{layer}/kernel", [f"{theirs}.{module}"], shape, transposed=not gpt2)
            if gpt2:
                yield Link(f"{ours}/{layer}/bias", [f"{theirs}.{module}"], (outputs,), kind="bias")
    for norm, module in norms.items():
        yield Link(f"{norm}/scale", [module], (arch.width,))
        if gpt2:
            yield Link(f"{norm}/bias", [module], (arch.width,), kind="bias")


def _dense_layers(arch: CausalArchitecture) -> dict[str, tuple[str, int, int]]:
    """Return their module, and the numbers of inputs and outputs, for each dense layer of one of our layers."""
    if arch.style == "gpt2":
        return {
            "attention/query_key_value": ("attn.c_attn", arch.width, 3 * arch.inner),
            "attention/out": ("attn.c_proj", arch.inner, arch.width),
            "up": ("mlp.c_fc", arch.width, arch.hidden),
            "down": ("mlp.c_proj", arch.hidden, arch.width),
        }
    return {
        "attention/query": ("self_attn.q_proj", arch.width, arch.inner),
        "attention/key": ("self_attn.k_proj", arch.width, arch.key_width),
        "attention/value": ("self_attn.v_proj", arch.width, arch.key_width),
        "attention/out": ("self_attn.o_proj", arch.inner, arch.width),
        "up": ("mlp.gate_proj", arch.width, arch.hidden),
        "linear": ("mlp.up_proj", arch.width, arch.hidden),
        "down": ("mlp.down_proj", arch.hidden, arch.width),
    }
