"""The built-in policies of the tabletop task."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo, field_validator

from cgjax.errors import InputError
from cgjax.models.policies.architecture import POLICIES
from cgjax.models.protocol import FamilySettings, PolicyFamily
from cgjax.models.weights import hub

ENCODER = "timm/resnet18.a1_in1k"
WITH_ENCODER = {name for name, arch in POLICIES.items() if arch.sees == "features"}


class PolicySettings(FamilySettings):
    image_encoder: str = ENCODER
    """The frozen encoder of `policy-resnet`."""

    @field_validator("image_encoder")
    @classmethod
    def _check_location(cls, encoder: str, info: ValidationInfo) -> str:
        if info.data.get("name") in WITH_ENCODER and info.data.get("pretrained") and not hub.is_location(encoder):
            raise ValueError(f"model.image_encoder = '{encoder}' is neither a hub id nor a folder. Try {ENCODER}.")
        return encoder


class TabletopFamily(PolicyFamily):
    Settings = PolicySettings
    names = tuple(POLICIES)
    location_keys = ("image_encoder",)
    settings: PolicySettings

    def __init__(self, settings: FamilySettings) -> None:
        super().__init__(settings)
        self.arch = POLICIES[settings.name]

    @classmethod
    def used_keys(cls, settings: FamilySettings) -> Collection[str]:
        if settings.name not in WITH_ENCODER:
            return ()
        return ("pretrained", "image_encoder") if settings.pretrained else ("pretrained",)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {"encoder": hub.file_hash(self._encoder_file)} if self._encoder_file else {}

    def build(self, dtype: Any, dropout: float) -> tuple[Any, Any]:
        from cgjax.models.policies import network, resnet

        encoder = None
        if self._encoder_file:
            encoder = resnet.convert(hub.read_tensors(self._encoder_file), self.settings.image_encoder)
        elif self.settings.name in WITH_ENCODER:
            encoder = resnet.untrained()
        return network.Policy(self.arch, dtype, dropout), encoder

    @cached_property
    def _encoder_file(self) -> Path | None:
        """The pretrained encoder's weights, if the policy has one."""
        if self.settings.name not in WITH_ENCODER or not self.settings.pretrained:
            return None
        path = hub.find(self.settings.image_encoder, "model.safetensors", "model.image_encoder")
        if not path:
            raise InputError(
                f"The encoder '{self.settings.image_encoder}' has no model.safetensors. Set model.image_encoder "
                f"to a ResNet-18 of timm's, such as {ENCODER}, or to a folder with that file."
            )
        return path
