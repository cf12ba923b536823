"""Transformers that are trained from random weights: the presets, a user's model file, and `decoder`."""

import hashlib
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cgjax.errors import InputError
from cgjax.models import descriptions
from cgjax.models.architecture import BERT_OPTIONS, DECODER, PRESETS, Architecture, DecoderArchitecture
from cgjax.models.families.scratch import ScratchSettings
from cgjax.models.protocol import FamilySettings, TextFamily
from cgjax.models.weights import conversion
from cgjax.text.tokenizer import Tokenizer
from cgjax.user_code import UserCode, run_file

SHAPES: dict[str, Architecture] = PRESETS | {"decoder": DECODER}
GATED_ACTIVATIONS = {"geglu": "gelu", "swiglu": "silu"}
SAME_NAMED_KEYS = ("positions", "shared_layers", "tied", "max_length", *BERT_OPTIONS)
"""Each sets the field of `Architecture` that has its name."""
HASHED_IF_SET = ("positions", "shared_layers", "lora_rank", *BERT_OPTIONS)
"""At their defaults, these fields are no part of a model file's identity. Every new field belongs here."""


class TransformerSettings(ScratchSettings):
    heads: int | None = Field(None, ge=1)
    """The attention heads of a transformer from scratch. They must divide its width."""
    hidden: int | None = Field(None, ge=1, le=262_144)
    """Its feed-forward width. For `transformer` and `decoder`, that is four times `width` if unset."""
    positions: Literal["learned", "sinusoidal", "relative", "rotary", "none"] | None = None
    """How it sees word order. Unset, its positions are learned."""
    shared_layers: bool = False
    """Applies one layer `layers` times, as a Universal Transformer does."""
    max_length: int | None = Field(None, ge=2, le=4096)
    """The most tokens in a source or a target, or for `decoder` in both together."""
    norm: Literal["post", "pre", "none"] | None = None
    """Where its layer norms stand. Unset, that is `pre` for `decoder`, and otherwise `post`."""
    activation: Literal["relu", "gelu", "geglu", "swiglu"] | None = None
    """That of its feed-forward layers."""
    biases: Literal["all", "feed_forward", "none"] = "all"
    """Which of its linear layers have bias vectors."""
    tied: bool = True
    """Whether its output layer is the target's embedding table."""
    shared_embeddings: bool = False
    """Whether its encoder and decoder embed with one table."""
    dense_head: bool | None = None
    """Puts BERT's dense layer before the output layer. Unset, only a post-norm model with an encoder has it."""
    init: Literal["bert", "width", "small"] = "bert"
    """[How its weights are drawn](models.md#a-transformer-from-the-grid)."""
    init_scale: float = Field(1.0, gt=0, le=1000)
    """Multiplies those weights."""
    embedding_scale: float = Field(1.0, gt=0, le=1000)
    """Multiplies the embeddings, before positions are added."""
    position_scale: float | None = Field(None, gt=0, le=1000)
    """Multiplies learned or sinusoidal positions. Unset, sinusoids are as large as the initial embeddings."""
    rotary_theta: float = Field(10_000.0, gt=1, le=1e12)
    """The base of rotary positions' wavelengths."""
    rotary_cross_attention: bool = False
    """Rotates cross-attention's queries and keys too."""
    drop_embeddings: bool = True
    """Whether dropout falls on the embeddings."""
    drop_attention: bool = True
    """Whether it falls on the attention weights."""
    drop_hidden: bool = False
    """Whether it falls inside the feed-forward layers."""

    def architecture(self) -> Architecture:
        """Return the named shape, as these keys change it."""
        shape = SHAPES[self.name]
        width, heads = self.width or shape.width, self.heads or shape.heads
        if width % heads:
            raise ValueError(f"a width of {width} does not divide among {heads} heads")
        changes = {key: getattr(self, key) for key in SAME_NAMED_KEYS if getattr(self, key) is not None}
        changes |= {"width": width, "heads": heads, "head_width": width // heads}
        changes["hidden"] = self.hidden or (4 * width if self.name in ("transformer", "decoder") else shape.hidden)
        for side in ("encoder_layers", "decoder_layers"):
            if self.layers and getattr(shape, side):
                changes[side] = self.layers
        if self.activation:
            changes["activation"] = GATED_ACTIVATIONS.get(self.activation, self.activation)
            changes["gated"] = self.activation in GATED_ACTIVATIONS
        return replace(shape, **changes)

    def unused_keys(self) -> set[str]:
        """Return the keys that the model's shape, or its kind of positions, leaves without effect."""
        shape, unused = SHAPES[self.name], set()
        if not (shape.encoder_layers and shape.decoder_layers):
            unused |= {"shared_embeddings", "rotary_cross_attention"}
        if self.positions != "rotary":
            unused |= {"rotary_theta", "rotary_cross_attention"}
        if self.positions not in (None, "learned", "sinusoidal"):
            unused.add("position_scale")
        return unused

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        try:
            if self.name in SHAPES:
                self.architecture()
        except ValueError as error:
            raise ValueError(f"In the model {self.name}, {error}. Change model.width or model.heads.") from None
        return self


class ScratchTransformerFamily(TextFamily):
    """What the two families of this module share."""

    Settings = TransformerSettings
    settings: TransformerSettings
    transformers_format = staticmethod(conversion.transformers_format)
    shape: Architecture
    """The architecture, as yet without a vocabulary."""

    @classmethod
    def used_keys(cls, settings: Any) -> Collection[str]:
        if settings.name not in SHAPES:
            return ("tokens",)
        return set(super().used_keys(settings)) - settings.unused_keys()

    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, Any]:
        tokenizer = self.settings.tokenizer(texts)
        return tokenizer, self.shape.with_vocabulary(len(tokenizer.pieces))

    def describe(self, arch: Any) -> dict[str, str]:
        parts = descriptions.describe_transformer(arch, pretrained=False) | self.settings.describe_tokens()
        if self.has_own_network:
            parts["code"] = f"the changes that {Path(self.settings.name).name} makes"
        return parts


