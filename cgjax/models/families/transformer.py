"""Transformers that are trained from random weights: the presets, and a user's model file."""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import field_validator

from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.protocol import FamilySettings, TextFamily
from cgjax.models.weights import conversion
from cgjax.text.tokenizer import Tokenizer, by_pattern, token_pattern, whole_words
from cgjax.user_code import UserCode, run_file


class TransformerSettings(FamilySettings):
    tokens: str = "words"

    @field_validator("tokens")
    @classmethod
    def _usable(cls, tokens: str) -> str:
        token_pattern(tokens)
        return tokens


class TransformerFamily(TextFamily):
    Settings = TransformerSettings
    settings: TransformerSettings
    names = tuple(PRESETS)
    location_keys = ("name",)
    architecture_class = Architecture
    to_transformers = staticmethod(conversion.to_transformers)

    def __init__(self, settings: FamilySettings) -> None:
        super().__init__(settings)
        self.code = None if settings.name in PRESETS else run_file(Path(settings.name))
        self._arch: Any = getattr(self.code.module, "ARCHITECTURE", None) if self.code else PRESETS[settings.name]
        if not isinstance(self._arch, Architecture):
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
        pattern = token_pattern(self.settings.tokens)
        tokenizer = by_pattern(texts, pattern) if pattern else whole_words(texts)
        return tokenizer, self._arch.with_vocabulary(len(tokenizer.pieces))

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.masked import MaskedModel
        from cgjax.models.transformer import Transformer

        if not arch.decoder_layers:
            return MaskedModel(arch, dtype)
        return ((code and code.subclass(Transformer)) or Transformer)(arch, dtype)
