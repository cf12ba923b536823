"""The settings of one cell, with their types, limits and defaults. docs/grids.md describes each."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_UPDATES = 10**8
BENCHMARKS = ("cogs", "scan")
FILE_KEYS = ("data.train", "data.eval", "data.dev", "data.test")
ScanSplit = Literal["simple", "length", "add_jump", "add_turn_left", "around_right"]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class Data(Section):
    name: str | None = None
    pool: Literal["all", "easy", "hard"] = "all"
    split: ScanSplit | None = None
    train: str | None = None
    eval: str | None = None
    dev: str | None = None
    test: str | None = None
    holdout: int = Field(0, ge=0)
    eval_limit: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if any((self.train, self.eval, self.dev, self.test)):
            if self.name in BENCHMARKS:
                raise ValueError(f"data.name = '{self.name}' is a benchmark, but files are named too. Remove one.")
            if not (self.train and self.eval):
                raise ValueError("Your own data needs both data.train and data.eval. Add the missing one.")
        elif self.name is None:
            raise ValueError("No data is named. Set data.name to cogs or scan, or data.train and data.eval to files.")
        if self.pool != "all" and self.name != "cogs":
            raise ValueError(f"data.pool = '{self.pool}' exists only in COGS. Remove it.")
        if self.split and self.name != "scan":
            raise ValueError(f"data.split = '{self.split}' exists only in SCAN. Remove it.")
        return self


class Select(Section):
    strategy: Literal["random"] = "random"
    n_unique: int | None = Field(None, ge=1)


class Model(Section):
    name: str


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

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.exposure is None) == (self.updates is None):
            raise ValueError("Set exactly one of train.exposure (passes over each example) and train.updates.")
        if self.patience and not self.curve_points:
            raise ValueError("train.patience counts curve points, but train.curve_points is 0. Raise it.")
        return self


class Settings(Section):
    data: Data
    select: Select
    model: Model
    train: Train

    def flat(self, *, defaults: bool = True) -> dict[str, Any]:
        """The values by dotted key, with or without those that are at their defaults."""
        sections = self.model_dump(exclude_defaults=not defaults)
        return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}


SECTIONS: dict[str, Any] = {name: field.annotation for name, field in Settings.model_fields.items()}
KEYS = {f"{name}.{key}": field for name, section in SECTIONS.items() for key, field in section.model_fields.items()}


def choices(key: str) -> list[str]:
    """The names that a key accepts, if it accepts only a few."""
    options = get_args(KEYS[key].annotation)
    return [name for option in options for name in get_args(option) or [option] if isinstance(name, str)]
