"""Reads a config.json of transformers, and refuses the options that cgjax would not compute as transformers does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cgjax.errors import InputError

Supported = Mapping[str, tuple[Any, ...]]
"""Options that change what a model computes, with the values that cgjax has. An option may also be absent, or null."""
FOR_EVERY_MODEL: Supported = {
    "pruned_heads": ({},),
    "quantization_config": ({},),
    "auto_map": ({},),
    "per_layer_config": ({}, []),
    "attention_chunk_size": (),
}


def check_supported(path: Path, options: Mapping[str, Any], supported: Supported, prefix: str = "") -> None:
    for key, values in supported.items():
        if options.get(key) is not None and options[key] not in values:
            raise unsupported(path, prefix + key, options[key])


def unsupported(path: Path, key: str, value: Any) -> InputError:
    return InputError(
        f"{path} sets {key} to {str(value)[:60]}, which cgjax does not support. Use a model without that option, such "
        "as t5-small, distilgpt2 or smollm2-135m."
    )


def resolve_aliases(path: Path, config: Mapping[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Return the config with each alias's value under the key that it stands for, as transformers' `attribute_map`."""
    resolved = dict(config)
    for alias, key in aliases.items():
        if config.get(alias) is not None and resolved.setdefault(key, config[alias]) != config[alias]:
            raise InputError(
                f"{path} sets {key} to {config[key]} and {alias} to {config[alias]}, which are two names of one size. "
                "Remove the wrong one."
            )
    return resolved
