"""What a `[model]` table stands for: a tokenizer, an architecture and perhaps weights. Only `build` imports JAX."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cgjax.data.tokenizer import Tokenizer, subwords, whole_words
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.pretrained import Pretrained
from cgjax.models.settings import Model

if TYPE_CHECKING:
    from cgjax.models.transformer import Transformer


class ModelSource:
    def __init__(self, settings: Model) -> None:
        self.name = settings.name
        self.pretrained = None if settings.name in PRESETS else Pretrained(settings.name)

    @property
    def hashes(self) -> dict[str, str]:
        """Of the files that the model is made from. If there are any, they stand for its name in a run's identity."""
        return self.pretrained.hashes if self.pretrained else {}

    def fit(self, texts: Iterable[str]) -> tuple[Tokenizer, Architecture]:
        """The tokenizer and the architecture for a data set with these texts."""
        if self.pretrained:
            arch = self.pretrained.architecture
            return subwords(self.pretrained.file("tokenizer.json"), arch.vocab_size), arch
        tokenizer = whole_words(texts)
        return tokenizer, PRESETS[self.name].with_vocabulary(len(tokenizer.pieces))

    def build(self, arch: Architecture, dtype: Any) -> tuple["Transformer", dict[str, Any] | None]:
        """The module, and the parameters that every run starts from if they are not drawn."""
        from cgjax.models.transformer import Transformer

        arch, params = self._weights if self.pretrained else (arch, None)
        return Transformer(arch, dtype), params

    @cached_property
    def _weights(self) -> tuple[Architecture, dict[str, Any]]:
        from cgjax.models import weights

        assert self.pretrained
        return weights.load(self.pretrained)
