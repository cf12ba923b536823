"""Decoder-only language models (GPT-2, GPT-NeoX, Llama and Qwen2), from the Hugging Face hub or a folder."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cgjax.models import descriptions
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.families.pretrained import PretrainedFamily, PretrainedSettings
from cgjax.models.weights.causal import STYLES, CausalCheckpoint, transformers_format
from cgjax.text.prompts import read_prompt_tokenizer
from cgjax.text.tokenizer import Tokenizer
from cgjax.user_code import UserCode

HUB_IDS = {
    "distilgpt2": "distilbert/distilgpt2",
    **{name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")},
    **{f"smollm2-{size.lower()}": f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "1.7B")},
    **{f"pythia-{size}": f"EleutherAI/pythia-{size}" for size in ("14m", "70m", "160m", "410m", "1b", "1.4b")},
    **{f"qwen2.5-{size.lower()}": f"Qwen/Qwen2.5-{size}" for size in ("0.5B", "1.5B")},
}


class CausalFamily(PretrainedFamily):
    Settings = PretrainedSettings
    hub_ids = HUB_IDS
    names = tuple(HUB_IDS)
    model_types = tuple(STYLES)
    architecture_class = CausalArchitecture
    transformers_format = staticmethod(transformers_format)

    @cached_property
    def checkpoint(self) -> CausalCheckpoint:
        return CausalCheckpoint(self.location, self.settings.revision)

    @property
    def revisions(self) -> Mapping[str, int]:
        revisions = {}
        if self.checkpoint.has_theta_from_rope_scaling:
            revisions["rope_scaling"] = 1
        if self.checkpoint.architecture.other_ends:
            revisions["end_tokens"] = 1
        return revisions

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        """Its tokens are made of bytes, so no character needs a stand-in."""
        arch = replace(self.checkpoint.architecture, lora_rank=self.settings.lora_rank or 0)
        if self.settings.pretrained and self.checkpoint.is_at_hand:
            self.checkpoint.check()
        return self.read_tokenizer(self.checkpoint.tokenizer_file, arch, cut=False), arch

    def describe(self, arch: Any) -> dict[str, str]:
        return descriptions.describe_causal(arch, pretrained=self.settings.pretrained)

    @classmethod
    def read_tokenizer(cls, path: Path, arch: Any, *, cut: bool) -> Tokenizer:
        return read_prompt_tokenizer(path, arch.vocab_size, arch.end, arch.other_ends)

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.causal.network import CausalModel

        return CausalModel(arch, dtype)

    def build(self, arch: Any, dtype: Any, tokenizer: Tokenizer) -> tuple[Any, dict[str, Any] | None]:
        return self.network(arch, dtype, None), self._params if self.settings.pretrained else None

    @cached_property
    def _params(self) -> dict[str, Any]:
        return self.checkpoint.params()