class DecoderFamily(ScratchTransformerFamily):
    names = ("decoder",)
    architecture_class = DecoderArchitecture

    def __init__(self, settings: FamilySettings) -> None:
        super().__init__(settings)
        self.shape = self.settings.architecture()

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.decoder import Decoder

        return Decoder(arch, dtype)


class TransformerFamily(ScratchTransformerFamily):
    names = tuple(PRESETS)
    location_keys = ("name",)
    architecture_class = Architecture

    def __init__(self, settings: FamilySettings) -> None:
        super().__init__(settings)
        if settings.name in PRESETS:
            self.shape = self.settings.architecture()
        else:
            self.code = run_file(Path(settings.name))
            self.shape = _read_architecture(self.code, settings.name)
        if not self.shape.decoder_layers and (self.has_own_network or self.settings.tokens != "words"):
            raise InputError(
                f"{settings.name} has no decoder, so it fills in masked words, and takes neither a subclass nor "
                "model.tokens. Remove that, or give it decoder layers."
            )

    @classmethod
    def recognises(cls, name: str) -> bool:
        return name in PRESETS or name.endswith(".py")

    @property
    def task(self) -> str:
        return "seq2seq" if self.shape.decoder_layers else "masked"

    @cached_property
    def hashes(self) -> dict[str, str]:
        if not self.code:
            return {}
        if self.has_own_network:
            with self.code.running():  # Its methods may import or read more.
                self.network(self.shape.with_vocabulary(8), "float32", self.code).parameter_shapes()
        if self.code.reads_environment:
            return self.code.hashes() | {"architecture": hash_architecture(self.shape)}
        return self.code.hashes()

    @property
    def has_own_network(self) -> bool:
        # A subclass has imported its base, and without one JAX need not load.
        base = getattr(sys.modules.get("cgjax.models.transformer"), "Transformer", None)
        return bool(self.code and base and self.code.find_subclass(base))

    @classmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        from cgjax.models.masked import MaskedModel
        from cgjax.models.transformer import Transformer

        if not arch.decoder_layers:
            return MaskedModel(arch, dtype)
        subclass = code.find_subclass(Transformer) if code else None
        return (subclass or Transformer)(arch, dtype)


def _read_architecture(code: UserCode, name: str) -> Architecture:
    arch = getattr(code.module, "ARCHITECTURE", None)
    if not isinstance(arch, Architecture) or not arch.encoder_layers or arch.lora_rank:
        raise InputError(
            f"{name} does not set ARCHITECTURE to an Architecture. Import from_scratch from "
            "cgjax.models.architecture, and add: ARCHITECTURE = from_scratch(layers=2, width=64, heads=4, "
            "hidden=128)."
        )
    return arch


def hash_architecture(arch: Architecture) -> str:
    """Return the hash by which a model file that reads the environment counts in a run's identity."""
    hashed = [
        f"{field.name}={getattr(arch, field.name)!r}"
        for field in fields(arch)
        if field.name not in HASHED_IF_SET or getattr(arch, field.name) != field.default
    ]
    return hashlib.sha256(f"Architecture({', '.join(hashed)})".encode()).hexdigest()
