"""SCAN (Lake and Baroni, 2018), generated from its grammar.

Loula et al. (2018) defined `around_right`, and Keysers et al. (2020) the MCD splits.
"""

import json
import re
import tarfile
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from itertools import chain, product
from typing import Any, ClassVar, Literal

import numpy as np

from cgjax.data.benchmark import Benchmark, Example, Splits
from cgjax.data.dataset import Dataset
from cgjax.data.downloads import UNCHECKED, Download, ReleaseSettings, fetch, local_copy, locate, verify
from cgjax.streams import Stream, permutation

VERBS = {"walk": ["I_WALK"], "look": ["I_LOOK"], "run": ["I_RUN"], "jump": ["I_JUMP"], "turn": []}
MAX_TRAINED_ACTIONS = 22
"""In the length split."""
CONJUNCTION = re.compile(" (and|after) ")

URL = "https://raw.githubusercontent.com/brendenlake/SCAN/c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f"
COPIES_URL = "https://raw.githubusercontent.com/SegwangKim/SCAN/9da9c8af84509a66e10dfbdfefb3d1e83f3d0bea"
TASKS = Download(
    "scan/tasks.txt", f"{URL}/tasks.txt", "d824c7d9e9149ba497e25f701981dac79954e04bf670d22e5c209f076ac6c89f"
)
MCD_INDEX = Download(
    "scan/scan-splits.tar.gz",
    "https://storage.googleapis.com/cfq_dataset/scan-splits.tar.gz",
    "e8fff9d88699abd1b88e8eeb44d199bc9706fb21dd9887c3a928dcb11f140785",
)
PARTS = {"train": "train", "gen": "test"}
DIGESTS = {
    "simple_split/tasks_train_simple.txt": "941bb8a088c5f53ceff12fde902dc008933cf0c4203cc672c47b5f79d73262dd",
    "simple_split/tasks_test_simple.txt": "1fe1c8f5a19d0dc40e41bab94278f45f66f3dc415a978bd29855a23440610fc6",
    "mcd_split/tasks_train_mcd1.txt": "ed923d807d0d5892b58728f57872e935029368c03fc21b6748b41b7e1e20edfe",
    "mcd_split/tasks_test_mcd1.txt": "3f447ddb0154f72ea8149d33ff18e3ccd16f639842d86936eb73d214e2b18deb",
    "mcd_split/tasks_train_mcd2.txt": "7e771bd0f8abe0867ededffba39136ead7a73259149952af65d66c106e2b2602",
    "mcd_split/tasks_test_mcd2.txt": "d11596d89367d6e827659a1e69abc377dd67cbf5622f7c949807b4d4120ccfed",
    "mcd_split/tasks_train_mcd3.txt": "06975756776dd2916c25db0f80d06cc4678a708fd72adbfc18384b2bdc9301cb",
    "mcd_split/tasks_test_mcd3.txt": "329c37df660295c7cc2725e838dbe3ac22f4ce2d7d7804135c94a82bb4dbf956",
}


