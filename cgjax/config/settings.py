"""The settings of one cell, with their types, limits and defaults."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from cgjax.data.settings import Data
from cgjax.engine.optimizers.registry import OPTIMIZERS
from cgjax.errors import suggest
from cgjax.fairness.settings import Intervene
from cgjax.models.protocol import ModelFamily
from cgjax.models.registry import possible_families
from cgjax.models.settings import Model
from cgjax.section import Section, choices_of
from cgjax.selection.settings import Select

MAX_UPDATES = 10**8
OPTIONAL_KEYS = ("data.prefix", "train.betas", "train.decay_floor", "train.label_smoothing", "train.teacher_forcing")
"""Keys outside `[model]` that only some models, optimizers or schedules use."""
DROPOUT_SITES = ("model.drop_embeddings", "model.drop_attention", "model.drop_hidden")


class Train(Section):
    tuple_keys: ClassVar[tuple[str, ...]] = ("betas",)

    exposure: float | None = Field(None, ge=0)
    """The passes over each distinct example. Set this or `updates`."""
    updates: int | None = Field(None, ge=0)
    """The number of updates, at most 10^8. With 0, the untouched model is scored."""
    batch_size: int | Literal["all"] = 32
    """The examples in an update, or `all` for the whole manifest. At most 2^20, or 4,096 for masked models and
    policies. A batch that does not fit is split into microbatches."""
    learning_rate: float = Field(3e-4, gt=0)
    """The peak learning rate."""
    warmup: int | float = Field(100, ge=0, le=MAX_UPDATES)
    """The updates over which the rate rises to its peak. A value under 1 is a fraction of all the updates."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """After the warm-up, the rate stays constant or decays to `decay_floor`."""
    decay_floor: float = Field(0.0, ge=0, lt=1)
    """The fraction of the peak rate at which a `linear` or `cosine` schedule ends."""
    weight_decay: float = Field(0.01, ge=0)
    """Applies to every trained parameter. The default is AdamW's, and the other optimizers have none. Adam and SGD add
    it to the gradient, as PyTorch does."""
    clip: float = Field(1.0, ge=0)
    """The largest gradient norm. 0 turns clipping off."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`bf16` multiplies in bfloat16 and keeps float32 weights. `auto` is `bf16` on an accelerator that has it, and
    otherwise `fp32`."""
    curve_points: int = Field(10, ge=0)
    """The most points on a learning curve."""
    curve_spacing: Literal["linear", "log"] = "linear"
    """Linear points are a multiple of 25 updates apart. Logarithmic ones start at update 1."""
    patience: int | None = Field(None, ge=1)
    """Stops a run once its dev curve has not improved for this many points."""
    monitor: Literal["loss", "em", "success"] = "loss"
    """The dev curve that `patience` and `restore_best` follow. A tie in a score goes to the lower loss."""
    restore_best: bool = False
    """Scores, and keeps, the weights of that curve's best point instead of the last ones."""
    optimizer: str = "adamw"
    """`adamw`, `adam`, `adafactor` or `sgd`, with optax's defaults. So SGD has no momentum, and Adafactor scales a step
    by its array's size."""
    betas: str = "0.9, 0.999"
    """The two decay rates of AdamW and Adam, as in `[0.9, 0.98]`. A list of such pairs sweeps them."""
    accumulate: int = Field(1, ge=1)
    """Multiplies the batch, which is then taken in this many microbatches to save memory. The run equals one with the
    larger batch."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """For text: the fraction of each label that is spread over the vocabulary. Scored losses are not smoothed."""
    teacher_forcing: float = Field(1.0, ge=0, le=1)
    """For `lstm` and `gru`: the fraction of examples that are teacher-forced. The rest get the model's outputs."""
    init_seed: int | None = Field(None, ge=0, lt=2**32)
    """Draws the initial weights from this seed, and not from the run's."""
    order_seed: int | None = Field(None, ge=0, lt=2**32)
    """The same for the order of the batches."""
    dropout_seed: int | None = Field(None, ge=0, lt=2**32)
    """The same for dropout, and for the other chances taken within an update."""
    init_from: str | None = Field(None, min_length=1)
    """The store of a first stage. Each seed starts from the same seed's saved model there, or from `init_seed`'s."""
    init_cell: str | None = Field(None, min_length=1)
    """If that store has saved models of several cells: the name of one, or the start of its id."""

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        return key == "init_from" and value != "" and "://" not in value

    @model_validator(mode="before")
    @classmethod
    def _default_weight_decay(cls, values: Any) -> Any:
        """Each optimizer has its own."""
        entry = OPTIMIZERS.get(str(values.get("optimizer"))) if isinstance(values, dict) else None
        return {"weight_decay": entry.weight_decay} | values if entry else values

    @field_validator("optimizer")
    @classmethod
    def _check_optimizer(cls, name: str) -> str:
        if name not in OPTIMIZERS:
            raise ValueError(f"train.optimizer cannot be {name!r}. {suggest(name, list(OPTIMIZERS))}")
        return name

    @field_validator("batch_size", mode="before")
    @classmethod
    def _check_batch_size(cls, size: Any) -> Any:
        if size != "all" and not (type(size) is int and size >= 1):
            raise ValueError(
                f"train.batch_size cannot be {size!r}. Give 'all', or a whole number from 1 without quotes."
            )
        return size

    @field_validator("warmup", mode="before")
    @classmethod
    def _check_warmup(cls, warmup: Any) -> Any:
        """1.0 is refused, since it could mean one update or all of them."""
        if type(warmup) is int or (type(warmup) is float and 0 < warmup < 1):
            return warmup
        if type(warmup) is float and warmup.is_integer() and warmup != 1:
            return int(warmup)
        raise ValueError(
            f"train.warmup cannot be {warmup!r}. Give a whole number of updates, or a fraction of them under 1."
        )

    @field_validator("betas", mode="before")
    @classmethod
    def _parse_betas(cls, betas: Any) -> str:
        """They are kept as text, which is one value in a table of results."""
        try:
            first, second = map(float, betas.split(",") if isinstance(betas, str) else betas)
        except (TypeError, ValueError):
            first = second = -1
        if not (0 <= first < 1 and 0 <= second < 1):
            raise ValueError(f"train.betas cannot be {betas!r}. Give two numbers from 0 to under 1, as in [0.9, 0.98].")
        return f"{first}, {second}"

    @property
    def dev_curve_key(self) -> str:
        """The key that makes a run depend on its dev curve. It is empty if none is set."""
        if self.patience:
            return "train.patience"
        return "train.restore_best" if self.restore_best else ""

    def explain_length_dependence(self) -> str | None:
        """Return why a run's first updates depend on its length, or None if they do not."""
        if self.schedule != "constant":
            return f"the rates of train.schedule = '{self.schedule}' depend on the length"
        if 0 < self.warmup < 1:
            return "train.warmup is a fraction of the length"
        if self.dev_curve_key:
            return f"{self.dev_curve_key} follows curve points that depend on the length"
        return None

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        lengths = {"exposure", "updates"}
        return lengths if later.keys() & lengths else set()

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if (self.exposure is None) == (self.updates is None):
            raise ValueError("Set exactly one of train.exposure (passes over each example) and train.updates.")
        if self.dev_curve_key and not self.curve_points:
            raise ValueError(f"{self.dev_curve_key} counts curve points, but train.curve_points is 0. Raise it.")
        if self.curve_spacing != "linear" and not self.curve_points:
            raise ValueError("train.curve_spacing places curve points, but train.curve_points is 0. Raise it.")
        if self.init_cell and not self.init_from:
            raise ValueError("train.init_cell chooses a cell of a first stage. Set train.init_from to its store too.")
        if self.monitor != "loss" and not self.dev_curve_key:
            raise ValueError("train.monitor does nothing alone. Set train.patience or train.restore_best too.")
        if self.batch_size == "all" and self.accumulate > 1:
            raise ValueError("train.batch_size = 'all' is split into microbatches as needed. Remove train.accumulate.")
        return self


