"""The `[select]` table of a grid. docs/selection.md describes the strategies."""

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
    """How the manifest's examples are chosen from the pool."""
    n_unique: int | None = Field(None, ge=1)
    """The number of distinct examples in the manifest. Unset, it is the whole pool."""
    budget: int | None = Field(None, ge=1, le=10**7)
    """The manifest's length with repeats. The examples' counts differ by at most one. It does not set the number of
    updates."""
    seed: int | None = Field(None, ge=0, lt=2**32)
    """Draws the manifest from this seed, and not from the run's."""
    cover: Literal["reference", "pool"] = "reference"
    """`greedy` and `screened` must set this. They aim at the pair types of the evaluation set (`reference`), or at the
    pool's own."""
    quantile: float | None = Field(None, ge=0, le=1)
    """`screened` must set this: the centre of the band of coverage that it accepts."""
    window: float = Field(0.005, gt=0, le=1)
    """The half-width of that band. The bottom 5% is `quantile = 0` with `window = 0.05`, and `window = 1` accepts any
    typical draw."""
    draws: int = Field(10_000, ge=1, le=10**6)
    """For `screened`: the number of random manifests that place the band."""
    depth_tolerance: float = Field(0.05, ge=0)
    """For `screened`: how far a typical manifest's mean depth may be from the pool's."""
    length_tolerance: float = Field(5.0, ge=0)
    """The same for the targets' mean length, in characters."""
    rarest: float = Field(0.25, gt=0, le=1)
    """For `tails`: the share of the pool's pair types that count as rare, with any that tie with the last of them."""
    copies: int | None = Field(None, ge=1, le=10**7)
    """`tails` must set this: the fewest examples that hold each rare pair type."""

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
