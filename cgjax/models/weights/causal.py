"""A causal language model's checkpoint in the transformers layout: its config.json and its tensors, both ways."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgjax.errors import InputError
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.weights import configs, hub, links
from cgjax.models.weights.links import Link, TransformersFormat

ACTIVATIONS = ("relu", "gelu", "gelu_new", "silu")
ROPE_TYPES = ("default", "llama3")
SUPPORTED: configs.Supported = {
    **configs.FOR_EVERY_MODEL,
    "activation_function": ACTIVATIONS,
    "hidden_act": ACTIVATIONS,
    "add_cross_attention": (False,),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "is_causal": (True,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "rope_type": ROPE_TYPES,
    "type": ROPE_TYPES,
    "rope_interleaved": (False,),
    "partial_rotary_factor": (1,),
}
SHARED_KEYS = {"vocab_size": "vocab_size", "initial_std": "initializer_range", "tied": "tie_word_embeddings"}
USUAL_KEYS = SHARED_KEYS | {
    "max_length": "max_position_embeddings",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "activation": "hidden_act",
}
USUALLY_REQUIRED = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
LLAMA_KEYS = USUAL_KEYS | {
    "key_heads": "num_key_value_heads",
    "head_width": "head_dim",
    "epsilon": "rms_norm_eps",
    "rotary_base": "rope_theta",
}
SCALING_KEYS = {
    "rotary_factor": "factor",
    "low_frequency_factor": "low_freq_factor",
    "high_frequency_factor": "high_freq_factor",
    "original_length": "original_max_position_embeddings",
}
"""The keys of Llama 3.1's scaled positions, within `rope_scaling` or `rope_parameters`."""
LLAMA_MODULES = {
    "embedding": "embed_tokens",
    "norm": "norm",
    "layers": "layers",
    "attention_norm": "input_layernorm",
    "feed_forward_norm": "post_attention_layernorm",
    "attention/query": "self_attn.q_proj",
    "attention/key": "self_attn.k_proj",
    "attention/value": "self_attn.v_proj",
    "attention/out": "self_attn.o_proj",
    "up": "mlp.gate_proj",
    "linear": "mlp.up_proj",
    "down": "mlp.down_proj",
}
GPT2_ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
CONSTANTS = re.compile(r".*\.((attn|attention)\.(masked_)?bias|rotary_emb\.inv_freq)")
"""Older checkpoints hold these, which follow from the architecture."""


@dataclass(frozen=True)
class Style:
    """How transformers names the parts of one `model_type`."""

    model_class: str
    keys: Mapping[str, str]
    """The key of config.json for each field of the architecture."""
    required: tuple[str, ...]
    defaults: Mapping[str, Any]
    """Those of transformers, by field."""
    supported: configs.Supported
    body: str
    """The prefix of every tensor but the head's."""
    modules: Mapping[str, str]
    """Their name for each of our modules, within the body or within a layer."""
    head: str = "lm_head"


STYLES = {
    "gpt2": Style(
        model_class="GPT2LMHeadModel",
        keys={
            **SHARED_KEYS,
            "max_length": "n_positions",
            "width": "n_embd",
            "layers": "n_layer",
            "heads": "n_head",
            "hidden": "n_inner",
            "activation": "activation_function",
            "epsilon": "layer_norm_epsilon",
        },
        required=("vocab_size", "n_embd", "n_layer", "n_head"),
        defaults={"end": 50256, "max_length": 1024, "activation": "gelu_new", "epsilon": 1e-5, "tied": True},
        supported={**SUPPORTED, "sliding_window": ()},
        body="transformer.",
        modules={
            "embedding": "wte",
            "positions": "wpe",
            "norm": "ln_f",
            "layers": "h",
            "attention_norm": "ln_1",
            "feed_forward_norm": "ln_2",
            "attention/query_key_value": "attn.c_attn",
            "attention/out": "attn.c_proj",
            "up": "mlp.c_fc",
            "down": "mlp.c_proj",
        },
    ),
    "gpt_neox": Style(
        model_class="GPTNeoXForCausalLM",
        keys={
            **USUAL_KEYS,
            "epsilon": "layer_norm_eps",
            "parallel_residual": "use_parallel_residual",
            "rotary_base": "rotary_emb_base",
            "rotary_fraction": "rotary_pct",
        },
        required=USUALLY_REQUIRED,
        defaults={
            "end": 2,
            "max_length": 2048,
            "activation": "gelu",
            "epsilon": 1e-5,
            "tied": False,
            "parallel_residual": True,
            "rotary_fraction": 0.25,
        },
        supported={
            **{key: values for key, values in SUPPORTED.items() if key != "partial_rotary_factor"},
            "attention_bias": (True,),
            "head_dim": (),
        },
        body="gpt_neox.",
        modules={
            "embedding": "embed_in",
            "norm": "final_layer_norm",
            "layers": "layers",
            "attention_norm": "input_layernorm",
            "feed_forward_norm": "post_attention_layernorm",
            "attention/query_key_value": "attention.query_key_value",
            "attention/out": "attention.dense",
            "up": "mlp.dense_h_to_4h",
            "down": "mlp.dense_4h_to_h",
        },
        head="embed_out",
    ),
    "llama": Style(
        model_class="LlamaForCausalLM",
        keys=LLAMA_KEYS,
        required=USUALLY_REQUIRED,
        defaults={"end": 2, "max_length": 2048, "activation": "silu", "epsilon": 1e-6, "tied": False},
        supported=SUPPORTED,
        body="model.",
        modules=LLAMA_MODULES,
    ),
    "qwen2": Style(
        model_class="Qwen2ForCausalLM",
        keys=LLAMA_KEYS,
        required=(*USUALLY_REQUIRED, "num_key_value_heads", "eos_token_id"),
        defaults={"max_length": 32768, "activation": "silu", "epsilon": 1e-6, "tied": False},
        supported={**SUPPORTED, "use_sliding_window": (False,)},
        body="model.",
        modules=LLAMA_MODULES,
    ),
}


