"""A grid file, validated and expanded into cells."""

import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from cganalysis.analyses import rescored, validate
from cganalysis.io.text import read_text
from cgjax.config.layers import Layer, SettingsSource, merge_layers, read_layer, read_overrides, unknown_key_error
from cgjax.config.seeds import DEFAULT_SEEDS, check_seeds, extend_seeds
from cgjax.config.settings import KEYS, SECTIONS, Settings, choices
from cgjax.config.unused_keys import UnusedKeys, restore_controlling_keys
from cgjax.data import custom
from cgjax.data.settings import is_code
from cgjax.errors import InputError, suggest
from cgjax.section import SettingError

FULL_SCALE = "full"
MAX_RUNS = 100_000
SHARED_KEYS = ("description", "seeds", "cells", "tune_on", "analysis")
PRESET_KEYS = (*SHARED_KEYS, "metric")
TOP_KEYS = (*SHARED_KEYS, "include", "scale")


class Metadata(BaseModel, strict=True):
    """The keys of a grid file or of a scale preset that are not settings.

    A field's `description` is the advice in the error for a value of the wrong type.
    """

    description: str = Field("", description='Write it as description = "text".')
    metric: str = Field("", description='Write it as metric = "text".')
    tune_on: str = Field("", description='Write it as tune_on = "loss".')
    include: list[Any] = Field([], description='Write it as include = ["e5"].')
    cells: dict[str, dict[str, Any]] = Field({}, description="Write each entry as a table, [cells.NAME].")
    scale: dict[str, dict[str, Any]] = Field({}, description="Write each entry as a table, [scale.NAME].")
    analysis: list[dict[str, Any]] = Field([], description="Start each one with [[analysis]], in double brackets.")


@dataclass(frozen=True)
class Table:
    """The top level of a grid file, or one of its scale presets, as it is written."""

    metadata: Metadata
    settings: Layer
    cells: Mapping[str, Layer]
    seeds: Any
    """None if they are not given."""

    @classmethod
    def read(cls, table: Mapping[str, Any], source: SettingsSource, other_keys: Sequence[str]) -> "Table":
        settings = read_layer(table, source, other_keys)
        try:
            metadata = Metadata.model_validate(table)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            remedy = Metadata.model_fields[key].description
            raise InputError(f"{source.locate(key)}: {key} has the wrong type. {remedy}") from None
        cells = {name: read_layer(cell, source) for name, cell in metadata.cells.items()}
        return cls(metadata, settings, cells, table.get("seeds"))

    @property
    def layers(self) -> list[Layer]:
        return [self.settings, *self.cells.values()]


@dataclass(frozen=True)
class Cell:
    """One combination of settings. It has a run for each seed."""

    settings: Settings
    seeds: tuple[int, ...]
    name: str = ""
    """The name of the `[cells.NAME]` table that it comes from, if any."""
    tuned: tuple[str, ...] = ()
    """The keys under `[tune]`. Of the cells that differ only in these, the best on the dev set is chosen."""
    tune_on: str = ""
    """The dev score that tuning compares. If it is empty, that is the task's main one."""


@dataclass(frozen=True)
class GridFile:
    """One file of a grid: the one that was named, or one that it includes."""

    name: str
    description: str
    cells: tuple[Cell, ...]
    own_count: int
    """How many of the cells, from the first, are the file's own. The rest come from the files that it includes."""
    analyses: tuple[Mapping[str, Any], ...]

    @property
    def own_cells(self) -> tuple[Cell, ...]:
        return self.cells[: self.own_count]


