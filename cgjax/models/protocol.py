"""What the tasks, the planner and the saved models know of a model family. This module does not import JAX."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from cgjax.errors import InputError
from cgjax.models.weights.links import TransformersFormat
from cgjax.section import Section
from cgjax.text.packing import SequenceCosts
from cgjax.text.tokenizer import Tokenizer, read_t5_tokenizer
from cgjax.user_code import UserCode

FRAME_SIZE = 32
"""The side of a policy's camera image, in pixels."""


class FamilySettings(Section):
    """The keys of `[model]` that all families share. A family adds its own in a subclass, each with a default."""

    name: str
    """A built-in model or policy, a hub id, a folder or a Python file."""
    pretrained: bool = True
    """With `false`, a T5 or a causal model keeps its shape and tokenizer, and starts from random weights."""


class ModelFamily(ABC):
    """A kind of model. An instance is the one model that a `[model]` table describes."""

    Settings: ClassVar[type[FamilySettings]] = FamilySettings
    names: ClassVar[Collection[str]] = ()
    """Its built-in values of `model.name`."""
    model_types: ClassVar[Collection[str]] = ()
    """The values of `model_type` by which a folder's or a hub model's config.json selects it."""
    location_keys: ClassVar[Collection[str]] = ()
    """Keys that only say where its files are. A run's identity has the files' `hashes` instead."""

    def __init__(self, settings: FamilySettings) -> None:
        self.settings = settings

    @classmethod
    def recognises(cls, name: str) -> bool:
        """Whether this `model.name` is of this family, without a look at any config.json."""
        return name in cls.names

    @classmethod
    def used_keys(cls, settings: FamilySettings) -> Collection[str]:
        """The keys besides `name` that affect this model. The others are reset, so that they make no new cell."""
        return cls.Settings.model_fields.keys() - FamilySettings.model_fields.keys()

    @classmethod
    def other_keys(cls, settings: FamilySettings) -> Collection[str]:
        """Those of the dotted `OPTIONAL_KEYS`, outside `[model]`, that affect this model."""
        return ()

    @property
    @abstractmethod
    def task(self) -> str:
        """The name of the task that the model learns, from `tasks.registry`."""

    @property
    def hashes(self) -> Mapping[str, str]:
        """The sha256 of each file that the model is made from. Files on the hub are fetched."""
        return {}

    @property
    def revisions(self) -> Mapping[str, int]:
        """As `Workload.revisions`, for corrections to the model itself."""
        return {}

    def describe(self, arch: Any) -> dict[str, str]:
        """Return a phrase for each part of the workload's architecture, for a report's methods.

        The first part is the `kind`, such as "a decoder-only transformer". The others follow the word "with".
        """
        return {}


class TextArchitecture(SequenceCosts, Protocol):
    """The sizes and costs of a text model: a frozen dataclass, whose fields a saved model keeps as JSON.

    Each of these may be a field or a property.
    """

    vocab_size: int
    max_length: int
    """The most tokens in a source or a target, with the end token."""
    width: int
    layers: int
    recurrent_layers: int
    """The number of layers that each token passes in turn, after the token before it."""
    parameters: int
    adapter_parameters: int
    """If any parameters are adapters, they alone are trained. Runs then share the pretrained weights."""
    cached_values: int
    """How many numbers the decoding cache keeps for each token."""
    scoring_values: int
    """The most numbers that a forward pass without gradients holds at once, for each token."""

    def longest_target(self, source: Any) -> Any:
        """Return the most tokens in a target, with the end token, after a source of this length."""


class TextFamily(ModelFamily):
    """Models of text. For the seq2seq task, the network is a `models.network.SequenceModel`."""

    architecture_class: ClassVar[type]
    has_subwords: ClassVar[bool] = False
    code: UserCode | None = None
    """The user's Python file that describes the model, if there is one."""

    @classmethod
    def other_keys(cls, settings: FamilySettings) -> Collection[str]:
        return ("train.label_smoothing",)

    @property
    def task(self) -> str:
        return "seq2seq"

    @property
    def has_own_network(self) -> bool:
        """Whether the user wrote some of the network, which must then be checked before it is trusted."""
        return False

    def fit_exactly(self, texts: Sequence[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, TextArchitecture]:
        """As `fit`, for texts that its tokenizer changes: return one that was altered to keep them, if there is one."""
        return self.fit(texts, escapes)

    @abstractmethod
    def fit(self, texts: Iterable[str], escapes: Mapping[str, str]) -> tuple[Tokenizer, TextArchitecture]:
        """Return the tokenizer and the architecture for a data set with these texts and `Benchmark.escapes`."""

    @classmethod
    @abstractmethod
    def network(cls, arch: Any, dtype: Any, code: UserCode | None) -> Any:
        """Import and return the Flax module. A saved model is rebuilt from these arguments alone."""

    def build(self, arch: Any, dtype: Any, tokenizer: Tokenizer) -> tuple[Any, dict[str, Any] | None]:
        """Return the network and its pretrained parameters, or None if each run draws its own."""
        return self.network(arch, dtype, self.code), None

    @classmethod
    def read_tokenizer(cls, path: Path, arch: Any, *, cut: bool) -> Tokenizer:
        """Read a saved model's tokenizer.json. If its vocabulary was `cut`, `arch` does not have the file's size."""
        return read_t5_tokenizer(path, None if cut else arch.vocab_size)

    @classmethod
    def transformers_format(cls, arch: Any, params: Mapping[str, np.ndarray]) -> TransformersFormat:
        """Say how transformers holds the model with these parameters, which are given by their paths."""
        raise InputError("transformers cannot load a model of this family. Use `cgjax predict`.")


@dataclass(frozen=True)
class PolicyArchitecture:
    """A policy's input and output, and its costs. FLOPs and activations are for one observation's forward pass."""

    sees: Literal["state", "pixels", "features"]
    """`features` are what a frozen encoder makes of the pixels."""
    says: Literal["action", "subgoal"]
    layers: int
    parameters: int
    trained_flops: int
    frozen_flops: int
    activations: int


class Observation(NamedTuple):
    """A policy's input."""

    instruction: Int[Any, " item"]
    gripper: Float[Any, "item 2"]
    holding: Bool[Any, " item"]
    table: Any
    """The coordinates of the blocks, by colour, and of the goal; or a camera image."""


class PolicyFamily(ModelFamily):
    """Policies for the tabletop. The network maps an `Observation`, the encoder and an `ItemDropout` to its output."""

    arch: PolicyArchitecture

    @property
    def task(self) -> str:
        return "imitation"

    @abstractmethod
    def build(self, dtype: Any, dropout: float) -> tuple[Any, Any]:
        """Import and return the Flax module, and the arrays of a frozen encoder that all runs share, or None."""
