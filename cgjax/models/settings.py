"""The `[model]` table of a grid, which has the keys of every registered family."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import create_model, field_validator, model_validator

from cgjax.errors import suggest
from cgjax.models.protocol import FamilySettings
from cgjax.models.registry import FAMILIES, built_in_names, possible_families

_SCRATCH = "transformer, its presets, decoder, lstm and gru"
_TRANSFORMERS = "transformer, its presets and decoder"
USED_BY = {
    **{f"model.{key}": _TRANSFORMERS for key in FAMILIES["transformer"].Settings.model_fields},
    "model.pretrained": "T5, the causal language models and policy-resnet",
    "model.tokens": "models of text from scratch",
    "model.layers": _SCRATCH,
    "model.width": _SCRATCH,
    "model.shared_embeddings": "an encoder-decoder transformer from scratch",
    "model.position_scale": "a transformer from scratch whose model.positions are learned or sinusoidal",
    "model.rotary_theta": "a transformer from scratch with model.positions = 'rotary'",
    "model.rotary_cross_attention": "an encoder-decoder transformer from scratch with model.positions = 'rotary'",
    "model.attention": "lstm and gru",
    "model.vocabulary": "T5",
    "model.lora_rank": "a pretrained T5 or causal language model",
    "model.revision": "a model from the hub",
    "model.image_encoder": "a pretrained policy-resnet",
}
"""Which models each built-in key is for, in the words of the message that refuses it elsewhere."""


def _join_family_settings() -> Any:
    """Return a class that inherits every family's keys. Pydantic takes the last base's fields first."""
    classes = list(dict.fromkeys(family.Settings for family in reversed(FAMILIES.values())))
    inherited = {base for each in classes for base in each.__mro__[1:]}
    return create_model("AllKeys", __base__=tuple(each for each in classes if each not in inherited))


_AllKeys: Any = _join_family_settings()


class Model(_AllKeys, FamilySettings):
    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        locations = {key for family in FAMILIES.values() for key in family.location_keys} - {"revision"}
        if key not in locations or value in ("", *built_in_names()):
            return False
        return value.endswith(".py") or (folder / os.path.expanduser(value)).is_dir()

    @model_validator(mode="wrap")
    @classmethod
    def _drop_unused_keys(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """Drop the keys that change nothing in this model. They may be meant for the other models of a sweep."""
        model = validate(values)
        used = {"name"}.union(*(family.used_keys(model) for family in possible_families(model.name)))
        return validate({key: value for key, value in dict(values).items() if key in used})

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name.endswith(".py") and not Path(name).is_file():
            raise ValueError(f"The model file {name} does not exist. Paths in a grid are relative to its file.")
        if not possible_families(name):
            raise ValueError(
                f"model.name = '{name}' is not a built-in model, a hub id, a folder or a .py file. "
                f"{suggest(name, built_in_names())}"
            )
        return name
