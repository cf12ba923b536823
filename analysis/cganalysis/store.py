"""A store's runs as data frames."""

import gzip
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import layout
from cganalysis.errors import InputError

METRICS = ("em", "ta", "loss")
LEADING = ["dataset", "n_unique", "exposure", "updates", "seed", "status"]
SCORES = [*METRICS, "constant_ta", "examples", *(f"test_{metric}" for metric in METRICS)]
TRAILING = [
    "grid",
    "scale",
    "cell_name",
    "manifest_size",
    "example_passes",
    "plateau_update",
    "seconds",
    "failure",
    "cell",
    "run",
]


def open_store(folder: str | Path) -> "Store":
    """Open the `--out` folder of a launch, which may still be running."""
    return Store(Path(folder))


class Store:
    def __init__(self, folder: Path) -> None:
        layout.check_version(folder)
        self.folder = folder

    @cached_property
    def records(self) -> dict[str, dict[str, Any]]:
        """Each run's settings, scores, data hashes and library versions, by its name."""
        return {path.name: layout.read_record(path) for path in layout.run_folders(self.folder)}

    @cached_property
    def grids(self) -> dict[str, dict[str, Any]]:
        """The latest launch of each grid and scale, with the names of the runs that it planned."""
        return {path.stem: layout.read_grid(path) for path in sorted((self.folder / layout.GRIDS).glob("*.json"))}

    def results(self) -> pd.DataFrame:
        """A row a run, with a column for each score and each setting."""
        rows = []
        for record in self.records.values():
            test = {f"test_{name}": value for name, value in record["scores"].get("test", {}).items()}
            rows.append(record | record["scores"].get("gen", {}) | test | record["settings"])
        settings = list(dict.fromkeys(key for record in self.records.values() for key in record["settings"]))
        frame = pd.DataFrame(rows, columns=LEADING + SCORES + TRAILING + settings)
        frame = frame.astype(dict.fromkeys([*SCORES, "exposure"], float))
        order = [
            key
            for key in ("dataset", "data.pool", "data.split", "n_unique", "exposure", "cell", "seed")
            if key in frame
        ]
        return frame.sort_values(order, ignore_index=True)

    def categories(self) -> pd.DataFrame:
        """A row for each run, evaluation set and category."""
        shared = ["run", "cell", "scale", *LEADING[:-1]]
        rows = [
            {key: record[key] for key in shared} | {"set": name, "category": category} | scores
            for record in self.records.values()
            for name, scored in record["scores"].items()
            for category, scores in scored["groups"].get("category", {}).items()
        ]
        return pd.DataFrame(rows, columns=[*shared, "set", "category", "examples", *METRICS])

    def examples(self, run: str, evaluation_set: str = "gen") -> pd.DataFrame:
        """One run's prediction and scores for each example of `gen` or `test`."""
        scores = self._record(run)["scores"]
        if evaluation_set not in scores:
            raise InputError(f"Run {run} has no scores on '{evaluation_set}'. It has: {', '.join(scores) or 'none'}.")
        text = gzip.decompress(layout.set_file(self.folder, scores[evaluation_set]["set"]).read_bytes())
        arrays = self._arrays(run, f"{evaluation_set}_")
        return pd.DataFrame(json.loads(text), columns=["source", "target", "category"]).assign(
            prediction=arrays["predictions"].tobytes().decode().split("\n")[:-1],
            cut=arrays["cut"],
            em=arrays["em"],
            ta=arrays["ta"],
            loss=arrays["loss"] / arrays["tokens"],
            tokens=arrays["tokens"],
        )

    def curves(self, run: str) -> pd.DataFrame:
        """One run's loss and accuracy on samples of the held-out sets, at each curve point."""
        return pd.DataFrame(self._arrays(run, "curve_") or {"update": np.empty(0, int)})

    def train_loss(self, run: str) -> np.ndarray:
        """One run's training loss at every update."""
        return self._arrays(run, "train_").get("loss", np.empty(0))

    def manifest(self, run: str) -> np.ndarray:
        """The rows of the training split that a run trained on, counted from 0."""
        return self._arrays(run, "manifest")[""]

    def _record(self, run: str) -> dict[str, Any]:
        if run not in self.records:
            raise InputError(f"{self.folder} has no run '{run}'. Use a value from the `run` column of its results.")
        return self.records[run]

    def _arrays(self, run: str, prefix: str) -> dict[str, np.ndarray]:
        self._record(run)
        arrays = layout.read_arrays(self.folder / layout.RUNS / run, lambda name: name.startswith(prefix))
        return {name.removeprefix(prefix): array for name, array in arrays.items()}
