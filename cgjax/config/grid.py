"""A grid file, validated and expanded into cells."""

import math
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from cganalysis.analyses import rescored, validate
from cganalysis.io.text import read_text
from cgjax.config.idle_keys import IdleKeys
from cgjax.config.overrides import Layer, SettingsText, read_layer, read_overrides, stack, unknown_key_error
from cgjax.config.seeds import DEFAULT_SEEDS, checked, extended
from cgjax.config.settings import KEYS, SECTIONS, Settings, choices
from cgjax.data import custom
from cgjax.data.settings import is_code
from cgjax.errors import InputError, suggest
from cgjax.section import SettingError

FULL_SCALE = "full"
MAX_RUNS = 100_000
SHARED_KEYS = ("description", "seeds", "cells", "tune_on")
SCALED_KEYS = (*SHARED_KEYS, "metric")
TOP_KEYS = (*SHARED_KEYS, "include", "scale", "analysis")


class Outline(BaseModel, strict=True):
    """The keys of a grid file or of a scale preset that are not settings. A description is the remedy in an error."""

    description: str = Field("", description='Write it as description = "text".')
    metric: str = Field("", description='Write it as metric = "text".')
    tune_on: str = Field("", description='Write it as tune_on = "loss".')
    include: list[Any] = Field([], description='Write it as include = ["e5"].')
    cells: dict[str, dict[str, Any]] = Field({}, description="Write each entry as a table, [cells.NAME].")
    scale: dict[str, dict[str, Any]] = Field({}, description="Write each entry as a table, [scale.NAME].")
    analysis: list[dict[str, Any]] = Field([], description="Start each one with [[analysis]], in double brackets.")


@dataclass(frozen=True)
class Cell:
    settings: Settings
    seeds: tuple[int, ...]
    name: str = ""
    """The name of the `[cells.NAME]` table that it comes from, if any."""
    tuned: tuple[str, ...] = ()
    """The keys in which it differs from its rivals, of which the dev set chooses one."""
    tune_on: str = ""
    """The score that chooses. If it is empty, that is the task's main one."""


@dataclass(frozen=True)
class Part:
    """One file of a grid."""

    name: str
    description: str
    cells: tuple[Cell, ...]
    """The first `own` are the file's own, and the rest come from the files that it includes."""
    own: int
    analyses: tuple[Mapping[str, Any], ...]


@dataclass(frozen=True)
class Grid:
    name: str
    source: str
    """What `--grid` takes to load it again, from any folder. It is empty for a grid that was given as a dict."""
    description: str
    scale: str
    overrides: tuple[str, ...]
    cells: tuple[Cell, ...]
    parts: tuple[Part, ...]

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


