"""What a `[model]` table stands for: a tokenizer, an architecture and perhaps weights. Only `build` imports JAX."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgjax.errors import InputError
from cgjax.models import t5x
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.pretrained import Checkpoint, Pretrained
from cgjax.models.settings import Model, is_t5
from cgjax.text.tokenizer import Tokenizer, subwords, whole_words
from cgjax.user_code import run_file

if TYPE_CHECKING:
    from cgjax.models.transformer import Transformer


class ModelSource:
    def __init__(self, settings: Model) -> None:
        self.name = name = settings.name
        self.code = run_file(Path(name)) if name.endswith(".py") else None
        self.checkpoint = _checkpoint(name) if is_t5(name) else None
        self._pretrained = settings.pretrained and is_t5(name)
        self._cut = settings.vocabulary == "task"

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of the files that the model is made from. If there are any, they stand for its name in a run's identity."""
        if self.checkpoint:
            return self.checkpoint.hashes(weights=self._pretrained)
        return {"code": self.code.sha256} if self.code else {}

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str] | None = None) -> tuple[Tokenizer, Architecture]:
        """The tokenizer and the architecture for a data set with these texts. Only subwords need `escapes`."""
        if self.checkpoint:
            arch = self.checkpoint.architecture
            if not self._pretrained:
                # With no tensors to settle it: T5 scales its output exactly where it ties its embeddings.
                arch = replace(arch, tied=arch.tied and arch.scale_output)
            tokenizer = subwords(self.checkpoint.tokenizer_file, arch.vocab_size).escaping(escapes or {})
            if self._cut:
                words = {word for text in texts for word in text.split()}
                tokenizer = tokenizer.keeping(token for word in words for token in tokenizer.encode_word(word))
        else:
            tokenizer, arch = whole_words(texts), self._shape
        return tokenizer, arch.with_vocabulary(len(tokenizer.pieces))

    def build(
        self, arch: Architecture, dtype: Any, kept: Sequence[int] | None = None
    ) -> tuple["Transformer", dict[str, Any] | None]:
        """The module, and every run's first parameters if they are not drawn. `kept` is the tokenizer's."""
        from cgjax.models.transformer import Transformer

        arch, params = self._weights if self._pretrained else (arch, None)
        if params and kept:
            arch = arch.with_vocabulary(len(kept))
            params = params | {name: params[name][list(kept)] for name in params if name.endswith("embedding")}
        custom = self.code.subclass(Transformer) if self.code else None
        return (custom or Transformer)(arch, dtype), params

    @property
    def _shape(self) -> Architecture:
        if not self.code:
            return PRESETS[self.name]
        if not isinstance(arch := getattr(self.code.module, "ARCHITECTURE", None), Architecture):
            raise InputError(
                f"{self.name} does not set ARCHITECTURE to an Architecture. Import from_scratch from "
                "cgjax.models.architecture, and add: ARCHITECTURE = from_scratch(layers=2, width=64, heads=4, "
                "hidden=128)."
            )
        return arch

    @cached_property
    def _weights(self) -> tuple[Architecture, dict[str, Any]]:
        from cgjax.models import weights

        assert self.checkpoint
        return weights.load(self.checkpoint)


def _checkpoint(name: str) -> Checkpoint:
    folder = Path(name)
    if folder.is_absolute() and not any(folder.glob("model*.safetensors")) and (arrays := t5x.find(folder)):
        return t5x.T5X(arrays)
    return Pretrained(name)