@dataclass(frozen=True)
class Grid:
    name: str
    source: str
    """What `--grid` takes to load it again, from any folder. It is empty for a grid that was given as a dict."""
    description: str
    scale: str
    overrides: tuple[str, ...]
    cells: tuple[Cell, ...]
    files: tuple[GridFile, ...]
    """The included files, and last the grid's own."""

    def __repr__(self) -> str:
        return f"<Grid {self.title}: {len(self.cells):,} cells, {sum(len(cell.seeds) for cell in self.cells):,} runs>"

    @property
    def title(self) -> str:
        return f"{self.name} ({self.scale} scale)"

    @property
    def slug(self) -> str:
        """A file name for the grid at this scale."""
        return self.name if self.scale == FULL_SCALE else f"{self.name}-{self.scale}"

    @property
    def folder(self) -> str | None:
        """The folder of the grid's file. A shipped grid has none."""
        return str(Path(self.source).parent) if Path(self.source).is_absolute() else None

    @property
    def default_store(self) -> str:
        return f"runs/{self.slug}"


def find_bundled(name: str) -> Path:
    """Return a folder that comes with cgjax. It is inside the package once built, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def list_shipped() -> dict[str, Path]:
    """Return the grids that come with cgjax, by name."""
    return {path.stem: path for path in sorted(find_bundled("configs").glob("*.toml"))}


def load(
    name: str,
    scale: str = FULL_SCALE,
    overrides: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    num_seeds: int | None = None,
    table: Mapping[str, Any] | None = None,
) -> Grid:
    """Read a shipped grid, a file, or a `table` that stands for a file of that name in the current folder.

    The other arguments are the values of the launch's flags.
    """
    path = _find_file(name, Path.cwd()) if table is None else Path.cwd() / f"{name}.toml"
    reader = _Reader(scale, read_overrides(overrides))
    files = reader.read_files(path, table)
    reader.unused_keys.check()

    distinct = {repr(file): file for file in files}  # A file that is included twice counts once.
    files = [_reseed(file, seeds, num_seeds) for file in distinct.values()]
    cells = _merge_equal_cells(files[-1].cells)
    _check_size(sum(len(cell.seeds) for cell in cells), str(path))

    if table is not None:
        source = ""
    elif name in list_shipped():
        source = name
    else:
        source = str(path.resolve())
    return Grid(
        name=path.stem,
        source=source,
        description=files[-1].description,
        scale=scale,
        overrides=tuple(overrides),
        cells=cells,
        files=tuple(files),
    )


def expand_overrides(assignments: Sequence[str]) -> list[Settings]:
    """Return the cells that `--set` alone describes, for commands that train nothing."""
    layer = merge_layers(read_overrides(["model.name=tiny", "train.updates=0"]), read_overrides(assignments))
    reader = _Reader(FULL_SCALE, {})
    reader.check_keys([layer])
    return reader.expand(layer, SettingsSource("--set", Path.cwd()))


class _Reader:
    """Reads the files of one grid, at one scale and under the same `--set` arguments."""

    def __init__(self, scale: str, overrides: Layer) -> None:
        self.scale = scale
        self.overrides = overrides
        self.unused_keys = UnusedKeys()
        self._settings_class = cache(custom.load_settings_class)

    def read_files(
        self, path: Path, content: Mapping[str, Any] | None = None, parents: tuple[Path, ...] = ()
    ) -> list[GridFile]:
        """Return each file that this one includes, and last the file itself."""
        if path.resolve() in parents:
            raise InputError(f"{path} includes itself, by way of {parents[-1]}. Remove it from that include list.")
        if content is None:
            source = SettingsSource(str(path), path.parent, read_text(path))
            content = _parse_toml(source)
        else:
            source = SettingsSource(f"The grid {path.stem}", path.parent)
        top = Table.read(content, source, TOP_KEYS)
        # Every preset is read, so that a misspelt key is found whichever scale is launched.
        presets = {name: Table.read(preset, source, PRESET_KEYS) for name, preset in top.metadata.scale.items()}
        preset = presets.get(self.scale) or Table.read({}, source, PRESET_KEYS)

        if top.settings or top.cells or not top.metadata.include:
            layers = [layer for table in (top, *presets.values()) for layer in table.layers]
            keys = self.check_keys([*layers, self.overrides])
            self._check_scale(top, presets, source)
            own_cells = self._make_cells(top, preset, source)
        else:
            _check_only_includes(top, presets, source)
            keys, own_cells = list(KEYS), []

        files: list[GridFile] = []
        cells = list(own_cells)
        for name in top.metadata.include:
            files += self.read_files(_find_file(str(name), path.parent), parents=(*parents, path.resolve()))
            cells += files[-1].cells
        # An analysis may name the keys of a user's benchmark that only an included file sets.
        keys += {key for cell in cells for key in _list_user_keys(cell.settings)}
        description = preset.metadata.description or top.metadata.description
        analyses = _read_analyses(top, preset, source, keys)
        return [*files, GridFile(path.stem, description, tuple(cells), len(own_cells), analyses)]

    def check_keys(self, layers: Sequence[Layer]) -> list[str]:
        """Refuse a key that neither cgjax nor a benchmark in Python declares, and return the keys that are valid."""
        unknown = {key: entry for layer in layers for key, entry in layer.items() if key not in KEYS}
        if not unknown:
            return list(KEYS)
        names = [name for layer in layers if "data.name" in layer for name in layer["data.name"].values]
        declared = []
        for file in filter(is_code, names):
            declared += [f"data.{key}" for key in self._settings_class(Path(file)).model_fields]
        for key, entry in unknown.items():
            if key not in declared:
                raise unknown_key_error(key, entry.origin, declared)
        return [*KEYS, *declared]

    def expand(self, layer: Layer, source: SettingsSource) -> list[Settings]:
        """Return the settings of each combination of the layer's values."""
        _check_size(math.prod(len(entry.values) for entry in layer.values()), source.name)
        combinations = []
        for values in product(*(entry.values for entry in layer.values())):
            sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
            for key, value in zip(layer, values, strict=True):
                section, _, name = key.partition(".")
                sections[section][name] = value
            try:
                combinations.append(Settings.model_validate(sections, context={"settings_class": self._settings_class}))
            except ValidationError as error:
                raise InputError(_explain(error.errors()[0], layer, source)) from None
        return combinations

    def _check_scale(self, top: Table, presets: Mapping[str, Table], source: SettingsSource) -> None:
        if self.scale in presets:
            _check_preset_cells(top, self.scale, presets[self.scale], source)
        elif self.scale != FULL_SCALE:
            hint = suggest(self.scale, presets) if presets else "Add that table to the grid, or leave out --scale."
            raise InputError(f"{source.name} has no [scale.{self.scale}] preset. {hint}")

    def _make_cells(self, top: Table, preset: Table, source: SettingsSource) -> list[Cell]:
        given_seeds = top.seeds if preset.seeds is None else preset.seeds
        seeds = DEFAULT_SEEDS if given_seeds is None else check_seeds(given_seeds, source.locate("seeds"))
        tune_on = preset.metadata.tune_on or top.metadata.tune_on
        cells = []
        for name, cell_layer in (top.cells or {"": {}}).items():
            written = merge_layers(top.settings, cell_layer)
            scaled = merge_layers(written, preset.settings, preset.cells.get(name, {}))
            layer = merge_layers(scaled, self.overrides)
            combinations = self.expand(layer, source)
            self.unused_keys.record(layer, combinations)
            # A key also counts as used if it suits a model or an optimizer that the scale or --set has replaced.
            for earlier in (written, scaled):
                restored = restore_controlling_keys(layer, earlier)
                if restored != layer:
                    with suppress(InputError):
                        self.unused_keys.record(earlier, self.expand(restored, source))
            tuned_keys = [key for key, entry in layer.items() if entry.tuned and len(entry.values) > 1]
            for settings in combinations:
                unused = settings.unused_keys()
                tuned = tuple(key for key in tuned_keys if key not in unused)
                cells.append(Cell(settings.without(unused), seeds, name=name, tuned=tuned, tune_on=tune_on))
        return cells


