"""The `[data]` table of a grid."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from cgjax.errors import suggest
from cgjax.section import Section

BENCHMARKS = ("cogs", "scan")
FILE_KEYS = ("train", "eval", "dev", "test")
ScanSplit = Literal["simple", "length", "add_jump", "add_turn_left", "around_right"]


class Data(Section):
    train: str | None = None
    eval: str | None = None
    dev: str | None = None
    test: str | None = None
    name: str | None = None
    pool: Literal["all", "easy", "hard"] = "all"
    split: ScanSplit | None = None
    pairs: Literal["verb_role", "head_role", "binding"] | None = None
    holdout: int = Field(0, ge=0)
    eval_limit: int | None = Field(None, ge=1)

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        return key in FILE_KEYS

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        before = earlier.get("name", [None])
        after = later.get("name", before)
        had_data = bool(earlier.keys() & {"name", *FILE_KEYS})
        to_files = "train" in later and before[0] in BENCHMARKS
        if to_files or (had_data and after != before and after[0] in BENCHMARKS):
            return set(cls.model_fields) - {"holdout", "eval_limit"}
        return set()

    @model_validator(mode="before")
    @classmethod
    def _default_split(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"split": "simple"} | values if values.get("name") == "scan" else values

    @field_validator("name")
    @classmethod
    def _known(cls, name: str, info: ValidationInfo) -> str:
        if name not in BENCHMARKS and not info.data.get("train"):
            raise ValueError(
                f"data.name = '{name}' is not a benchmark. {suggest(name, BENCHMARKS)} "
                "For your own files, set data.train and data.eval."
            )
        return name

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
