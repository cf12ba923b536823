"""The outcomes of a cell with candidates: which of them each run trained on, and which examples it got right.

They come from a store's runs, or from the small file that `publish` writes beside a copy of its `results.csv`.
"""

import base64
import gzip
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.results.examples import is_stored
from cganalysis.results.runs import Runs
from cganalysis.stats.estimates import CannotEstimate
from cganalysis.store import layout
from cganalysis.store.metrics import Metric, parse, split_column

PUBLISHED = "attribution.json.gz"
INCLUDED = "manifest_candidates"
CANDIDATE_COLUMNS = ["name", "source", "target", "category", "rows"]


@dataclass(frozen=True, eq=False)
class Outcomes:
    runs: list[str]
    included: np.ndarray
    """Runs by candidates: whether the run trained on the candidate."""
    correct: np.ndarray
    """Runs by evaluation examples: whether the run got the example right."""
    candidates: pd.DataFrame
    """Each one's `name` in a grid, `source`, `target`, `category` and number of `rows`. A group has no target."""
    examples: pd.DataFrame
    """Each one's `source`, `target` and `category`."""
    set_name: str
    """The hash of the evaluation examples."""

    def select_examples(self, kept: np.ndarray) -> Self:
        return replace(self, correct=self.correct[:, kept], examples=self.examples[kept].reset_index(drop=True))

    def find_held_back(self) -> np.ndarray:
        """Return which examples a ranking is tested on, and so may not see: every second one of each category."""
        return self.examples.groupby("category").cumcount().to_numpy() % 2 == 1

    def without_texts(self, candidates: Iterable[int], examples: Iterable[int]) -> Self:
        """Return outcomes that have no targets, and numbers in place of all sources but those of these rows."""
        names = _number_others(self.candidates["source"], candidates, "candidate")
        sources = _number_others(self.examples["source"], examples, "example")
        return replace(
            self,
            candidates=self.candidates.assign(name=names, source=names, target=""),
            examples=self.examples.assign(source=sources, target=""),
        )


def load_outcomes(cell: Runs, metric: Metric) -> Outcomes:
    """Return the outcomes of one cell's finished runs, in the order of their seeds, or raise `CannotEstimate`."""
    if cell.done.empty:
        raise CannotEstimate("no run has finished")
    if cell.done["cell"].nunique() > 1:
        raise CannotEstimate("the runs are of several cells")
    if parse(metric.name)[1]:
        raise CannotEstimate(f"{metric.name} is the score of a group, and links are found for every example")
    runs = cell.done.sort_values("seed")["run"].tolist()
    return _read_stored(cell, runs, metric) if is_stored(cell) else _read_published(cell, runs, metric)


def publish(outcomes: Iterable[Outcomes], metric: Metric, folder: Path) -> Path:
    """Add the cells' outcomes to the folder's file of them, and return its path."""
    path = folder / PUBLISHED
    content = _read_file(path)
    for each in outcomes:
        content.setdefault(layout.cell_of(each.runs[0]), {})[metric.name] = {
            "runs": each.runs,
            "included": _pack(each.included),
            "correct": _pack(each.correct),
            "candidates": each.candidates.to_dict("list"),
            "examples": each.examples.to_dict("list"),
            "set": each.set_name,
        }
    layout.write_file(path, gzip.compress(json.dumps(content, sort_keys=True).encode(), mtime=0))
    return path


def _read_stored(cell: Runs, runs: list[str], metric: Metric) -> Outcomes:
    sources = cell.sources
    first, store = sources.records[runs[0]], sources.store_of[runs[0]]
    if "candidates" not in first:
        raise CannotEstimate("the runs have no candidates, which select.strategy = 'halves' gives them")
    which, score = split_column(metric.name, first["scores"])
    wanted = f"{which}_{score}"
    included, scores = [], []
    for run in runs:
        folder = sources.store_of[run].folder
        arrays = layout.read_arrays(folder / layout.RUNS / run, lambda name: name in (INCLUDED, wanted))
        included.append(arrays[INCLUDED].astype(bool))
        if which not in sources.records[run]["scores"]:
            raise CannotEstimate(f"run {run} has no {metric.name}")
        # A set that was scored after the launch is stored apart from the run.
        own = arrays[wanted] if wanted in arrays else sources.store_of[run].example_scores(run, which).get(score)
        if own is None or not np.isin(own, (0, 1)).all():
            raise CannotEstimate(f"an example is not simply right or wrong by {metric.name}, as it is by em")
        scores.append(own == metric.higher_is_better)
    path = layout.set_file(store.folder, first["candidates"])
    if not path.exists():
        raise InputError(f"{path} is missing. Restore it from a copy of the store.")
    candidates = pd.DataFrame(_read_file(path), columns=CANDIDATE_COLUMNS).astype({"rows": int})
    set_name = first["scores"][which]["set"]
    return Outcomes(runs, np.array(included), np.array(scores), candidates, store.texts(set_name), set_name)


def _read_published(cell: Runs, runs: list[str], metric: Metric) -> Outcomes:
    for copy in cell.sources.metadata:
        entry = _read_file(copy.folder / PUBLISHED).get(layout.cell_of(runs[0]), {}).get(metric.name)
        if entry and set(runs) <= set(entry["runs"]):
            return _unpack_entry(entry, runs)
    raise CannotEstimate(
        f"these results lack each example's {metric.name}, which `cganalysis attribute STORE --publish DIR` writes"
    )


def _unpack_entry(entry: Mapping[str, Any], runs: list[str]) -> Outcomes:
    candidates, examples = pd.DataFrame(entry["candidates"]), pd.DataFrame(entry["examples"])
    rows = pd.Index(entry["runs"]).get_indexer(pd.Index(runs))
    included = _unpack(entry["included"], len(entry["runs"]), len(candidates))
    correct = _unpack(entry["correct"], len(entry["runs"]), len(examples))
    return Outcomes(runs, included[rows], correct[rows], candidates, examples, entry["set"])


def _read_file(path: Path) -> Any:
    if not path.exists():
        return {}
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError):
        raise InputError(f"{path} is damaged. Restore it from a copy.") from None


def _pack(matrix: np.ndarray) -> str:
    return base64.b64encode(np.packbits(matrix).tobytes()).decode()


def _unpack(text: str, rows: int, columns: int) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8), count=rows * columns)
    return bits.reshape(rows, columns).astype(bool)


def _number_others(texts: pd.Series, kept: Iterable[int], noun: str) -> list[str]:
    rows = set(kept)
    return [text if row in rows else f"{noun} {row + 1}" for row, text in enumerate(texts)]
