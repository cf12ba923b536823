"""The `[intervene]` table of a grid. docs/fairness.md describes each key."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from cgjax.errors import suggest
from cgjax.section import Section

PREPOSITIONS = ("beside", "in", "on")
EntryKind = Literal["name", "noun", "unaccusative", "unergative", "transitive"]
NEEDS = {"primitive_as": "primitive", "at_random": "hold_out_names", "subject_pp_count": "subject_pps"}


class Intervene(Section):
    primitive: str | None = None
    primitive_as: EntryKind = "unaccusative"
    hold_out_names: Literal["none", "subjects", "objects"] = "none"
    at_random: bool = False
    subject_pps: str = "none"
    subject_pp_count: int = Field(1000, ge=1)
    force: Literal["none", "exposure", "lexicon"] = "none"

    @field_validator("subject_pps")
    @classmethod
    def _in_one_spelling(cls, text: str) -> str:
        words = set(text.replace(",", " ").replace("+", " ").split()) - {"none"}
        if unknown := sorted(words - set(PREPOSITIONS)):
            raise ValueError(
                f"intervene.subject_pps: '{unknown[0]}' heads no PP in COGS. {suggest(unknown[0], PREPOSITIONS)}"
            )
        return "+".join(sorted(words)) or "none"

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        for detail, main in NEEDS.items():
            if detail in self.changed and main not in self.changed:
                raise ValueError(f"intervene.{detail} does nothing without intervene.{main}. Set that too.")
        return self

    @property
    def changed(self) -> list[str]:
        """The keys that are not at their defaults."""
        return list(self.model_dump(exclude_defaults=True))

    @property
    def prepositions(self) -> list[str]:
        return [word for word in PREPOSITIONS if word in self.subject_pps.split("+")]
