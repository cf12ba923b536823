"""The `[model]` table of a grid."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator, model_validator

from cgjax.errors import suggest
from cgjax.models.architecture import PRESETS
from cgjax.models.families import ENCODER, FAMILIES
from cgjax.models.hub import is_place
from cgjax.models.pretrained import HUB_IDS
from cgjax.section import Section

NAMES = (*PRESETS, *HUB_IDS, *FAMILIES)


def is_t5(name: str) -> bool:
    return name not in (*PRESETS, *FAMILIES) and not name.endswith(".py")


def has_encoder(name: str) -> bool:
    return name in FAMILIES and FAMILIES[name].sees == "features"


class Model(Section):
    name: str
    pretrained: bool = True
    vocabulary: Literal["full", "task"] = "full"
    image_encoder: str = ENCODER

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        if key not in ("name", "image_encoder") or value in ("", *NAMES):
            return False
        return value.endswith(".py") or (folder / os.path.expanduser(value)).is_dir()

    @model_validator(mode="before")
    @classmethod
    def _without_idle_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A key that changes nothing in this model may be meant for the others of a sweep. It makes no other cell."""
        name = str(values.get("name"))
        idle = {
            "pretrained": values.get("pretrained") is False and not (is_t5(name) or has_encoder(name)),
            "vocabulary": values.get("vocabulary") == "task" and not is_t5(name),
            "image_encoder": not has_encoder(name) or values.get("pretrained") is False,
        }
        return {key: value for key, value in values.items() if not idle.get(key)}

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.endswith(".py"):
            if not Path(name).is_file():
                raise ValueError(f"The model file {name} does not exist. Paths in a grid are relative to its file.")
        elif not (name in NAMES or is_place(name)):
            raise ValueError(
                f"model.name = '{name}' is not a built-in model, a hub id, a folder or a .py file. "
                f"{suggest(name, NAMES)}"
            )
        return name

    @field_validator("image_encoder")
    @classmethod
    def _somewhere(cls, encoder: str) -> str:
        if not is_place(encoder):
            raise ValueError(f"model.image_encoder = '{encoder}' is neither a hub id nor a folder. Try {ENCODER}.")
        return encoder