class CausalCheckpoint(hub.ModelFiles):
    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of config.json, once each of its options is known to be supported."""
        path = self.file("config.json")
        config = hub.read_json(path)
        style = STYLES[config["model_type"]]
        configs.check_supported(path, config, style.supported)
        for group in ("rope_parameters", "rope_scaling"):
            options = config.get(group) or {}
            if not isinstance(options, dict) or any(isinstance(value, dict) for value in options.values()):
                raise configs.unsupported(path, group, options)
            configs.check_supported(path, options, style.supported, prefix=f"{group}.")
        if any(kind != "full_attention" for kind in config.get("layer_types") or ()):
            raise configs.unsupported(path, "layer_types", config["layer_types"])
        if "eos_token_id" in config and config["eos_token_id"] in (None, []):
            raise InputError(f"{path} has no token in eos_token_id. Set it to the id of the token that ends a text.")
        if config["model_type"] == "gpt2":
            config = configs.resolve_aliases(path, config, GPT2_ALIASES)
        self._require(config, style.required)
        return config

    @property
    def style(self) -> Style:
        return STYLES[self.config["model_type"]]

    @cached_property
    def architecture(self) -> CausalArchitecture:
        config, model_type = self.config, self.config["model_type"]
        fields: dict[str, Any] = {"initial_std": 0.02, **self.style.defaults}
        fields |= {field: config[key] for field, key in self.style.keys.items() if config.get(key) is not None}
        if model_type != "gpt2":
            fields |= self._read_rotary_fields(fields["max_length"])
        try:
            if "eos_token_id" in config:
                ends = config["eos_token_id"]
                fields["end"], *fields["other_ends"] = dict.fromkeys(ends if isinstance(ends, list) else [ends])
            # A window changes nothing in an example that fits in it. Qwen's is stated, but switched off.
            if config.get("sliding_window") and model_type != "qwen2":
                fields["max_length"] = min(fields["max_length"], config["sliding_window"])
            fields.setdefault("key_heads", fields["heads"])
            fields.setdefault("head_width", fields["width"] // fields["heads"])
            fields.setdefault("hidden", 4 * fields["width"])
            return CausalArchitecture(model_type, **fields)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            path = self.file("config.json")
            raise InputError(f"{path} is not usable: {error}. Save the model again with transformers.") from None

    def _read_rotary_fields(self, max_length: int) -> dict[str, Any]:
        """Return the fields that the group of rotary options sets. As in transformers, the group's older name wins."""
        group = "rope_scaling" if self.config.get("rope_scaling") else "rope_parameters"
        options = self.config.get(group) or {}
        fields = {"rotary_base": self._read_theta(group)}
        if options.get("partial_rotary_factor") is not None:
            fields["rotary_fraction"] = options["partial_rotary_factor"]
        if options.get("rope_type", options.get("type")) == "llama3":
            length_key = SCALING_KEYS["original_length"]
            length = self.config.get(length_key) or options.get(length_key) or max_length
            options = options | {length_key: length}
            self._require(options, tuple(SCALING_KEYS.values()), prefix=f"{group}.")
            fields |= {field: options[key] for field, key in SCALING_KEYS.items()}
        return fields

    def _read_theta(self, group: str) -> Any:
        options = self.config.get(group) or {}
        outside = self.config.get(self.style.keys["rotary_base"])
        return options.get("rope_theta") or outside or CausalArchitecture.rotary_base

    def _require(self, options: Mapping[str, Any], keys: tuple[str, ...], prefix: str = "") -> None:
        for key in keys:
            if options.get(key) is None:
                path = self.file("config.json")
                raise InputError(f"{path} lacks the key '{prefix}{key}'. Save the model again with transformers.")

    @property
    def has_theta_from_rope_scaling(self) -> bool:
        """Whether `rope_scaling` gives a Llama's rotary positions another base than the other keys would."""
        arch = self.architecture
        return arch.style == "llama" and arch.rotary_base != self._read_theta("rope_parameters")

    def check(self) -> None:
        """Refuse weights that do not fit the architecture. Only a tied model's two tables are read."""
        arch, saved_shapes = self.architecture, self.shapes()
        shapes, wanted = self._rename(saved_shapes), links.shapes_of(_make_links(arch))
        table, head = self._table_names
        try:
            if arch.tied and table not in shapes:
                wanted[head] = wanted.pop(table)
            links.check(wanted, shapes, spare=[head, *filter(CONSTANTS.fullmatch, shapes)])
            if arch.tied and table in shapes and head in shapes:
                tables = self._rename(self.tensors({n for n in saved_shapes if self._full_name(n) in (table, head)}))
                if not np.array_equal(tables[table], tables[head]):
                    raise ValueError(f"{head} differs from {table}, though tie_word_embeddings is set")
        except ValueError as error:
            raise InputError(
                f"The weights of '{self.name}' do not fit its architecture: {error}. Use a whole language model, as "
                f"{self.style.model_class}.save_pretrained writes it."
            ) from None

    def params(self) -> dict[str, Any]:
        self.check()
        tensors = self._rename(self.tensors({name for name in self.shapes() if not CONSTANTS.fullmatch(name)}))
        table, head = self._table_names
        if table not in tensors:  # A tied table may be saved as the head.
            tensors[table] = tensors[head]
        return links.to_params(_make_links(self.architecture), tensors)

    @property
    def _table_names(self) -> tuple[str, str]:
        """The names of the embedding's tensor and of the head's."""
        style = self.style
        return f"{style.body}{style.modules['embedding']}.weight", f"{style.head}.weight"

    def _rename(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {self._full_name(name): value for name, value in named.items()}

    def _full_name(self, name: str) -> str:
        """A checkpoint of the model's body alone, as the first GPT-2's is, has shorter names."""
        _, head = self._table_names
        if name in (head, "lm_head.weight"):
            return head
        return self.style.body + name.removeprefix(self.style.body)


def transformers_format(arch: Any, params: Mapping[str, np.ndarray]) -> TransformersFormat:
    """The config has the older names of the rotary options, which transformers 4 and 5 both read."""
    style = STYLES[arch.style]
    config = {"architectures": [style.model_class], "model_type": arch.style, "bos_token_id": None}
    config["eos_token_id"] = [arch.end, *arch.other_ends] if arch.other_ends else arch.end
    config |= {key: getattr(arch, field) for field, key in style.keys.items()}
    if arch.rotary_factor != 1:
        scaling = {key: getattr(arch, field) for field, key in SCALING_KEYS.items()}
        config["rope_scaling"] = {"rope_type": "llama3", **scaling}
    return TransformersFormat(config, list(_make_links(arch)), params, arch.end)


def _make_links(arch: CausalArchitecture) -> Iterator[Link]:
    style = STYLES[arch.style]
    body, modules = style.body, style.modules

    def norm(ours: str, theirs: str) -> Iterator[Link]:
        yield Link(f"{ours}/scale", [theirs], (arch.width,))
        if arch.has_biases:
            yield Link(f"{ours}/bias", [theirs], (arch.width,), kind="bias")

    def dense(ours: str, theirs: str, inputs: int, outputs: int, has_bias: bool) -> Iterator[Link]:
        if arch.style == "gpt2":
            yield Link(f"{ours}/kernel", [theirs], (inputs, outputs), transposed=False)
        else:
            yield Link(f"{ours}/kernel", [theirs], (outputs, inputs))
        if has_bias:
            yield Link(f"{ours}/bias", [theirs], (outputs,), kind="bias")

    yield Link("embedding", [body + modules["embedding"]], (arch.vocab_size, arch.width), transposed=False)
    if not arch.tied:
        yield Link("output_embedding", [style.head], (arch.vocab_size, arch.width), transposed=False)
    if arch.style == "gpt2":
        yield Link("positions", [body + modules["positions"]], (arch.max_length, arch.width), transposed=False)
    for index in range(arch.layers):
        ours, theirs = f"layers_{index}", f"{body}{modules['layers']}.{index}"
        for name, sizes in _list_dense_layers(arch).items():
            yield from dense(f"{ours}/{name}", f"{theirs}.{modules[name]}", *sizes)
        for name in ("attention_norm", "feed_forward_norm"):
            yield from norm(f"{ours}/{name}", f"{theirs}.{modules[name]}")
    yield from norm("norm", body + modules["norm"])


def _list_dense_layers(arch: CausalArchitecture) -> dict[str, tuple[int, int, bool]]:
    """Return the numbers of inputs and outputs of each dense layer in one of our layers, and whether it has a bias."""
    shared = {
        "attention/out": (arch.inner, arch.width, arch.has_biases),
        "up": (arch.width, arch.hidden, arch.has_biases),
        "down": (arch.hidden, arch.width, arch.has_biases),
    }
    if not arch.is_like_llama:
        return {"attention/query_key_value": (arch.width, 3 * arch.inner, True), **shared}
    return {
        "attention/query": (arch.width, arch.inner, arch.has_query_key_value_biases),
        "attention/key": (arch.width, arch.key_width, arch.has_query_key_value_biases),
        "attention/value": (arch.width, arch.key_width, arch.has_query_key_value_biases),
        "linear": (arch.width, arch.hidden, False),
        **shared,
    }
