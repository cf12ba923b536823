"""The `[select]` table of a grid."""

from typing import Literal

from pydantic import Field

from cgjax.section import Section


class Select(Section):
    strategy: Literal["random"] = "random"
    n_unique: int | None = Field(None, ge=1)
