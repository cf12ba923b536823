"""Reads CFQ from its archive, from that archive unpacked, or from the text files of its authors' preprocessing."""

import re
import string
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import ijson

from cganalysis.io.text import open_bytes, read_text
from cgjax.data.benchmark import Example, Splits
from cgjax.data.downloads import UNCHECKED, Download, local_copy, locate, open_archive, plain_or_gzip, verify
from cgjax.data.json_stream import open_json
from cgjax.data.parse_cache import cached_splits, stamp_file
from cgjax.errors import InputError

ARCHIVE = Download(
    "cfq/cfq.tar.gz",
    "https://storage.googleapis.com/cfq_dataset/cfq.tar.gz",
    "979d719271eae12611643b89151f639d94092800e7e71f2d23a754c43f3eb1ba",
)
PARTS = {"train": "train", "gen": "test"}
"""The official dev set is left out: it is drawn like the test set, so stopping on it would peek."""
SIZES = {
    **dict.fromkeys(("mcd1", "mcd2", "mcd3"), (95_743, 11_968)),
    "random_split": (95_744, 11_967),
    "question_complexity_split": (98_999, 10_340),
    "question_pattern_split": (95_654, 11_909),
    "query_complexity_split": (100_654, 9_512),
    "query_pattern_split": (94_600, 12_589),
}
"""The rows of train and test in each published split."""
QUESTION, QUERY = "questionPatternModEntities", "sparqlPatternModEntities"
PUNCTUATION = re.compile(f"([{re.escape(string.punctuation)}])")


def example(question: str, query: str, file: str = "", line: int = 0) -> Example:
    """Return an entry's example, preprocessed as CFQ's authors do, from its two published pattern fields."""
    words = [word.removeprefix("ns:") for word in query.replace("count(*)", "count ( * )").split()]
    target = " ".join([f"m_{word[2:]}" if word.startswith("m.") else word for word in words])
    source = " ".join(PUNCTUATION.sub(r" \1 ", question).split())
    return Example(source, target, "", file, line)


def walk_rule_tree(annotation: str) -> Iterator[tuple[str, str, int]]:
    """Yield the parent, the rule and the level of each node. The root has no parent, and is at level 1."""
    path = [""]  # The rules from the root down to this node.
    for node in annotation.split():
        level, _, rule = node.partition(":")
        path[int(level) :] = [rule]
        yield path[-2], rule, len(path) - 1


def read_splits(split: str | None, official: bool | None, path: Path | None, traces: bool) -> tuple[Splits, str]:
    """Return the splits, and any warning about their origin. With `traces`, rule trees become annotations."""
    name = split or "mcd1"
    if not name.startswith("mcd"):
        name += "_split"
    if path and path.is_dir():
        found = _read_folder(path, name, traces, any_name=split is None)
        if found is None:
            raise InputError(
                f"{path} has neither dataset.json with splits/{name}.json, nor {name}/train/train_encode.txt. Point "
                "data.path at CFQ's archive or at a folder with one of those."
            )
        return found, UNCHECKED
    if path:
        key = ["cfq", stamp_file(path), name, traces]
        return cached_splits(key, lambda: _read_archive(path, name, traces)), UNCHECKED
    if official is False or (official is None and not local_copy(ARCHIVE.name)):
        found = _read_stand_in(name, traces)
        if found:
            return found, UNCHECKED
        if official is False:
            raise InputError(f"data.official = false asks for CGJAX_DATA/cfq/{name}/, which is not there. Remove it.")
    archive = locate(ARCHIVE)

    def parse() -> Splits:
        verify(ARCHIVE, archive)
        return _read_archive(archive, name, traces)

    return cached_splits(["official cfq", stamp_file(archive), name, traces], parse), ""


def _read_stand_in(name: str, traces: bool) -> Splits | None:
    """Read the split from the unpacked archive or from the text files, if either is at hand."""
    for marker in ("dataset.json", f"{name}/train/train_encode.txt"):
        file = local_copy(f"cfq/{marker}")
        if file is None:
            continue
        folder = file.parents[marker.count("/")]
        splits = _read_folder(folder, name, traces, any_name=False)
        if splits:
            _check_sizes(splits, name, file)
            return splits
    return None


def _check_sizes(splits: Splits, name: str, file: Path) -> None:
    """Refuse a copy that cannot be the published split whose name its results would carry."""
    sizes = len(splits["train"]), len(splits["gen"])
    if sizes != SIZES[name]:
        raise InputError(
            f"{file} gives {sizes[0]:,} training and {sizes[1]:,} test rows, but CFQ's {name} has {SIZES[name][0]:,} "
            f"and {SIZES[name][1]:,}. Replace it, or name its folder in data.path, which takes any size."
        )


