"""The base of each table of settings in a grid file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of settings. A validator's `ValueError` is shown to the user, after the file and any line number.

    A field's docstring is its entry in the reference of settings.
    """

    model_config = ConfigDict(
        strict=True, frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    list_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that may hold a list without being swept."""
    tuple_keys: ClassVar[tuple[str, ...]] = ()
    """The keys whose one value is a list, even after `--set`. A list of lists sweeps them."""

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        """Whether a value that was written in `folder` names a file or a folder."""
        return False

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        """Return the keys that a later layer of settings drops, because it sets an alternative to them."""
        return set()

    def paths(self) -> set[str]:
        """Return the keys that hold paths. A run's identity counts the files' content, and not their location."""
        firsts = {key: value[0] if isinstance(value, tuple) else value for key, value in self}
        texts = {key: value for key, value in firsts.items() if isinstance(value, str) and Path(value).is_absolute()}
        return {key for key, value in texts.items() if self.is_path(key, value, Path.cwd())}
