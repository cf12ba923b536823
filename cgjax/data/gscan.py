"""Grounded SCAN (Ruis, Andreas, Baroni, Bouchacourt and Lake, 2020), with the world written after the command."""

import zipfile
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import IO, Any, ClassVar, Literal

from cgjax.data.benchmark import Benchmark, Example, Splits
from cgjax.data.downloads import (
    UNCHECKED,
    UNOFFICIAL,
    Download,
    ReleaseOrPathSettings,
    local_copy,
    locate,
    open_archive,
    plain_or_gzip,
    verify,
)
from cgjax.data.json_stream import open_json, read_named_arrays
from cgjax.data.parse_cache import cached_splits, stamp_file
from cgjax.errors import InputError

URL = "https://raw.githubusercontent.com/LauraRuis/groundedSCAN/29d2247dff8f060f81910092a3bc01eef6874ff7/data"
COMPOSITIONAL, LENGTHS = (
    Download(f"gscan/{name}.zip", f"{URL}/{name}.zip", sha256)
    for name, sha256 in {
        "compositional_splits": "92228fef0551c5ac1de349c34a91ab714a159bd3f07979bd9704e1a89c7431f9",
        "target_length_split": "6c506c9174c29d82aa4907f26d342c49cfce9fe6b970242bebcde8d540a9797c",
    }.items()
)
OFFICIAL_TRAIN_SIZES = (367_933, 180_301)
SAMPLE = "gscan/generated/dataset.txt"
IN_DISTRIBUTION = ("train", "dev", "test")
DIRECTIONS = ("east", "south", "west", "north")


