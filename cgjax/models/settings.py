"""The `[model]` table of a grid."""

import os
from pathlib import Path
from typing import Any

from pydantic import field_validator, model_validator

from cgjax.errors import suggest
from cgjax.models.architecture import PRESETS
from cgjax.models.pretrained import HUB_ID, HUB_IDS
from cgjax.section import Section

NAMES = (*PRESETS, *HUB_IDS)


def has_weights(name: str) -> bool:
    return name not in PRESETS and not name.endswith(".py")


class Model(Section):
    name: str
    pretrained: bool = True

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        if key != "name" or value in ("", *NAMES):
            return False
        return value.endswith(".py") or (folder / os.path.expanduser(value)).is_dir()

    @model_validator(mode="before")
    @classmethod
    def _already_random(cls, values: dict[str, Any]) -> dict[str, Any]:
        """`pretrained = false` changes nothing in a model without weights, so it must not make another cell."""
        if values.get("pretrained") is False and not has_weights(str(values.get("name"))):
            return values | {"pretrained": True}
        return values

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.endswith(".py"):
            if not Path(name).is_file():
                raise ValueError(f"The model file {name} does not exist. Paths in a grid are relative to its file.")
        elif not (name in NAMES or HUB_ID.fullmatch(name) or (Path(name).is_absolute() and Path(name).is_dir())):
            raise ValueError(
                f"model.name = '{name}' is not a built-in model, a hub id, a folder or a .py file. "
                f"{suggest(name, NAMES)}"
            )
        return name
