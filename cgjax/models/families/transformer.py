"""Transformers that are trained from random weights: the presets, and a user's model file."""

import hashlib
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.families.scratch import ScratchSettings
from cgjax.models.protocol import FamilySettings, TextFamily
from cgjax.models.weights import conversion
from cgjax.text.tokenizer import Tokenizer
from cgjax.user_code import UserCode, run_file


class TransformerSettings(ScratchSettings):
    heads: int | None = Field(None, ge=1)
    """The attention heads of a transformer from scratch. They must divide its width."""
    hidden: int | None = Field(None, ge=1, le=262_144)
    """Its feed-forward width. For `transformer`, that is four times `width` if unset."""
    positions: Literal["learned", "sinusoidal", "relative", "rotary", "none"] | None = None
    """How it sees word order. Unset, its positions are learned."""
    shared_layers: bool = False
    """Applies one layer `layers` times, as a Universal Transformer does."""

    def resized(self, preset: Architecture) -> Architecture:
        """Return the preset with the sizes that these keys set. Only `transformer` has `hidden` follow its width."""
        width, heads = self.width or preset.width, self.heads or preset.heads
        if width % heads:
            raise ValueError(f"a width of {width} does not divide among {heads} heads")
        layers = self.layers or preset.encoder_layers
        return replace(
            preset,
            width=width,
            heads=heads,
            head_width=width // heads,
            hidden=self.hidden or (4 * width if self.name == "transformer" else preset.hidden),
            encoder_layers=layers,
            decoder_layers=layers if preset.decoder_layers else 0,
            positions=self.positions or "",
            shared_layers=self.shared_layers,
        )

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        try:
            if self.name in PRESETS:
                self.resized(PRESETS[self.name])
        except ValueError as error:
            raise ValueError(f"In the model {self.name}, {error}. Change model.width or model.heads.") from None
        return self


class TransformerFamily(TextFamily):
    Settings = TransformerSettings
    settings: TransformerSettings
    names = tuple(PRESETS)
    location_keys = ("name",)
    architecture_class = Architecture
    transformers_format = staticmethod(conversion.transformers_format)

    def __init__(self, settings: FamilySettings) -> None:
        super().__init__(settings)
        self.code = None if settings.name in PRESETS else run_file(Path(settings.name))
        self._arch: Any = (
            getattr(self.code.module, "ARCHITECTURE", None)
            if self.code
            else self.settings.resized(PRESETS[settings.name])
        )
        if not isinstance(self._arch, Architecture) or self._arch.lora_rank:
            raise InputError(
                f"{settings.name} does not set ARCHITECTURE to an Architecture. Import from_scratch from "
                "cgjax.models.architecture, and add: ARCHITECTURE = from_scratch(layers=2, width=64, heads=4, "
                "hidden=128)."
            )
        if not self._arch.decoder_layers and (self.has_own_network or self.settings.tokens != "words"):
            raise InputError(
                f"{settings.name} has no decoder, so it fills in masked words, and takes neither a subclass nor "
                "model.tokens. Remove that, or give it decoder layers."
            )

    @classmethod
    def recognises(cls, name: str) -> bool:
        return name in PRESETS or name.endswith(".py")

    @classmethod
    def used_keys(cls, settings: FamilySettings) -> Collection[str]:
        return super().used_keys(settings) if settings.name in PRESETS else ("tokens",)

    @property
    def task(self) -> str:
        return "seq2seq" if self._arch.decoder_layers else "masked"

    @cached_property
    def hashes(self) -> dict[str, str]:
        if not self.code:
            return {}
        if self.has_own_network:
            with self.code.running():  # Its methods may import or read more.
                self.network(self._arch.with_vocabulary(8), "float32", self.code).parameter_shapes()
        shape = hashlib.sha256(repr(self._arch).encode()).hexdigest()
        return self.code.hashes() | ({"architecture": shape} if self.code.reads_environment else {})

    @property
    def has_own_network(self) -> bool:
        # A subclass has imported its base, and without one JAX need not load.
        base = getattr(sys.modules.get("cgjax.models.transformer"), "Transformer", None)
        return bool(self.code and base and self.code.subclass(base))

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        tokenizer = self.settings.tokenizer(texts)
        return tokenizer, self._arch.with_vocabulary(len(tokenizer.pieces))

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.masked import MaskedModel
        from cgjax.models.transformer import Transformer

        if not arch.decoder_layers:
            return MaskedModel(arch, dtype)
        return ((code and code.subclass(Transformer)) or Transformer)(arch, dtype)
