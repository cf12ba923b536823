"""The keys of `[data]` that name the user's own files, or a prepared tensorflow-datasets source."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import ValidationInfo, field_validator, model_validator

from cgjax.section import Section

if TYPE_CHECKING:
    from cgjax.data.dataset import Dataset

FILE_KEYS = ("train", "eval", "dev", "test")


def listed(value: str | None) -> list[str]:
    """The items of a key that holds several, between commas. A TOML list would mean a sweep."""
    return [item.strip() for item in value.split(",")] if value else []


class OwnData(Section):
    train: str | None = None
    eval: str | None = None
    dev: str | None = None
    test: str | None = None
    columns: str | None = None
    tfds: str | None = None
    tfds_splits: str | None = None

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        if key == "tfds":
            return (folder / os.path.expanduser(value) / "dataset_info.json").is_file()
        return key in FILE_KEYS

    @property
    def is_own(self) -> bool:
        return bool(self.train or self.tfds)

    def load_own(self, name: str | None) -> "Dataset":
        """Without a `name`, the data set is called after its training file, or as TFDS calls it."""
        if self.tfds:
            from cgjax.data import tfds

            return tfds.load(self.tfds, listed(self.columns), listed(self.tfds_splits), name)
        from cgjax.data import files

        given = {"train": self.train, "gen": self.eval, "dev": self.dev, "test": self.test}
        paths = {split: Path(path) for split, path in given.items() if path}
        return files.load(name or Path(paths["train"].name.removesuffix(".gz")).stem, paths, listed(self.columns))

    @field_validator("columns", "tfds_splits")
    @classmethod
    def _two_or_three(cls, value: str, info: ValidationInfo) -> str:
        items = listed(value)
        if not 2 <= len(items) <= 3 or not all(items) or len(set(items)) < len(items):
            wanted = {
                "columns": 'source, target and optionally category, by name or position: "question, query" or "2, 3"',
                "tfds_splits": 'training, evaluation and optionally dev splits: "train, test"',
            }[str(info.field_name)]
            raise ValueError(f"data.{info.field_name} = '{value}' is not usable. List the {wanted}.")
        return ", ".join(items)

    @model_validator(mode="after")
    def _one_own_source(self) -> Self:
        files = any(getattr(self, key) for key in FILE_KEYS)
        if files and self.tfds:
            raise ValueError("data.tfds is set, but files are named too. Remove one.")
        if files and not (self.train and self.eval):
            raise ValueError("Your own data needs both data.train and data.eval. Add the missing one.")
        if self.columns and not self.is_own:
            raise ValueError("data.columns is for your own files or data.tfds. Remove it.")
        if self.tfds_splits and not self.tfds:
            raise ValueError("data.tfds_splits needs data.tfds. Set that, or remove it.")
        return self
