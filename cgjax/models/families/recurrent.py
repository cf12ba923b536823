"""LSTM and GRU encoder-decoders, from random weights. The default sizes are Lake and Baroni's."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cgjax.models import descriptions
from cgjax.models.families.scratch import ScratchSettings
from cgjax.models.protocol import FamilySettings, TextFamily
from cgjax.models.recurrent.architecture import RecurrentArchitecture
from cgjax.text.tokenizer import Tokenizer
from cgjax.user_code import UserCode

LAYERS, WIDTH = 2, 200


class RecurrentSettings(ScratchSettings):
    attention: bool = False
    """Adds attention to `lstm` or `gru`."""


class RecurrentFamily(TextFamily):
    Settings = RecurrentSettings
    names = ("lstm", "gru")
    architecture_class = RecurrentArchitecture
    settings: RecurrentSettings

    @classmethod
    def other_keys(cls, settings: FamilySettings) -> Collection[str]:
        return *super().other_keys(settings), "train.teacher_forcing"

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        settings: Any = self.settings
        tokenizer = settings.tokenizer(texts)
        arch = RecurrentArchitecture(
            cell=settings.name,
            vocab_size=len(tokenizer.pieces),
            recurrent_layers=settings.layers or LAYERS,
            width=settings.width or WIDTH,
            attention=settings.attention,
        )
        return tokenizer, arch

    def describe(self, arch: Any) -> dict[str, str]:
        return descriptions.describe_recurrent(arch) | self.settings.describe_tokens()

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.recurrent.network import RecurrentModel

        return RecurrentModel(arch, dtype)
