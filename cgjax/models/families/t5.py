"""T5 1.0 and 1.1, from the Hugging Face hub, a folder in transformers' layout, or a T5X checkpoint."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from cgjax.models import descriptions
from cgjax.models.architecture import Architecture
from cgjax.models.families.pretrained import PretrainedFamily, PretrainedSettings
from cgjax.models.families.transformer import TransformerFamily
from cgjax.models.weights import conversion, t5x
from cgjax.models.weights.t5 import HUB_IDS, TransformersCheckpoint
from cgjax.text.tokenizer import Tokenizer, choose_escapes, read_t5_tokenizer


class T5Settings(PretrainedSettings):
    vocabulary: Literal["full", "task"] = "full"
    """`task` cuts a T5's vocabulary to the tokens of its data, which is faster and another experiment."""


class T5Family(PretrainedFamily):
    Settings = T5Settings
    hub_ids = HUB_IDS
    names = tuple(HUB_IDS)
    model_types = ("t5",)
    architecture_class = Architecture
    network = TransformerFamily.network
    transformers_format = staticmethod(conversion.transformers_format)
    settings: T5Settings

    @classmethod
    def recognises(cls, name: str) -> bool:
        return name in HUB_IDS or bool(t5x.find(Path(name)))

    @cached_property
    def checkpoint(self) -> conversion.Checkpoint:
        arrays = t5x.find(Path(self.settings.name))
        return t5x.T5XCheckpoint(arrays) if arrays else TransformersCheckpoint(self.location, self.settings.revision)

    @property
    def revisions(self) -> Mapping[str, int]:
        overruled = isinstance(self.checkpoint, TransformersCheckpoint) and self.checkpoint.overrides
        return {"dense_act_fn": 1} if overruled else {}

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        return self._fit_architecture(self._tokenizer.with_escapes(escapes), texts)

    def fit_exactly(self, texts: Sequence[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        words = {word for text in texts for word in text.split()}
        tokenizer = self._tokenizer.with_escapes(choose_escapes(self._tokenizer.with_escapes(escapes), words))
        if not all(map(tokenizer.reads_back, words)):
            tokenizer = tokenizer.with_respelling()
        return self._fit_architecture(tokenizer, texts)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return read_t5_tokenizer(self.checkpoint.tokenizer_file, self.checkpoint.architecture.vocab_size)

    def _fit_architecture(self, tokenizer: Tokenizer, texts: Iterable[str]) -> tuple[Tokenizer, Any]:
        arch = self.checkpoint.architecture
        if self.settings.pretrained:
            conversion.check_if_at_hand(self.checkpoint)
        else:
            if isinstance(self.checkpoint, TransformersCheckpoint):
                self.checkpoint.check_initializer()
            # No tensors show whether the embeddings are tied, but T5 scales its output exactly where they are.
            arch = replace(arch, tied=arch.tied and arch.scale_output)
        if self.settings.vocabulary == "task":
            words = {word for text in texts for word in text.split()}
            tokenizer = tokenizer.restrict_to(token for word in words for token in tokenizer.encode_word(word))
        return tokenizer, replace(arch, vocab_size=len(tokenizer.pieces), lora_rank=self.settings.lora_rank or 0)

    def describe(self, arch: Any) -> dict[str, str]:
        parts = descriptions.describe_transformer(arch, pretrained=self.settings.pretrained)
        del parts["tables"]  # Only the tensors show whether they are tied, and those may not have been fetched yet.
        if self.settings.vocabulary == "task":
            parts["tokens"] = "a vocabulary cut to the data's subwords"
        return parts

    def build(self, arch: Any, dtype: Any, tokenizer: Tokenizer) -> tuple[Any, dict[str, Any] | None]:
        if not self.settings.pretrained:
            return super().build(arch, dtype, tokenizer)
        found, params = self._weights
        arch = replace(found, lora_rank=arch.lora_rank)
        if tokenizer.original_ids:
            rows = list(tokenizer.original_ids)
            arch = arch.with_vocabulary(len(rows))
            params = params | {name: params[name][rows] for name in params if name.endswith("embedding")}
        return self.network(arch, dtype, None), params

    @cached_property
    def _weights(self) -> tuple[Any, dict[str, Any]]:
        return conversion.load(self.checkpoint)