class Settings(Section):
    """One cell's tables."""

    data: Data
    intervene: Intervene
    select: Select
    model: Model
    train: Train

    def unused_keys(self, families: Sequence[type[ModelFamily]] = ()) -> set[str]:
        """Return the keys that change nothing in this cell, if its model is of one of these families.

        By default those are the families that its name allows.
        """
        used = {"model.name"} | {f"train.{key}" for key in OPTIMIZERS[self.train.optimizer].keys}
        if self.train.schedule != "constant":
            used.add("train.decay_floor")
        for family in families or possible_families(self.model.name):
            used.update(f"model.{key}" for key in family.used_keys(self.model))
            used.update(family.other_keys(self.model))
        if self.train.dropout == 0:
            used.difference_update(DROPOUT_SITES)
        model_keys = {key for key in KEYS if key.startswith("model.")}
        return model_keys.union(OPTIONAL_KEYS) - used

    def without(self, keys: Collection[str]) -> Self:
        """Return the settings with these keys at their defaults, so that they make no new cell."""
        sections = {}
        for name, section in self:
            defaults = {key: KEYS[f"{name}.{key}"].default for key, _ in section if f"{name}.{key}" in keys}
            sections[name] = section.model_copy(update=defaults)
        return self.model_copy(update=sections)

    def flat(self, *, defaults: bool = True) -> dict[str, Any]:
        """Return the values by dotted key, with or without those that are at their defaults."""
        sections = {name: section.to_dict(defaults=defaults) for name, section in self}
        return {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}

    def paths(self) -> set[str]:
        """Return the dotted keys whose values are paths."""
        return {f"{name}.{key}" for name, section in self for key in section.paths()}

    def files(self) -> set[str]:
        """Return every path that a setting names."""
        flat = self.flat()
        files: set[str] = set()
        for key in self.paths():
            files.update(flat[key] if isinstance(flat[key], tuple) else [flat[key]])
        return files

    @property
    def keeps_white_space(self) -> bool:
        """Whether the model's tokens tell one space from two, or from a line break."""
        return getattr(self.model, "tokens", "words") != "words"


SECTIONS: dict[str, Any] = {name: field.annotation for name, field in Settings.model_fields.items()}
KEYS = {f"{name}.{key}": field for name, section in SECTIONS.items() for key, field in section.all_fields().items()}


def choices(key: str) -> list[str]:
    """Return the names that a key accepts, if it accepts only a few."""
    if key == "train.optimizer":
        return list(OPTIMIZERS)
    return choices_of(KEYS[key]) if key in KEYS else []
