"""The `[intervene]` table of a grid. docs/fairness.md describes the interventions."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from cgjax.errors import suggest
from cgjax.section import Section

PREPOSITIONS = ("beside", "in", "on")
EntryKind = Literal["name", "noun", "unaccusative", "unergative", "transitive"]
NEEDS = {"primitive_as": "primitive", "at_random": "hold_out_names", "subject_pp_count": "subject_pps"}


class Intervene(Section):
    primitive: str | None = None
    """A word whose primitive row gets another logical form."""
    primitive_as: EntryKind = "unaccusative"
    """The kind of word whose form it gets."""
    hold_out_names: Literal["none", "subjects", "objects"] = "none"
    """Drops every training row that has a name as a subject, or anywhere else."""
    at_random: bool = False
    """The control for `hold_out_names`: drops as many rows at random, different ones for each seed."""
    subject_pps: str = "none"
    """Adds sentences with a PP on the subject, for `beside`, `in` or `on`, or several: `"in+on"`."""
    subject_pp_count: int = Field(1000, ge=1)
    """How many such sentences to add."""
    force: Literal["none", "exposure", "lexicon"] = "none"
    """Rows that every manifest must hold: the exposure examples, or those and every primitive."""

    @field_validator("subject_pps")
    @classmethod
    def _normalize_spelling(cls, text: str) -> str:
        words = set(text.replace(",", " ").replace("+", " ").split()) - {"none"}
        unknown = sorted(words - set(PREPOSITIONS))
        if unknown:
            raise ValueError(
                f"intervene.subject_pps: '{unknown[0]}' heads no PP in COGS. {suggest(unknown[0], PREPOSITIONS)}"
            )
        return "+".join(sorted(words)) or "none"

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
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
