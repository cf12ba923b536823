"""What the families that start from random weights share: their keys for size, and a vocabulary from the data."""

from collections.abc import Iterable

from pydantic import Field, field_validator

from cgjax.models.protocol import FamilySettings
from cgjax.text.tokenizer import Tokenizer, fit_pattern_tokenizer, fit_word_tokenizer, token_pattern


class ScratchSettings(FamilySettings):
    tokens: str = "words"
    """For a model from scratch: `words`, `characters`, or a regular expression for one token."""
    layers: int | None = Field(None, ge=1, le=128)
    """The layers in the encoder of a model from scratch, and again in its decoder."""
    width: int | None = Field(None, ge=1, le=16_384)
    """The width of a model from scratch."""

    @field_validator("tokens")
    @classmethod
    def _check_pattern(cls, tokens: str) -> str:
        token_pattern(tokens)
        return tokens

    def describe_tokens(self) -> dict[str, str]:
        named = {"words": "whole words as tokens", "characters": "characters as tokens"}
        return {"tokens": named.get(self.tokens, f"the matches of {self.tokens} as tokens")}

    def tokenizer(self, texts: Iterable[str]) -> Tokenizer:
        pattern = token_pattern(self.tokens)
        return fit_pattern_tokenizer(texts, pattern) if pattern else fit_word_tokenizer(texts)
