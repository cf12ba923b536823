"""The `[data]` table of a grid."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic.fields import FieldInfo

from cganalysis.io.text import check_encoding
from cgjax.data import custom
from cgjax.data.benchmark import BenchmarkSettings
from cgjax.data.registry import BENCHMARKS
from cgjax.errors import InputError, suggest
from cgjax.section import Section, SettingError, choices_of
from cgjax.user_code import USER_ERRORS, locate_error

FILE_KEYS = ("train", "eval", "dev", "test")
FORMAT_KEYS = ("columns", "encoding", "separator", "parallel", "field", "target_lists")
GENERAL_KEYS = ("prefix", "holdout", "eval_limit", "metrics")
"""The keys that do not describe one data set, and so outlast a change to another."""


def is_code(name: object) -> bool:
    """Whether a value of `data.name` names a Python file."""
    return isinstance(name, str) and name.endswith(".py")


def listed(value: str | None) -> list[str]:
    """Split a key's value at its commas. A TOML list cannot be used for this, as it means a sweep."""
    return [item.strip() for item in value.split(",")] if value else []


def parallel_words(value: str, option: str) -> tuple[str, ...]:
    """Return the two words of `data.parallel`. `option` is the key or flag that gave them."""
    words = tuple(word.strip(".") for word in listed(value))
    if len(words) != 2 or words[0] == words[1] or not all(word and Path(word).name == word for word in words):
        raise InputError(
            f"{option} cannot be '{value}'. Give the word in the name of the sources' file, and the one in its place "
            'in the name of the targets\' file: "en, de".'
        )
    return words


def benchmark_fields() -> dict[str, FieldInfo]:
    """Return the keys of all built-in benchmarks. A key that several have is described by the first."""
    fields: dict[str, FieldInfo] = {}
    for benchmark in BENCHMARKS.values():
        for key, field in benchmark.Settings.model_fields.items():
            fields.setdefault(key, field)
    return fields


def _unused_values() -> dict[str, Any]:
    """Return what a run records for the keys of other benchmarks than its own. Stores have `pool = "all"` for all."""
    return dict.fromkeys(benchmark_fields()) | {"pool": "all"}


