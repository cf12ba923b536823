"""The `[select]` table of a grid. docs/selection.md describes the strategies."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from cgjax.errors import InputError
from cgjax.section import Section

SIZED = ("random", "greedy", "screened", "tails", "farthest")
"""The strategies that can fill a manifest of a given size."""
OF_CANDIDATES = ("halves", "fixed", "random", "greedy")
"""The strategies that can choose among candidates. The last two do so only with `n_candidates`."""
DESIGN_KEYS = ("candidates", "unit", "decoys", "background", "max_words")
USED_BY = {
    "n_unique": SIZED,
    "budget": SIZED,
    "seed": SIZED,
    **dict.fromkeys(DESIGN_KEYS, OF_CANDIDATES),
    "n_candidates": ("random", "greedy"),
    "keep": ("fixed",),
    "leave_out": ("fixed",),
    "cover": ("greedy", "screened"),
    "quantile": ("screened",),
    "window": ("screened",),
    "draws": ("screened",),
    "depth_tolerance": ("screened",),
    "length_tolerance": ("screened",),
    "rarest": ("tails",),
    "copies": ("tails",),
}
"""The keys that belong to some strategies only."""
NEEDED_BY = {"screened": "quantile", "tails": "copies"}
BETWEEN_NAMES = " | "


def make_name(text: str) -> str:
    """Return text as a setting names it: on one line, and without the bar that separates names."""
    return " ".join(text.split()).replace("|", "\N{BROKEN BAR}")


def split_names(listed: str | None) -> list[str]:
    return [] if listed is None else listed.split(BETWEEN_NAMES)


class Select(Section):
    list_keys: ClassVar[tuple[str, ...]] = ("candidates", "keep", "leave_out")

    strategy: Literal["random", "greedy", "screened", "tails", "farthest", "halves", "fixed"] = "random"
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
    """For `tails`: the fraction of the pool's pair types that count as rare, with any that tie with the last."""
    copies: int | None = Field(None, ge=1, le=10**7)
    """`tails` must set this: the fewest examples that hold each rare pair type."""
    candidates: str | None = None
    """For `halves` and `fixed`: the category of the candidate rows, or a list, in which `*` is a wildcard. Unset, every
    row is a candidate."""
    unit: Literal["row", "category", "word", "pair"] = "row"
    """Makes one candidate of all the rows with a category, source word or pair. `candidates` then names those."""
    decoys: int = Field(0, ge=0)
    """Adds this many random examples to the candidates."""
    background: int | None = Field(None, ge=0)
    """How many other examples every manifest holds. Unset, it holds all."""
    max_words: int | None = Field(None, ge=1)
    """The longest source of a decoy or a background example."""
    keep: str | None = None
    """For `fixed`: the candidates that the manifest holds. Unset, it holds all."""
    leave_out: str | None = None
    """For `fixed`: the candidates that it lacks."""
    n_candidates: int | None = Field(None, ge=1)
    """Has `random` or `greedy` add this many candidates to the background."""

    @property
    def has_candidates(self) -> bool:
        """Whether a manifest is a background and some candidates."""
        return self.strategy not in SIZED or self.n_candidates is not None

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
        """Return the earlier keys that a later change of strategy drops, since the new one would refuse them."""
        if not ("strategy" in earlier and "strategy" in later):
            return set()
        dropped = {key for key, users in USED_BY.items() if any(name not in users for name in later["strategy"])}
        if "n_candidates" in later:
            return dropped | {"n_unique", "budget"}
        if "n_candidates" not in earlier and any(name in SIZED for name in later["strategy"]):
            return dropped | set(DESIGN_KEYS)
        return dropped

    @field_validator("candidates", "keep", "leave_out", mode="before")
    @classmethod
    def _join_names(cls, names: Any, info: ValidationInfo) -> str | None:
        """A list is kept as text, which is one value in a table of results. A name may be a number."""
        if names is None:
            return None
        listed = names if isinstance(names, tuple | list) else str(names).split(BETWEEN_NAMES)
        cleaned = {make_name(str(name)) for name in listed}
        if "" in cleaned:
            raise ValueError(f"select.{info.field_name} has an empty name. Fill it in, or remove it.")
        return BETWEEN_NAMES.join(sorted(cleaned))

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        for key in changed:
            users = USED_BY.get(key, (self.strategy,))
            if key in DESIGN_KEYS and not self.has_candidates:
                users = ("halves", "fixed")
            if key in ("n_unique", "budget", "seed") and self.strategy not in users:
                raise ValueError(f"select.{key} cannot be set, as '{self.strategy}' decides it. Remove the key.")
            if self.strategy not in users:
                raise ValueError(
                    f"select.{key} would do nothing, as select.strategy is '{self.strategy}'. Set the strategy to "
                    f"{' or '.join(users)}, or remove the key. Each [cells.NAME] table may have its own strategy."
                )
        if self.strategy in NEEDED_BY and NEEDED_BY[self.strategy] not in changed:
            raise ValueError(f"select.strategy = '{self.strategy}' needs select.{NEEDED_BY[self.strategy]}. Add it.")
        if self.has_candidates:
            self._check_design(changed)
        return self

    def _check_design(self, changed: Mapping[str, Any]) -> None:
        for key in ("n_unique", "budget"):
            if key in changed:
                raise ValueError(f"select.{key} and select.n_candidates both set the manifest's size. Remove one.")
        if self.decoys and self.unit != "row":
            raise ValueError(f"select.decoys adds single rows, and select.unit is '{self.unit}'. Remove one.")
        if self.candidates is not None:
            return
        if self.unit in ("word", "pair"):
            raise ValueError(f"select.unit = '{self.unit}' needs select.candidates. List the {self.unit}s to study.")
        for key in ("decoys", "background", "max_words"):
            if key in changed and self.unit == "row":
                raise ValueError(
                    f"select.{key} needs rows that are no candidates. Set select.candidates, or remove it."
                )
