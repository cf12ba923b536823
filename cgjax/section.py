"""The base of each table of settings in a grid file."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo


class SettingError(ValueError):
    """Raised by a validator of a whole table to blame one key, whose line the message then starts with."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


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
    def all_fields(cls) -> Mapping[str, "FieldInfo"]:
        """Return every key that cgjax itself defines for this table."""
        return cls.model_fields

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        """Whether a value that was written in `folder` names a file or a folder."""
        return False

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        """Return the keys that a later layer of settings drops, because it sets an alternative to them."""
        return set()

    def to_dict(self, *, defaults: bool = True) -> dict[str, Any]:
        """Return the values that a run records, with or without those that are at their defaults."""
        return self.model_dump(exclude_defaults=not defaults)

    def paths(self) -> set[str]:
        """Return the keys that hold paths. A run's identity counts the files' content, and not their location."""
        keys = set()
        for key, value in self.to_dict().items():
            first = value[0] if isinstance(value, tuple) else value
            if isinstance(first, str) and Path(first).is_absolute() and self.is_path(key, first, Path.cwd()):
                keys.add(key)
        return keys


def choices_of(field: "FieldInfo") -> list[str]:
    """Return the names that a field accepts, if its type lists them, as `Literal["a", "b"] | None` does."""
    names = []
    for option in get_args(field.annotation):
        names += [name for name in get_args(option) or [option] if isinstance(name, str)]
    return names