def _find_file(name: str, folder: Path) -> Path:
    grids = list_shipped()
    if name in grids:
        return grids[name]
    path = folder / os.path.expanduser(name)
    if path.is_file():
        return path
    nearby = [str(Path(name).parent / file.name) for file in path.parent.glob("*.toml")]
    raise InputError(f"'{name}' is neither a shipped grid nor a file. {suggest(name, [*grids, *nearby])}")


def _parse_toml(source: SettingsSource) -> dict[str, Any]:
    try:
        return tomllib.loads(source.text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source.name} is not valid TOML: {error}. Text values need straight quotes.") from None


def _check_preset_cells(top: Table, scale: str, preset: Table, source: SettingsSource) -> None:
    for name in preset.cells:
        if name not in top.cells:
            hint = suggest(name, top.cells) if top.cells else "Remove it."
            raise InputError(f"{source.name}: [scale.{scale}.cells.{name}] has no [cells] table of that name. {hint}")


def _check_only_includes(top: Table, presets: Mapping[str, Table], source: SettingsSource) -> None:
    if any(table.settings or table.cells or table.seeds is not None for table in (top, *presets.values())):
        raise InputError(
            f"{source.name} only includes other grids, which keep their own seeds and scale presets, so its own would "
            "do nothing. Remove them, and use --seeds or --set to change every cell."
        )


