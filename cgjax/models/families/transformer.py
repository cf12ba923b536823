"""Transformers over whole words, trained from random weights: the presets, and a user's model file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.protocol import FamilySettings, TextFamily
from cgjax.models.weights import conversion
from cgjax.text.tokenizer import Tokenizer, whole_words
from cgjax.user_code import UserCode, run_file


class TransformerFamily(TextFamily):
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

    @classmethod
    def recognises(cls, name: str) -> bool:
        return name in PRESETS or name.endswith(".py")

    @property
    def task(self) -> str:
        return "seq2seq" if self._arch.decoder_layers else "masked"

    @property
    def hashes(self) -> dict[str, str]:
        return {"code": self.code.sha256} if self.code else {}

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        tokenizer = whole_words(texts)
        return tokenizer, self._arch.with_vocabulary(len(tokenizer.pieces))

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.masked import MaskedModel
        from cgjax.models.transformer import Transformer

        if not arch.decoder_layers:
            return MaskedModel(arch, dtype)
        return ((code and code.subclass(Transformer)) or Transformer)(arch, dtype)
