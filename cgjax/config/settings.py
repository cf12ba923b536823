"""The settings of one cell, with their types, limits and defaults. docs/grids.md describes each."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from cgjax.data.settings import Data
from cgjax.fairness.settings import Intervene
from cgjax.models.settings import Model
from cgjax.section import Section
from cgjax.selection.settings import Select

MAX_UPDATES = 10**8
READING_KEYS = ("data.official", "data.encoding", "data.separator", "data.overlap")
"""Keys whose whole effect shows in the data's hashes, so that they are no part of a run's identity."""


class Train(Section):
    exposure: float | None = Field(None, ge=0)
    updates: int | None = Field(None, ge=0)
    batch_size: int = Field(32, ge=1, le=4096)
    learning_rate: float = Field(3e-4, gt=0)
    warmup: int = Field(100, ge=0, le=MAX_UPDATES)
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    weight_decay: float = Field(0.01, ge=0)
    clip: float = Field(1.0, ge=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    curve_points: int = Field(10, ge=0)
    patience: int | None = Field(None, ge=1)

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        lengths = {"exposure", "updates"}
        return lengths if later.keys() & lengths else set()

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.exposure is None) == (self.updates is None):
            raise ValueError("Set exactly one of train.exposure (passes over each example) and train.updates.")
        if self.patience and not self.curve_points:
            raise ValueError("train.patience counts curve points, but train.curve_points is 0. Raise it.")
        return self


class Settings(Section):
    data: Data
    intervene: Intervene
    select: Select
    model: Model
    train: Train

    def flat(self, *, defaults: bool = True) -> dict[str, Any]:
        """Return the values by dotted key, with or without those that are at their defaults."""
        sections = self.model_dump(exclude_defaults=not defaults)
        return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}

    def paths(self) -> set[str]:
        """Return the dotted keys whose values are paths."""
        return {f"{name}.{key}" for name, section in self for key in section.paths()}

    def files(self) -> set[str]:
        """Return every path that a setting names."""
        values = map(self.flat().__getitem__, self.paths())
        return {path for value in values for path in (value if isinstance(value, tuple) else [value])}

    @property
    def keeps_white_space(self) -> bool:
        """Whether the model's tokens tell one space from two, or from a line break."""
        return getattr(self.model, "tokens", "words") != "words"


SECTIONS: dict[str, Any] = {name: field.annotation for name, field in Settings.model_fields.items()}
KEYS = {f"{name}.{key}": field for name, section in SECTIONS.items() for key, field in section.model_fields.items()}


def choices(key: str) -> list[str]:
    """Return the names that a key accepts, if it accepts only a few."""
    options = get_args(KEYS[key].annotation)
    return [name for option in options for name in get_args(option) or [option] if isinstance(name, str)]