class GscanSettings(ReleaseOrPathSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("split",)

    split: Literal[
        "all",
        "visual_easier",
        "visual",
        "situational_1",
        "situational_2",
        "contextual",
        "adverb_1",
        "adverb_2",
        "target_lengths",
    ] = "all"
    """What is held out."""


class Gscan(Benchmark):
    name = "gscan"
    construct = "grounded Cartesian product"
    measures: Mapping[str, str] = {
        "atoms": "the command's verb, adjectives, shape and adverb, and the target's cell",
        "pairs": "any two atoms",
        "depth": "1 + the number of adjectives and adverbs",
        "template": "the command without its size, colour and shape",
    }
    Settings = GscanSettings
    settings: GscanSettings

    def splits(self) -> Splits:
        archive = LENGTHS if self.settings.split == "target_lengths" else COMPOSITIONAL
        stand_in = self._find_stand_in(archive)
        path = stand_in or locate(archive)

        def parse() -> Splits:
            if not stand_in:
                verify(archive, path)
            return _read(path)

        wanted = None if self.settings.split == "all" else {*IN_DISTRIBUTION, self.settings.split}
        found = cached_splits(["gscan", stamp_file(path), bool(stand_in)], parse, wanted)
        splits = {name: found.pop(name) for name in IN_DISTRIBUTION if name in found}
        splits["gen"] = [example for name in sorted(found) for example in found[name]]
        if "train" not in splits or not splits["gen"]:
            held_out = "held-out" if wanted is None else self.settings.split
            missing = held_out if "train" in splits else "train"
            remedy = "another data.path" if self.settings.path else "set data.official = true for the official release"
            raise InputError(f"{path} has no {missing} examples. Choose another data.split, or {remedy}.")
        if stand_in:
            self.note = UNCHECKED if len(splits["train"]) in OFFICIAL_TRAIN_SIZES else UNOFFICIAL
        return splits

    def _find_stand_in(self, archive: Download) -> Path | None:
        """Return the file to read in place of the official archive, if there is one."""
        if self.settings.path:
            given = Path(self.settings.path)
            path = plain_or_gzip(given / "dataset.txt") or given
            if path.is_dir():
                raise InputError(f"{path} has no dataset.txt. Point data.path at that file, its folder or its zip.")
            return path
        if self.settings.official is None and not local_copy(archive.name):
            return local_copy(f"{archive.name.removesuffix('.zip')}/dataset.txt") or local_copy(SAMPLE)
        if self.settings.official is not False:
            return None
        sample = local_copy(SAMPLE)
        if sample is None:
            raise InputError(f"data.official = false asks for CGJAX_DATA/{SAMPLE}, which is not there. Remove it.")
        return sample

    def atoms(self, example: Example) -> Iterable[Hashable]:
        target_cell = example.annotation.partition(" ")[0]
        return [*_find_content_words(example), target_cell]

    def pairs(self, example: Example) -> Iterable[Hashable]:
        return combinations(self.atoms(example), 2)

    def depth(self, example: Example) -> int:
        return len(_find_content_words(example)) - 1

    def template(self, example: Example) -> Hashable:
        _, colour, shape = example.annotation.split(" ", 2)
        slots = {colour: "COLOUR", shape: "SHAPE", "small": "SIZE", "big": "SIZE"}
        return tuple(slots.get(word, word) for word in _find_content_words(example))


def _find_content_words(example: Example) -> list[str]:
    return [word for word in example.source.partition(" agent ")[0].split() if word not in ("a", "to")]


def _read(path: Path) -> Splits:
    with open_archive(path) as file:
        is_archive = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        if not is_archive:
            return _parse(file, path)
        with zipfile.ZipFile(file) as archive:
            members = [name for name in archive.namelist() if PurePosixPath(name).name == "dataset.txt"]
            if len(members) != 1:
                raise InputError(f"{path} holds {len(members)} files named dataset.txt. Unpack it and name one.")
            with archive.open(members[0]) as member:
                return _parse(member, path)


def _parse(file: IO[bytes], path: Path) -> Splits:
    splits = {}
    with open_json(file, str(path)) as reader:
        for split, entries in read_named_arrays(reader, "examples", str(path)):
            name = f"{path.name} ({split})"
            category = "" if split in IN_DISTRIBUTION else split
            splits[split] = [_to_example(entry, category, name, n) for n, entry in enumerate(entries, start=1)]
    return {split: examples for split, examples in splits.items() if examples}


def _to_example(entry: Any, category: str, file: str, number: int) -> Example:
    """Return an entry's example, whose annotation is the target's cell, colour and shape.

    The file lists the target first among the objects, so they are put in reading order.
    """
    try:
        world = entry["situation"]
        objects = sorted(
            (*_read_cell(each["position"]), _describe_object(each)) for each in world["placed_objects"].values()
        )
        command = _join_tokens(entry["command"])
        words = [command, "agent", DIRECTIONS[int(world["agent_direction"])]]
        words.append("row{} col{}".format(*_read_cell(world["agent_position"])))
        words += [f"{looks} row{row} col{column}" for row, column, looks in objects]
        goal = world["target_object"]
        row, column = _read_cell(goal["position"])
        colour, shape = _join_tokens(goal["object"]["color"]), _join_tokens(goal["object"]["shape"])
        annotation = f"row{row},col{column} {colour} {shape}"
        actions = _join_tokens(entry["target_commands"])
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        fault = f"has no {error}" if isinstance(error, KeyError) else f"has a field of the wrong kind ({error})"
        raise InputError(f"{file}: example {number} {fault}. Use a file in the format of gSCAN's generator.") from None
    if not (command and actions):
        raise InputError(f"{file}: example {number} has an empty command or no actions. Remove it.")
    return Example(" ".join(words), actions, category, file, number, annotation)


def _read_cell(position: Mapping[str, str]) -> tuple[int, int]:
    return int(position["row"]), int(position["column"])


def _describe_object(placed: Mapping[str, Any]) -> str:
    return "size{size} {color} {shape}".format_map(placed["object"])


@lru_cache(maxsize=1 << 16)
def _join_tokens(tokens: str) -> str:
    """Write one word for each token: `walk,turn left` becomes `walk turn_left`."""
    return " ".join(["_".join(token.split()) for token in tokens.split(",") if token.strip()])