class Data(Section):
    """The keys that any data set may have. The benchmark's own are checked by its `Settings`, and kept as extras."""

    model_config = ConfigDict(extra="allow")
    list_keys: ClassVar[tuple[str, ...]] = ("eval",)

    train: str | None = None
    """Your own file of training examples, which is the pool that manifests are chosen from."""
    eval: str | tuple[str, ...] | None = None
    """Your own file of held-out examples. In a list, the first is the main set, and each is scored."""
    dev: str | None = None
    """Your own in-distribution set for tuning and early stopping."""
    test: str | None = None
    """Your own in-distribution set that is only scored."""
    columns: str | None = None
    """The source, the target and optionally the category, by name or position: `"question, query"` or `"1+2, 3"`.
    Unset, the header or the order decides."""
    encoding: str | None = None
    """The encoding of your files, if it is not UTF-8."""
    separator: str | None = Field(None, min_length=1)
    """What stands between columns, if it is not a tab, a comma or a semicolon."""
    parallel: str | None = None
    """The word in which the name of a file of sources differs from its targets': `"en, de"` pairs `train.en` with
    `train.de`."""
    field: str | None = None
    """The key of a JSON object that holds the rows, if several do. `"train, test"` gives one each to `train`, `eval`,
    and then to any `dev` and `test`."""
    target_lists: Literal["words", "references", "text"] | None = None
    """What a target that is a list holds: one answer's words, several right answers, or text. Unset, it is refused."""
    overlap: Literal["remove", "keep"] = "remove"
    """What to do with training rows of your own that are also evaluation rows."""
    tfds: str | None = None
    """A prepared tensorflow-datasets source, such as `"scan/mcd1"`, or its folder."""
    tfds_splits: str | None = None
    """Its training, evaluation and optional dev splits. Unset, they are `"train, test, validation"`."""
    name: str | None = None
    """A benchmark or a Python file. With your own files, an optional label."""
    prefix: str = ""
    """Text to put before each source, for T5 and the causal language models."""
    holdout: int = Field(0, ge=0)
    """Moves this many sources, with their rows, from the pool to each of dev and test, if the data lacks that set."""
    eval_limit: int | None = Field(None, ge=1)
    """Scores only a fixed sample of this many examples of each set, stratified by category."""
    metrics: str | None = Field(None, exclude=True)
    """A Python file of further metrics. It is no part of a run's identity."""

    def __hash__(self) -> int:
        """Pydantic's own hash leaves the extras out."""
        return hash(frozenset(self))

    @classmethod
    def all_fields(cls) -> Mapping[str, FieldInfo]:
        return cls.model_fields | benchmark_fields()

    @property
    def benchmark_keys(self) -> dict[str, Any]:
        """The benchmark's own keys that count as set."""
        return dict(self.model_extra or {})

    def to_dict(self, *, defaults: bool = True) -> dict[str, Any]:
        if not defaults:
            return super().to_dict(defaults=False)
        fields = BENCHMARKS[self.name].Settings.model_fields if self.name in BENCHMARKS else {}
        own_defaults = {key: field.default for key, field in fields.items()}
        common = self.model_dump(include=set(type(self).model_fields))
        return common | _unused_values() | own_defaults | self.benchmark_keys

    def for_loading(self) -> Self:
        """Return the settings without the keys that have no effect on the `Dataset`."""
        return self.model_copy(update={"eval_limit": None, "prefix": "", "metrics": None})

    @property
    def is_own(self) -> bool:
        """Whether the examples come from the user's files or from TFDS."""
        return bool(self.train or self.tfds)

    @property
    def is_own_evaluation(self) -> bool:
        """Whether one file is both `train` and `eval`, as it is when a command is given no other."""
        return bool(self.train) and self.train == self.eval and len(listed(self.field)) < 2

    def for_inspection(self) -> Self:
        """Return settings under which such a file keeps its rows, for commands that train nothing."""
        return self.model_copy(update={"overlap": "keep"}) if self.is_own_evaluation else self

    @property
    def evaluation_files(self) -> tuple[str, ...]:
        """The files of `eval`, the main one first."""
        return (self.eval,) if isinstance(self.eval, str) else self.eval or ()

    @classmethod
    def is_path(cls, key: str, value: str, folder: Path) -> bool:
        if key == "tfds":
            return (folder / os.path.expanduser(value) / "dataset_info.json").is_file()
        return key in (*FILE_KEYS, "path", "metrics") or (key == "name" and is_code(value))

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        """If a later layer names other data, the keys that described the earlier data go back to their defaults."""
        old_names = earlier.get("name", [None])
        new_names = later.get("name", old_names)
        old_benchmark = BENCHMARKS.get(str(old_names[0]))
        new_benchmark = BENCHMARKS.get(str(new_names[0]))
        of_earlier_data = earlier.keys() - set(GENERAL_KEYS)

        names_own_data = bool(later.keys() & {"train", "tfds"}) or is_code(new_names[0])
        if old_benchmark and names_own_data:
            return of_earlier_data
        had_data = bool(earlier.keys() & {"name", "tfds", *FILE_KEYS})
        if had_data and new_benchmark and new_names != old_names:
            return of_earlier_data - _portable_keys([old_names[0], *new_names])

        # Files and TFDS replace each other.
        tfds_keys = {"tfds", "tfds_splits"}
        if later.keys() & tfds_keys and earlier.keys() & set(FILE_KEYS):
            return {*FILE_KEYS, *FORMAT_KEYS}
        if later.keys() & set(FILE_KEYS) and earlier.keys() & tfds_keys:
            return {*tfds_keys, *FORMAT_KEYS}
        return new_benchmark.Settings.displaced(earlier, later) if new_benchmark else set()

    @model_validator(mode="before")
    @classmethod
    def _check_benchmark_keys(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Keep those of the benchmark's keys that count as set, so that spelling out a default makes no new cell.

        The context may give a `settings_class` that runs a user's file only once.
        """
        common = {key: value for key, value in values.items() if key in cls.model_fields}
        own = {key: value for key, value in values.items() if key not in common}
        name = common.get("name")
        if str(name) in BENCHMARKS:
            table = BENCHMARKS[str(name)].Settings
            return common | _validate_keys(own, table, str(name), table.defining_keys)
        if is_code(name) and own:
            path = Path(str(name))
            settings_class = (info.context or {}).get("settings_class", custom.load_settings_class)
            return common | _validate_user_keys(own, settings_class(path), path)
        if isinstance(name, str) and not is_code(name) and not (common.get("train") or common.get("tfds")):
            raise SettingError(
                "name",
                f"data.name = '{name}' is not a benchmark. {suggest(name, BENCHMARKS)} For your own data, set "
                "data.train and data.eval, or name a Python file.",
            )
        return common | _validate_keys(own, BenchmarkSettings, "your data")

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            check_encoding(encoding, "data.encoding")
        except InputError as error:
            raise ValueError(str(error)) from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str) -> str:
        if "\n" in separator or "\r" in separator:
            raise ValueError("data.separator goes between the columns of a line, so it cannot hold a line break.")
        return "\t" if separator.lower() in ("\\t", "tab") else separator

    @field_validator("parallel")
    @classmethod
    def _check_parallel(cls, parallel: str) -> str:
        try:
            return ", ".join(parallel_words(parallel, "data.parallel"))
        except InputError as error:
            raise ValueError(str(error)) from None

    @field_validator("columns", "tfds_splits")
    @classmethod
    def _check_names(cls, value: str, info: ValidationInfo) -> str:
        items = listed(value)
        are_distinct = len(set(items)) == len(items)
        if not (len(items) in (2, 3) and all(items) and are_distinct):
            if info.field_name == "columns":
                wanted = 'source, target and optionally category, by name or position: "question, query" or "2, 3"'
            else:
                wanted = 'training, evaluation and optionally dev splits: "train, test"'
            raise ValueError(f"data.{info.field_name} = '{value}' is not usable. List the {wanted}.")
        return ", ".join(items)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        files = any(getattr(self, key) for key in FILE_KEYS)
        if files and self.tfds:
            raise ValueError("data.tfds is set, but files are named too. Remove one.")
        if files and not (self.train and self.eval):
            raise ValueError("Your own data needs both data.train and data.eval. Add the missing one.")
        for key in ("columns", "target_lists"):
            if getattr(self, key) and not self.is_own:
                raise ValueError(f"data.{key} is for your own files or data.tfds. Remove it.")
        for key in ("encoding", "separator", "parallel", "field"):
            if getattr(self, key) and not files:
                raise ValueError(f"data.{key} is for your own files, in data.train and data.eval. Remove it.")
        if len(set(self.evaluation_files)) < len(self.evaluation_files):
            raise ValueError("data.eval names a file twice. Remove one.")
        if self.tfds_splits and not self.tfds:
            raise ValueError("data.tfds_splits needs data.tfds. Set that, or remove it.")
        if self.is_own and self.name in BENCHMARKS:
            raise ValueError(f"data.name = '{self.name}' is a benchmark, but other data is named too. Remove one.")
        if not self.is_own and self.name is None:
            raise ValueError(
                f"No data is named. Set data.name to one of {', '.join(BENCHMARKS)}, or data.train and data.eval "
                "to files."
            )
        if self.metrics and self.name in BENCHMARKS and not BENCHMARKS[self.name].is_text:
            raise SettingError("metrics", f"data.metrics scores text, and {self.name} has none. Remove it.")
        return self


def _portable_keys(names: Sequence[Any]) -> set[str]:
    """Return the keys that mean the same in all of these benchmarks."""
    keys = set(benchmark_fields())
    for name in names:
        table = BENCHMARKS[name].Settings if str(name) in BENCHMARKS else BenchmarkSettings
        keys &= set(table.portable_keys) & table.model_fields.keys()
    return keys


def _validate_user_keys(values: Mapping[str, Any], table: type[BenchmarkSettings], path: Path) -> dict[str, Any]:
    """Check the keys of a user's benchmark, whose validators may raise anything and whose types may allow anything."""
    try:
        keys = _validate_keys(values, table, path.name)
    except ValueError:  # This is how a validator refuses a value.
        raise
    except USER_ERRORS as error:
        place = locate_error(error, path)
        raise InputError(f"{place}: Settings failed with {type(error).__name__}: {error}. Correct the file.") from None
    for key, value in keys.items():
        if not isinstance(value, str | int | float):
            raise SettingError(key, f"data.{key} cannot be {value!r}. Give text, a number or a boolean.")
    return keys


def _validate_keys(
    values: Mapping[str, Any], table: type[BenchmarkSettings], benchmark: str, defining_keys: Sequence[str] = ()
) -> dict[str, Any]:
    """Check a benchmark's own keys, and return those that are defining or differ from their defaults."""
    fields = table.model_fields
    for key, value in values.items():
        if key in fields:
            options = choices_of(fields[key])
            if options and isinstance(value, str) and value not in options:
                raise SettingError(key, f"data.{key} cannot be '{value}' in {benchmark}. {suggest(value, options)}")
        elif value != _unused_values().get(key):
            owners = ", ".join(name for name, other in BENCHMARKS.items() if key in other.Settings.model_fields)
            hint = f"It is for {owners}. Remove it, or set data.name." if owners else "Remove it."
            raise SettingError(key, f"data.{key} is not a setting of {benchmark}. {hint}")
    settings = table.model_validate({key: value for key, value in values.items() if key in fields})
    defining = settings.model_dump(include=set(defining_keys))
    return {key: value for key, value in (defining | settings.to_dict(defaults=False)).items() if value is not None}