class ScanSettings(ReleaseSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("split",)

    split: Literal["simple", "length", "add_jump", "add_turn_left", "around_right", "mcd1", "mcd2", "mcd3"] = "simple"
    """What is held out."""


class Scan(Benchmark):
    """Commands and their actions."""

    name = "scan"
    construct = "parse-tree composition"
    measures: Mapping[str, str] = {
        "atoms": "the command's words",
        "pairs": "(operator, the actions of its phrase) and (conjunction, a clause's last operator)",
        "depth": "the height of the parse tree",
        "template": "the command without its verbs and directions",
    }
    Settings = ScanSettings
    settings: ScanSettings

    def __init__(self, split: str = "simple", official: bool | None = None, **keys: Any) -> None:
        super().__init__(split=split, official=official, **keys)

    def splits(self) -> Splits:
        """Return `train` and `gen`, generated from the grammar or, where a split is a published list, read from it."""
        split, official = self.settings.split, self.settings.official
        if split == "simple" and official:
            return _read_text_files(_name_text_files("simple", split, URL))
        if not split.startswith("mcd"):
            self.note = "not the official draw of the random split" if split == "simple" else ""
            return _generate(split)
        copies = _name_text_files("mcd", split, COPIES_URL)
        if official is None:
            has_copies = all(local_copy(file.name) for file in copies.values())
            official = bool(local_copy(MCD_INDEX.name)) or not has_copies
        self.note = "" if official else UNCHECKED
        return _read_index(split) if official else _read_text_files(copies)

    def pairs(self, example: Example) -> Iterable[Hashable]:
        """Return each (operator, its phrase's actions) of a command, and each (conjunction, a clause's last
        operator)."""
        parts = CONJUNCTION.split(example.source)  # Clauses and conjunctions alternate.
        clauses = [_parse_phrases(clause) for clause in parts[::2]]
        last_operators = [phrases[-1][0] for phrases in clauses if phrases]
        return [*chain.from_iterable(clauses), *product(parts[1::2], last_operators)]

    def depth(self, example: Example) -> int:
        """Return the height of a command's parse tree."""
        clauses = CONJUNCTION.split(example.source)[::2]
        return max(len(_parse_phrases(clause)) for clause in clauses) + len(clauses) - 1

    def template(self, example: Example) -> Hashable:
        """Return a command with its verbs and directions replaced by placeholders."""
        return re.sub("left|right", "DIRECTION", re.sub("walk|look|run|jump", "VERB", example.source))


def load(split: str) -> Dataset:
    """Return SCAN without a grid, for a script."""
    return Dataset.of(Scan(split))


def example(command: str, actions: str, file: str = "", line: int = 0) -> Example:
    """Return an example whose category is the command's conjunction: `and`, `after`, or `single` with none."""
    found = CONJUNCTION.search(command)
    return Example(command, actions, found[1] if found else "single", file, line)


@cache
def commands() -> tuple[Example, ...]:
    """Return all 20,910 commands."""
    clauses = _generate_clauses()
    rows = list(clauses.items())
    for first, second in product(clauses, repeat=2):
        rows.append((f"{first} and {second}", f"{clauses[first]} {clauses[second]}"))
        rows.append((f"{first} after {second}", f"{clauses[second]} {clauses[first]}"))
    return tuple(example(*row, "SCAN", line) for line, row in enumerate(rows, start=1))


@cache
def _generate_clauses() -> dict[str, str]:
    """Return the actions of every command that has no conjunction."""
    phrases = {verb: actions for verb, actions in VERBS.items() if actions}
    for (verb, actions), side in product(VERBS.items(), ("left", "right")):
        turn = [f"I_TURN_{side.upper()}"]
        phrases[f"{verb} {side}"] = turn + actions
        phrases[f"{verb} opposite {side}"] = 2 * turn + actions
        phrases[f"{verb} around {side}"] = 4 * (turn + actions)
    return {
        phrase + adverb: " ".join(times * actions)
        for phrase, actions in phrases.items()
        for times, adverb in enumerate(("", " twice", " thrice"), start=1)
    }


@cache
def _parse_phrases(clause: str) -> list[tuple[str, str]]:
    """Return, from the inside out, the words that each phrase adds to the one before, and the phrase's actions."""
    words = clause.split()
    phrases = []
    start = 0
    for end in range(1, len(words) + 1):
        actions = _generate_clauses().get(" ".join(words[:end]))
        if actions:
            phrases.append((" ".join(words[start:end]), actions))
            start = end
    return phrases


def _generate(split: str) -> Splits:
    examples = list(commands())
    primitive = split.removeprefix("add_").replace("_", " ") if split.startswith("add_") else None
    if split == "simple":
        held = permutation(len(examples), 0, Stream.SPLIT) < len(examples) // 5
    elif split == "length":
        held = np.array([len(example.target.split()) > MAX_TRAINED_ACTIONS for example in examples])
    elif primitive:
        held = np.array([primitive in example.source and example.source != primitive for example in examples])
    else:
        examples = [example for example in examples if "turn around right" not in example.source]
        held = np.array([" around right" in example.source for example in examples])
    train = [examples[row] for row in np.flatnonzero(~held)]
    if primitive:
        # As in the official files, the bare primitive makes up a tenth of the rows.
        bare = next(example for example in train if example.source == primitive)
        other_rows = len(train) - 1
        train += [bare] * (other_rows // 9 - 1)
    return {"train": train, "gen": [examples[row] for row in np.flatnonzero(held)]}


def _name_text_files(kind: str, split: str, url: str) -> dict[str, Download]:
    names = {name: f"{kind}_split/tasks_{part}_{split}.txt" for name, part in PARTS.items()}
    return {name: Download(f"scan/{path}", f"{url}/{path}", DIGESTS[path]) for name, path in names.items()}


def _read_text_files(files: Mapping[str, Download]) -> Splits:
    return {split: _sort_by_grammar(fetch(file).decode().splitlines()) for split, file in files.items()}


def _read_index(split: str) -> Splits:
    path = locate(MCD_INDEX)
    verify(MCD_INDEX, path)
    with tarfile.open(path) as archive:
        index = json.load(archive.extractfile(f"scan-splits/{split}.json"))  # type: ignore[arg-type]
    lines = fetch(TASKS).decode().splitlines()
    return {name: _sort_by_grammar(lines[row] for row in index[f"{part}Idxs"]) for name, part in PARTS.items()}


def _sort_by_grammar(lines: Iterable[str]) -> list[Example]:
    """Sort the lines, so that a split has the same rows and run ids whichever files it came from."""
    listed = set(lines)
    return [example for example in commands() if f"IN: {example.source} OUT: {example.target}" in listed]
