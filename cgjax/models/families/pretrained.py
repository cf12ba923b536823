"""What the families with pretrained weights share: a hub model's revision, and LoRA."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from cgjax.models.protocol import FamilySettings, TextFamily


class PretrainedSettings(FamilySettings):
    revision: str | None = Field(None, min_length=1)
    """A commit, tag or branch of a hub model. Unset, it is the cached one, or else `main`."""
    lora_rank: int | None = Field(None, ge=1, le=1024)
    """Trains adapters of this rank, and freezes the pretrained weights."""


class PretrainedFamily(TextFamily):
    hub_ids: ClassVar[Mapping[str, str]]
    """Of its built-in names."""
    has_subwords = True
    location_keys = ("name", "revision")
    settings: PretrainedSettings
    checkpoint: Any
    """Its files: a `hub.ModelFiles`, or something with the same `hashes`."""

    @classmethod
    def used_keys(cls, settings: FamilySettings) -> Collection[str]:
        used = {"pretrained", *super().used_keys(settings)}
        if Path(settings.name).is_absolute():
            used.remove("revision")
        if not settings.pretrained:
            used.remove("lora_rank")
        return used

    @classmethod
    def other_keys(cls, settings: FamilySettings) -> Collection[str]:
        return *super().other_keys(settings), "data.prefix"

    @property
    def location(self) -> str:
        """The hub id, or the folder."""
        return self.hub_ids.get(self.settings.name, self.settings.name)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return self.checkpoint.hashes(weights=self.settings.pretrained)
