"""The `[model]` table of a grid."""

import os
from pathlib import Path

from pydantic import field_validator

from cgjax.errors import suggest
from cgjax.models.architecture import PRESETS
from cgjax.models.pretrained import HUB_ID, HUB_IDS
from cgjax.section import Section

NAMES = (*PRESETS, *HUB_IDS)


class Model(Section):
    name: str

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        return key == "name" and value not in ("", *NAMES) and (folder / os.path.expanduser(value)).is_dir()

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if not (name in NAMES or HUB_ID.fullmatch(name) or (Path(name).is_absolute() and Path(name).is_dir())):
            raise ValueError(
                f"model.name = '{name}' is not a built-in model, a hub id or a folder. {suggest(name, NAMES)}"
            )
        return name
