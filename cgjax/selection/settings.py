"""The `[select]` table of a grid. docs/selection.md describes each key."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cgjax.errors import InputError
from cgjax.section import Section

USED_BY = {
    "cover": ("greedy", "screened"),
    "quantile": ("screened",),
    "window": ("screened",),
    "draws": ("screened",),
    "depth_tolerance": ("screened",),
    "length_tolerance": ("screened",),
    "rarest": ("tails",),
    "copies": ("tails",),
}
"""The keys that belong to some strategies only. Such a key with no default must be set."""


class Select(Section):
    strategy: Literal["random", "greedy", "screened", "tails", "farthest"] = "random"
    n_unique: int | None = Field(None, ge=1)
    budget: int | None = Field(None, ge=1, le=10**7)
    seed: int | None = Field(None, ge=0, lt=2**32)
    cover: Literal["reference", "pool"] = "reference"
    quantile: float | None = Field(None, ge=0, le=1)
    window: float = Field(0.005, gt=0, le=1)
    draws: int = Field(10_000, ge=1, le=10**6)
    depth_tolerance: float = Field(0.05, ge=0)
    length_tolerance: float = Field(5.0, ge=0)
    rarest: float = Field(0.25, gt=0, le=1)
    copies: int | None = Field(None, ge=1, le=10**7)

    @property
    def reads_evaluation(self) -> bool:
        return self.strategy in USED_BY["cover"] and self.cover == "reference"

    def check_held_out(self) -> None:
        """Refuse a selection that would read the evaluation set, unless `cover` was written to ask for that."""
        if self.reads_evaluation and "cover" not in self.model_fields_set:
            raise InputError(
                f"select.strategy = '{self.strategy}' needs select.cover. Set it to 'pool' to aim at the pool's own "
                "pair types, or to 'reference' to aim at the evaluation set's, whose scores are then not held out."
            )

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        if not ("strategy" in earlier and "strategy" in later):
            return set()
        return {key for key, users in USED_BY.items() if any(name not in users for name in later["strategy"])}

    @model_validator(mode="after")
    def _keys_suit_the_strategy(self) -> Self:
        for key, users in USED_BY.items():
            value = getattr(self, key)
            if self.strategy not in users and value != type(self).model_fields[key].default:
                raise ValueError(
                    f"select.{key} would do nothing, as select.strategy is '{self.strategy}'. Set the strategy to "
                    f"{' or '.join(users)}, or remove the key. Each [cells.NAME] table may have its own strategy."
                )
            if self.strategy in users and value is None:
                raise ValueError(f"select.strategy = '{self.strategy}' needs select.{key}. Add it.")
        return self
