"""Layers of settings, each from one table of a grid file or from `--set`, and how later layers override earlier."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cgjax.config.settings import KEYS, SECTIONS
from cgjax.errors import InputError, suggest

NEVER_TUNED = ("data.", "intervene.", "select.n_unique", "model.name")
TABLE_HEADER = re.compile(r"\s*\[+\s*[a-z]")


class Entry(NamedTuple):
    """A key's value, or its several values if it is swept, and where that was written."""

    values: list[Any]
    origin: str
    tuned: bool = False
    """Whether the best of the values is to be chosen on the dev set."""


Layer = dict[str, Entry]
"""The settings of one table or of the command line, by dotted key."""


@dataclass(frozen=True)
class SettingsSource:
    """A grid file or a `--set` argument: its name in errors, and the folder that its paths are relative to."""

    name: str
    folder: Path
    text: str = ""

    def locate(self, key: str) -> str:
        """Return the name for an error about `key`, with its line number if only one line can be meant."""
        last = re.escape(key.rpartition(".")[2])
        # The key's last part, after any brackets and any dotted or quoted prefix, and before "=", "]" or a dot.
        pattern = re.compile(rf"""\s*(\[+)?([\w"'.-]*[."'])?{last}["']?\s*[=\].]""")
        scopes = {}  # By the number of each such line: its table's header, and what it has before the "=".
        header = ""
        for number, line in enumerate(self.text.split("\n"), start=1):
            if TABLE_HEADER.match(line):
                header = line.partition("#")[0]
            if pattern.match(line):
                scopes[number] = f"{header} {line.partition('=')[0]}"
        lines = list(scopes)
        if len(lines) > 1 and "." in key:  # Tell `data.name` from `model.name`.
            section = key.partition(".")[0]
            lines = [number for number in lines if section in re.findall(r"[\w-]+", scopes[number])]
        return f"{self.name}, line {lines[0]}" if len(lines) == 1 else self.name


def read_layer(table: Mapping[str, Any], source: SettingsSource, other_keys: Iterable[str] = ()) -> Layer:
    """Return a table's settings and sweep. `other_keys`, such as `seeds`, are valid but left for the caller to read."""
    layer: Layer = {}
    for key, value in _flatten({name: value for name, value in table.items() if name not in other_keys}):
        is_tuned = key.startswith("tune.")
        is_swept = is_tuned or key.startswith("sweep.")
        if is_swept:
            key = key.partition(".")[2]
        origin = source.locate(key)
        if key not in KEYS and not key.startswith("data."):  # A user's benchmark may declare further keys.
            raise unknown_key_error(key, origin, other_keys)
        if is_swept:
            _check_sweep(key, value, origin, is_tuned, layer)

        section, _, name = key.partition(".")
        is_list = isinstance(value, list)
        is_tuple = is_list and name in SECTIONS[section].tuple_keys and all(isinstance(x, int | float) for x in value)
        may_be_list = is_swept or (bool(value) and name in SECTIONS[section].list_keys)
        if is_tuple:  # Such as the two betas, which are one value.
            value, is_swept = tuple(value), False
        elif is_list and not may_be_list:
            raise InputError(f'{origin}: {key} takes one value. To try several, put "{key}" = [...] under [sweep].')

        if is_swept or key not in layer:  # Within one table, a sweep wins over a plain value.
            values = value if is_swept else [value]
            layer[key] = Entry([_resolve_paths(key, item, source.folder) for item in values], origin, is_tuned)
    return layer


def _check_sweep(key: str, value: Any, origin: str, is_tuned: bool, layer: Layer) -> None:
    if not (isinstance(value, list) and value):
        raise InputError(f"{origin}: the sweep of {key} must be a list with at least one value, as in [1, 2].")
    if is_tuned and (key.startswith(NEVER_TUNED) or key.endswith("seed")):
        raise InputError(f"{origin}: {key} says what is compared, so it cannot be tuned. Put it under [sweep].")
    if key in layer and len(layer[key].values) > 1:
        raise InputError(f"{origin}: {key} is under both [sweep] and [tune]. Remove one.")


def read_overrides(assignments: Iterable[str]) -> Layer:
    """Parse `KEY=VALUE` pairs. A value is TOML, or else bare text, and a list sweeps the key."""
    layer: Layer = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, for example train.updates=100.")
        value = _parse_value(text)
        if isinstance(value, str) and text.startswith("[") and text.endswith("]"):  # A list of bare words.
            value = [_parse_value(item.strip()) for item in text[1:-1].split(",")]
        if isinstance(value, list) and not key.startswith(("sweep.", "tune.")):
            key = f"sweep.{key}"
        layer |= read_layer({key: value}, SettingsSource(f"--set {assignment}", Path.cwd()))
    return layer


def format_assignments(settings: Mapping[str, Any]) -> list[str]:
    """Write values by dotted key as the pairs that `read_overrides` parses."""
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def merge_layers(*layers: Layer) -> Layer:
    """Merge layers. A later key replaces its earlier value, and any key that is an alternative to it.

    For example, `train.updates` drops an earlier `train.exposure`, since each of them sets a run's length.
    """
    merged: Layer = {}
    for layer in layers:
        dropped = set()
        for name, section in SECTIONS.items():
            displaced = section.displaced(_section_values(merged, name), _section_values(layer, name))
            dropped |= {f"{name}.{key}" for key in displaced}
        merged = {key: entry for key, entry in merged.items() if key not in dropped} | layer
    return merged


def _section_values(layer: Layer, section: str) -> dict[str, list[Any]]:
    return {key.partition(".")[2]: entry.values for key, entry in layer.items() if key.startswith(f"{section}.")}


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        # TOML has no ".5" or "5.", but people type them.
        return float(text) if re.fullmatch(r"\.\d+|\d+\.", text) else text


def unknown_key_error(key: str, origin: str, other_keys: Iterable[str]) -> InputError:
    return InputError(f"{origin}: '{key}' is not a setting. {_suggest_key(key, other_keys)}")


def _suggest_key(key: str, other_keys: Iterable[str]) -> str:
    if key in SECTIONS or key in ("sweep", "tune"):
        return f"It is a table: write [{key}], with its keys below."
    if key.endswith("seeds") or key == "seed":
        return "Put seeds = [...] above the first table of the grid, or use --seeds or --num-seeds."
    misplaced = [valid for valid in KEYS if valid.endswith("." + key.rpartition(".")[2])]
    return suggest(key, misplaced or [*KEYS, *other_keys])


def _resolve_paths(key: str, value: Any, folder: Path) -> Any:
    """Return the value, made absolute if it is a path."""
    section, _, name = key.partition(".")
    if isinstance(value, list) and value and name in SECTIONS[section].list_keys:
        items = tuple(_resolve_paths(key, item, folder) for item in value)
        return items if len(items) > 1 else items[0]
    if isinstance(value, str) and SECTIONS[section].is_path(name, value, folder):
        return str((folder / os.path.expanduser(value)).resolve())
    return value