def bundled(name: str) -> Path:
    """Return a folder that comes with cgjax. It is inside the package once built, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def shipped() -> dict[str, Path]:
    """Return the grids that come with cgjax, by name."""
    return {path.stem: path for path in sorted(bundled("configs").glob("*.toml"))}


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
    path = _find(name, Path.cwd()) if table is None else Path.cwd() / f"{name}.toml"
    parts = _read(path, scale, read_overrides(overrides), (), idle := IdleKeys(), table)
    idle.refuse()

    def reseeded(cell: Cell) -> Cell:
        return replace(cell, seeds=extended(seeds or cell.seeds, num_seeds))

    cells: dict[Settings, Cell] = {}
    for cell in map(reseeded, parts[-1].cells):
        first = cells.get(cell.settings, cell)
        cells[cell.settings] = replace(first, seeds=tuple(dict.fromkeys(first.seeds + cell.seeds)))
    _check_size(sum(len(cell.seeds) for cell in cells.values()), str(path))
    # A file that is included twice is one part.
    distinct = {repr(part): replace(part, cells=tuple(map(reseeded, part.cells))) for part in parts}
    source = "" if table is not None else name if name in shipped() else str(path.resolve())
    description = parts[-1].description
    return Grid(path.stem, source, description, scale, tuple(overrides), (*cells.values(),), (*distinct.values(),))


def from_options(assignments: Sequence[str]) -> list[Settings]:
    """Return the cells that `--set` alone describes, for commands that train nothing."""
    layer = stack(read_overrides(["model.name=tiny", "train.updates=0"]), read_overrides(assignments))
    _valid_keys([layer])
    return list(_expand(layer, SettingsText("--set", Path.cwd())))


def _find(name: str, folder: Path) -> Path:
    if name in (grids := shipped()):
        return grids[name]
    if (path := folder / os.path.expanduser(name)).is_file():
        return path
    nearby = [str(Path(name).parent / file.name) for file in path.parent.glob("*.toml")]
    raise InputError(f"'{name}' is neither a shipped grid nor a file. {suggest(name, [*grids, *nearby])}")


def _read(
    path: Path,
    scale: str,
    overrides: Layer,
    parents: tuple[Path, ...],
    idle: IdleKeys,
    table: Mapping[str, Any] | None = None,
) -> list[Part]:
    """Return a part for each file that this one includes, and last for the file itself."""
    if path.resolve() in parents:
        raise InputError(f"{path} includes itself, by way of {parents[-1]}. Remove it from that include list.")
    source = SettingsText(f"The grid {path.stem}", path.parent)
    if table is None:
        source = SettingsText(str(path), path.parent, read_text(path))
        try:
            table = tomllib.loads(source.text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}. Text values need straight quotes.") from None
    base = read_layer(table, source, TOP_KEYS)
    outline = _outline(table, source)
    named, presets = outline.cells, outline.scale
    has_cells = bool(base or named or not outline.include)
    # Every preset is read, so that a misspelt key is found whichever scale is launched.
    scaled = {name: read_layer(preset, source, SCALED_KEYS) for name, preset in presets.items()}
    if scale != FULL_SCALE and scale not in presets and has_cells:
        hint = suggest(scale, presets) if presets else "Add that table to the grid, or leave out --scale."
        raise InputError(f"{source.name} has no [scale.{scale}] preset. {hint}")
    if not has_cells and (any(scaled.values()) or any("seeds" in part for part in (table, *presets.values()))):
        raise InputError(
            f"{source.name} only includes other grids, which keep their own seeds and scale presets, so its own would "
            "do nothing. Remove them, and use --seeds or --set to change every cell."
        )
    preset = presets.get(scale, {})
    seeds = checked(preset.get("seeds", table.get("seeds", list(DEFAULT_SEEDS))), source.locate("seeds"))

    changed = _outline(preset, source)
    if unknown := changed.cells.keys() - named.keys():
        hint = suggest(min(unknown), named) if named else "Remove it."
        raise InputError(
            f"{source.name}: [scale.{scale}.cells.{min(unknown)}] has no [cells] table of that name. {hint}"
        )
    cell_layers = {name: read_layer(own, source) for name, own in named.items()}
    scaled_cells = {name: read_layer(own, source) for name, own in changed.cells.items()}
    layers = [base, *cell_layers.values(), *scaled.values(), *scaled_cells.values(), overrides]
    keys = _valid_keys(layers) if has_cells else list(KEYS)
    cells = []
    for name, own in (cell_layers or ({"": {}} if has_cells else {})).items():
        at_scale = scaled.get(scale, {}), scaled_cells.get(name, {})
        written = stack(base, own)
        layer = stack(written, *at_scale, overrides)
        idle.note(layer, expanded := list(_expand(layer, source)))
        if "model.name" in written and written["model.name"] != layer["model.name"]:
            with suppress(InputError):  # A key may be meant for the model that a scale or --set has replaced.
                idle.note(written, _expand(layer | {"model.name": written["model.name"]}, source))
        tuned = [key for key, entry in layer.items() if entry.tuned and entry.values[1:]]
        for settings in expanded:
            unused = settings.idle_keys()
            searched = tuple(key for key in tuned if key not in unused)
            cells.append(Cell(settings.without(unused), seeds, name, searched, changed.tune_on or outline.tune_on))
    parts, count = [], len(cells)
    for include in outline.include:
        parts += _read(_find(str(include), path.parent), scale, overrides, (*parents, path.resolve()), idle)
        cells += parts[-1].cells
    metric = changed.metric or "em"
    for number, each in enumerate(outline.analysis, start=1):
        validate(each, origin=f"{source.name}, analysis {number}", cells=list(named), settings=keys)
    validate({"kind": "dose", "metric": metric}, origin=source.locate("metric"))
    analyses = tuple(rescored(each, metric) for each in outline.analysis)
    return [*parts, Part(path.stem, changed.description or outline.description, tuple(cells), count, analyses)]


def _valid_keys(layers: Sequence[Layer]) -> list[str]:
    """Refuse a key that neither cgjax nor a benchmark in Python declares, and return the keys that are valid."""
    unknown = {key: entry for layer in layers for key, entry in layer.items() if key not in KEYS}
    if not unknown:
        return list(KEYS)
    names = [name for layer in layers if "data.name" in layer for name in layer["data.name"].values]
    declared = []
    for file in dict.fromkeys(filter(is_code, names)):
        declared += [f"data.{key}" for key in custom.settings_class(Path(file)).model_fields]
    for key, entry in unknown.items():
        if key not in declared:
            raise unknown_key_error(key, entry.origin, declared)
    return [*KEYS, *declared]


def _outline(table: Mapping[str, Any], source: SettingsText) -> Outline:
    try:
        return Outline.model_validate(table)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        remedy = Outline.model_fields[key].description
        raise InputError(f"{source.locate(key)}: {key} has the wrong type. {remedy}") from None


def _expand(layer: Layer, source: SettingsText) -> Iterator[Settings]:
    _check_size(math.prod(len(entry.values) for entry in layer.values()), source.name)
    context = {"settings_class": cache(custom.settings_class)}
    for values in product(*(entry.values for entry in layer.values())):
        sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        for key, value in zip(layer, values, strict=True):
            section, _, name = key.partition(".")
            sections[section][name] = value
        try:
            yield Settings.model_validate(sections, context=context)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[0], layer, source)) from None


def _explain(error: Mapping[str, Any], layer: Layer, source: SettingsText) -> str:
    key = ".".join(map(str, error["loc"][:2]))
    if error["type"] == "value_error":
        if isinstance(error["ctx"]["error"], SettingError):
            key = f"{error['loc'][0]}.{error['ctx']['error'].key}"
        return f"{layer[key].origin if key in layer else source.name}: {error['ctx']['error']}"
    if error["type"] == "missing":
        return f"{source.name}: {key} is not set. Add it under [{error['loc'][0]}]."
    value = error["input"]
    if options := choices(key):
        return f"{layer[key].origin}: {key} cannot be {value!r}. {suggest(str(value), options)}"
    rule = error["msg"].replace("Input should be", "must be").replace("a valid", "of type")
    quoted = isinstance(value, str) and value[:1].isdigit() and "--set" not in layer[key].origin
    return f"{layer[key].origin}: {key} {rule}, not {value!r}." + " Write numbers without quotes." * quoted


def _check_size(runs: int, name: str) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"{name} expands to more than {MAX_RUNS:,} runs, the limit of one launch. Split it.")
