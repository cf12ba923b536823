"""The `[data]` table of a grid."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from cganalysis.io.text import check_encoding
from cgjax.errors import InputError, suggest
from cgjax.section import Section

FILE_KEYS = ("train", "eval", "dev", "test")
MCD = ("mcd1", "mcd2", "mcd3")
ROLE_PAIRS = ("verb_role", "head_role", "binding")
BENCHMARKS: Mapping[str, Mapping[str, tuple[Any, ...]]] = {
    "cogs": {"pool": (), "pairs": ROLE_PAIRS},
    "recogs": {"variant": ("positional", "v1", "v2"), "pairs": ROLE_PAIRS, "official": ()},
    "scan": {"split": ("simple", "length", "add_jump", "add_turn_left", "around_right", *MCD), "official": ()},
    "gscan": {
        "split": (
            *("all", "visual_easier", "visual", "situational_1", "situational_2", "contextual"),
            *("adverb_1", "adverb_2", "target_lengths"),
        ),
        "official": (),
        "path": (),
    },
    "cfq": {
        "split": (*MCD, "random", "question_complexity", "question_pattern", "query_complexity", "query_pattern"),
        "pairs": ("surface", "canonical"),
        "official": (),
        "path": (),
    },
    "tabletop": {"dimension": (4, 1, 2, 3, 5, 6, 7, 8)},
}
"""Each benchmark's keys. Where their values are listed, the first is the default."""
TITLES = {"cogs": "COGS", "recogs": "ReCOGS", "scan": "SCAN", "gscan": "gSCAN", "cfq": "CFQ", "tabletop": "tabletop"}


def is_code(name: object) -> bool:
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


class Data(Section):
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
    """A benchmark (`cogs`, `recogs`, `scan`, `gscan`, `cfq` or `tabletop`) or a Python file. With your own files, an
    optional label."""
    pool: Literal["all", "easy", "hard"] = "all"
    """For COGS: all of its training rows, those of depth up to 3, or the deeper ones."""
    split: str | None = None
    """The split of SCAN, gSCAN or CFQ. Unset, it is `simple`, `all` or `mcd1`."""
    variant: str | None = None
    """For ReCOGS: `positional` (if unset), `v1` or `v2`."""
    pairs: str | None = None
    """What coverage counts. For COGS and ReCOGS: `verb_role` (if unset), `head_role` or `binding`. For CFQ: `surface`
    (if unset) or `canonical`."""
    official: bool | None = None
    """`true` accepts only a benchmark's official release, and `false` only its stand-in."""
    path: str | None = None
    """For gSCAN and CFQ: another file or folder in that format."""
    dimension: int | None = Field(None, ge=1, le=8)
    """The number of factors that vary in the tabletop's contexts. Unset, it is 4."""
    prefix: str = ""
    """Text to put before each source, for T5 and the causal language models."""
    holdout: int = Field(0, ge=0)
    """Moves this many sources, with their rows, from the pool to each of dev and test, if the data lacks that set."""
    eval_limit: int | None = Field(None, ge=1)
    """Scores only a fixed sample of this many examples of each set, stratified by category."""

    @property
    def is_own(self) -> bool:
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
        return key in (*FILE_KEYS, "path") or (key == "name" and is_code(value))

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        """If a later layer names other data, the keys that described the earlier data go back to their defaults."""
        before = earlier.get("name", [None])
        after = later.get("name", before)
        was_benchmark, is_benchmark = (str(names[0]) in BENCHMARKS for names in (before, after))
        had_data = bool(earlier.keys() & {"name", "tfds", *FILE_KEYS})
        to_own = was_benchmark and (later.keys() & {"train", "tfds"} or is_code(after[0]))
        if to_own or (had_data and after != before and is_benchmark):
            return set(cls.model_fields) - {"holdout", "eval_limit", "prefix"}
        for keys, others in (({"tfds", "tfds_splits"}, set(FILE_KEYS)), (set(FILE_KEYS), {"tfds", "tfds_splits"})):
            if later.keys() & keys and earlier.keys() & others:
                return others | {"columns", "encoding", "separator", "parallel", "field", "target_lists"}
        return {"official", "path"} if later.keys() & {"official", "path"} else set()

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Fill in the benchmark's defaults, so that a cell is the same whether or not it spells them out."""
        defaults = {key: listed[0] for key, listed in BENCHMARKS.get(str(values.get("name")), {}).items() if listed}
        if values.get("name") == "cfq" and values.get("path"):
            del defaults["split"]  # The folder may hold a single split, of any name.
        return defaults | values

    @field_validator("name")
    @classmethod
    def _known(cls, name: str, info: ValidationInfo) -> str:
        if name not in BENCHMARKS and not is_code(name) and not (info.data.get("train") or info.data.get("tfds")):
            raise ValueError(
                f"data.name = '{name}' is not a benchmark. {suggest(name, BENCHMARKS)} For your own data, set "
                "data.train and data.eval, or name a Python file."
            )
        return name

    @field_validator("pool", "split", "variant", "pairs", "official", "path", "dimension")
    @classmethod
    def _of_this_benchmark(cls, value: Any, info: ValidationInfo) -> Any:
        key, name = str(info.field_name), info.data.get("name")
        if value == cls.model_fields[key].default:
            return value
        if key not in (keys := BENCHMARKS.get(str(name), {})):
            *others, last = (TITLES[each] for each in BENCHMARKS if key in BENCHMARKS[each])
            where = f"{', '.join(others)} and {last}" if others else last
            raise ValueError(f"data.{key} exists only in {where}. Remove it, or set data.name.")
        if keys[key] and value not in keys[key]:
            raise ValueError(f"data.{key} cannot be '{value}' in {TITLES[str(name)]}. {suggest(value, keys[key])}")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            check_encoding(encoding, "data.encoding")
        except InputError as error:
            raise ValueError(str(error)) from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _within_a_line(cls, separator: str) -> str:
        if "\n" in separator or "\r" in separator:
            raise ValueError("data.separator goes between the columns of a line, so it cannot hold a line break.")
        return "\t" if separator.lower() in ("\\t", "tab") else separator

    @field_validator("parallel")
    @classmethod
    def _two_words(cls, parallel: str) -> str:
        try:
            return ", ".join(parallel_words(parallel, "data.parallel"))
        except InputError as error:
            raise ValueError(str(error)) from None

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
    def _one_source(self) -> Self:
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
        if self.path and self.official is not None:
            raise ValueError("data.path and data.official both say which files to read. Remove one.")
        return self