def _list_user_keys(settings: Settings) -> list[str]:
    return [f"data.{key}" for key in settings.data.benchmark_keys if f"data.{key}" not in KEYS]


def _read_analyses(
    top: Table, preset: Table, source: SettingsSource, keys: Sequence[str]
) -> tuple[Mapping[str, Any], ...]:
    """Check the file's analyses and then the preset's own, and return them with the preset's metric."""
    analyses = [*top.metadata.analysis, *preset.metadata.analysis]
    for number, analysis in enumerate(analyses, start=1):
        validate(analysis, origin=f"{source.name}, analysis {number}", cells=list(top.cells), settings=keys)
    metric = preset.metadata.metric or "em"
    validate({"kind": "dose", "metric": metric}, origin=source.locate("metric"))  # Any kind would check the name.
    return tuple(rescored(analysis, metric) for analysis in analyses)


def _reseed(file: GridFile, seeds: Sequence[int] | None, num_seeds: int | None) -> GridFile:
    cells = tuple(replace(cell, seeds=extend_seeds(seeds or cell.seeds, num_seeds)) for cell in file.cells)
    return replace(file, cells=cells)


def _merge_equal_cells(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Keep the first of the cells that have the same settings, with the seeds of them all."""
    merged: dict[Settings, Cell] = {}
    for cell in cells:
        first = merged.get(cell.settings, cell)
        merged[cell.settings] = replace(first, seeds=tuple(dict.fromkeys(first.seeds + cell.seeds)))
    return tuple(merged.values())


def _explain(error: Mapping[str, Any], layer: Layer, source: SettingsSource) -> str:
    """Turn one of pydantic's errors into a message that starts with the file and the line."""
    section = error["loc"][0] if error["loc"] else ""
    key = ".".join(map(str, error["loc"][:2]))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, SettingError):
        key = f"{section}.{cause.key}"
    origin = layer[key].origin if key in layer else source.name
    if error["type"] == "value_error":
        return f"{origin}: {cause}"
    if error["type"] == "missing":
        return f"{source.name}: {key} is not set. Add it under [{section}]."
    value = error["input"]
    if error["type"] == "literal_error" and isinstance(value, str):
        return f"{origin}: {key} cannot be {value!r}. {suggest(value, choices(key))}"
    rule = error["msg"].replace("Input should be", "must be").replace("a valid", "of type")
    message = f"{origin}: {key} {rule}, not {value!r}."
    if isinstance(value, str) and value[:1].isdigit() and "--set" not in origin:
        message += " Write numbers without quotes."
    return message


def _check_size(runs: int, name: str) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"{name} expands to more than {MAX_RUNS:,} runs, the limit of one launch. Split it.")