def _read_folder(folder: Path, name: str, traces: bool, any_name: bool) -> Splits | None:
    """Read the split, if the folder has it. With `any_name`, it may also be a single split that is not named."""
    entries = plain_or_gzip(folder / "dataset.json")
    index = plain_or_gzip(folder / "splits" / f"{name}.json")
    if index is None and any_name:
        index = plain_or_gzip(folder / "split.json")
    if entries and index:
        key = ["cfq", stamp_file(entries), stamp_file(index), traces]
        return cached_splits(key, lambda: _read_json(entries, index, traces))
    bases = [folder / name, folder] if any_name or folder.name == name else [folder / name]
    for base in bases:
        if plain_or_gzip(base / "train" / "train_encode.txt"):
            return {split: _read_text_files(base / part) for split, part in PARTS.items()}
    return None


def _read_text_files(folder: Path) -> list[Example]:
    paths = [folder / f"{folder.name}_{side}.txt" for side in ("encode", "decode")]
    questions, queries = (read_text(plain_or_gzip(path) or path).rstrip().split("\n") for path in paths)
    if len(questions) != len(queries):
        raise InputError(
            f"{paths[0]} has {len(questions):,} lines, but {paths[1].name} has {len(queries):,}. They must pair up "
            "line by line: replace them with whole copies."
        )
    examples, file = [], str(paths[0])
    for line, (question, query) in enumerate(zip(questions, queries, strict=True), start=1):
        source, target = " ".join(question.split()), " ".join(query.split())
        if source and target:
            examples.append(Example(source, target, "", file, line))
        elif source or target or len(questions) == 1:  # A line that is blank in both is skipped, unless it is all.
            empty = paths[1] if source else paths[0]
            raise InputError(f"{empty}, line {line}: it is empty. Each question needs its query.")
    return examples


def _read_json(entries: Path, index: Path, traces: bool) -> Splits:
    with open_bytes(index) as file:
        rows = _read_index(file, str(index))
    with open_bytes(entries) as file:
        return _select_entries(_read_entries(file, str(entries), traces), rows, str(index))


def _read_archive(path: Path, name: str, traces: bool) -> Splits:
    """Read the archive in one pass, without unpacking it."""
    entries = rows = None
    with open_archive(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            place = PurePosixPath(member.name)
            wanted = place.name == "dataset.json" or place.match(f"splits/{name}.json")
            content = archive.extractfile(member) if wanted else None
            if content and place.name == "dataset.json":
                entries = _read_entries(content, f"{path} ({place})", traces)
            elif content:
                rows = _read_index(content, f"{path} ({place})")
    if entries is None or rows is None:
        missing = "dataset.json" if entries is None else f"splits/{name}.json"
        raise InputError(f"{path} has no {missing}. Name CFQ's archive in data.path, or choose another data.split.")
    return _select_entries(entries, rows, f"{path} (splits/{name}.json)")


def _read_index(file: IO[bytes], name: str) -> Any:
    with open_json(file, name) as reader:
        (rows,) = ijson.items(reader, "")
    return rows


def _read_entries(file: IO[bytes], name: str, traces: bool) -> list[Example]:
    rules: dict[tuple[str, str], int] = {}

    def write_nodes(tree: Any, level: int) -> Iterator[str]:
        """Write a tree in pre-order, each node as LEVEL:RULE, which `walk_rule_tree` reads back."""
        rule = tree["ruleId"].get("type"), tree["ruleId"]["stringValue"]
        yield f"{level}:rule{rules.setdefault(rule, len(rules))}"
        for child in tree.get("subTree", ()):
            yield from write_nodes(child, level + 1)

    examples: list[Example] = []
    with open_json(file, name) as reader:
        for number, entry in enumerate(ijson.items(reader, "item", use_float=True), start=1):
            try:
                found = example(entry[QUESTION], entry[QUERY], name, number)
                if traces and "ruleTree" in entry:
                    found = found._replace(annotation=" ".join(write_nodes(entry["ruleTree"], 1)))
            except (KeyError, TypeError, AttributeError) as error:
                fault = f"has no {error}" if isinstance(error, KeyError) else f"has a field of the wrong kind ({error})"
                raise InputError(f"{name}: entry {number} {fault}. Use a file in the format of CFQ.") from None
            if not (found.source and found.target):
                raise InputError(f"{name}: entry {number} has an empty question or query. Fill it in.")
            if examples and bool(found.annotation) != bool(examples[0].annotation):
                raise InputError(
                    f"{name}: only one of entries 1 and {number} has a ruleTree. Give every entry one, or set "
                    "data.pairs = 'surface'."
                )
            examples.append(found)
    if not examples:
        raise InputError(f"{name} is not a list of entries. Use a file in the format of CFQ.")
    return examples


def _select_entries(entries: list[Example], rows: Any, name: str) -> Splits:
    splits = {}
    for split, part in PARTS.items():
        listed = rows.get(f"{part}Idxs") if isinstance(rows, dict) else None
        is_valid = isinstance(listed, list) and all(type(row) is int and 0 <= row < len(entries) for row in listed)
        if not listed or not is_valid:
            raise InputError(
                f"{name}: {part}Idxs must list entries of dataset.json, from 0 to {len(entries) - 1}. Use the split "
                "file that came with it."
            )
        splits[split] = [entries[row] for row in listed]
    return splits
