"""A store's runs as data frames."""

import gzip
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.store import layout, paths, user_metrics
from cganalysis.store.history import History
from cganalysis.store.metadata import StoreMetadata
from cganalysis.store.metrics import DEFAULT_METRICS
from cganalysis.store.tuning import with_choices
from cganalysis.store.user_metrics import StoredMetric

METRICS = ("em", "ta", "loss")
LEADING = ["dataset", "n_unique", "exposure", "updates", "seed", "status"]
SCORES = [*METRICS, "constant_em", "constant_ta", "examples", *(f"test_{metric}" for metric in METRICS)]
TRAILING = [
    "grid",
    "scale",
    "data_note",
    "cell_name",
    "overlap_removed",
    "overlap_kept",
    "overlap_kept_of",
    "overlap_same_source",
    "manifest_size",
    "example_passes",
    "plateau_update",
    "scored_update",
    "seconds",
    "prefix_of",
    "failure",
    "superseded",
    "cell",
    "run",
]
"""A table of runs has the columns `LEADING`, `SCORES`, any other measurements, `TRAILING`, and then the settings."""
ROW_ORDER = ("dataset", "data.pool", "data.split", "n_unique", "exposure", "cell", "seed")
ADDED = "added"
"""The column that is true for a run that a sequential rule asked for, and no launch planned."""
SET_DESCRIPTORS = ("set", "groups", "examples", "constant_em", "constant_ta")
"""The keys among a set's scores that describe the set and not the model. A further set gets no column for them."""


def open_store(folder: str | Path) -> "Store":
    """Return the `Store` in a launch's `--out` folder, local or `gs://`. The launch may still be running."""
    return Store(layout.locate(folder))


class Store(StoreMetadata):
    """Reads a store. Each method's `run` is a value from the `run` column of `results()`."""

    def __init__(self, folder: Path) -> None:
        layout.check_version(folder)
        super().__init__(folder)
        self._sets: dict[str, pd.DataFrame] = {}
        self._scores: dict[tuple[str, str], dict[str, np.ndarray]] = {}

    @cached_property
    def records(self) -> dict[str, dict[str, Any]]:
        """Each run's settings, scores, data hashes and library versions, by the run's name."""
        for (name, run), metrics in self.user_metrics.items():
            user_metrics.add_to_scores(self._stored_records[run]["scores"][name], metrics)
        return self._stored_records

    @cached_property
    def user_metrics(self) -> "dict[tuple[str, str], dict[str, StoredMetric]]":
        """The metrics from a user's file, by the evaluation set and the run, and then by their names."""
        by_set_and_run = {}
        for name, run in user_metrics.list_files(self.folder):
            scores = self._stored_records.get(run, {}).get("scores", {}).get(name)
            if scores:
                by_set_and_run[name, run] = user_metrics.read(user_metrics.file_of(self.folder, name, run), scores)
        return by_set_and_run

    @cached_property
    def _stored_records(self) -> dict[str, dict[str, Any]]:
        """Each run's record, with the scores that `cgjax evaluate` has added since."""
        records = {path.name: layout.read_record(path) for path in layout.run_folders(self.folder)}
        for name, runs in self._evaluations.items():
            for run in runs & records.keys():
                scores = layout.read_record(layout.evaluation(self.folder, name) / run)["scores"]
                records[run]["scores"][name] = scores
        return records

    @cached_property
    def history(self) -> History:
        """The log of launches."""
        return History.read(self.folder, self.records.keys(), self._record)

    @cached_property
    def superseded(self) -> frozenset[str]:
        """The runs that finished ones have replaced, after an edit to a data or model file."""
        finished = {run for run, record in self.records.items() if record["status"] == "done"}
        planned = {run for launch in self.launches.values() for run in launch["runs"]}
        return frozenset(self.history.superseded(self.records.keys() - planned, lambda run: run in finished))

    @cached_property
    def _evaluations(self) -> dict[str, set[str]]:
        """The runs that `cgjax evaluate` has scored, by the name of each set."""
        names = layout.evaluations(self.folder)
        return {
            name: {run.name for run in layout.whole_folders(layout.evaluation(self.folder, name))} for name in names
        }

    def results(self) -> pd.DataFrame:
        """Return a row for each run, with its scores, facts about its manifest, probes and settings."""
        measured = [_collect_measurements(record) for record in self.records.values()]
        rows = [values | self._unmeasured_columns[run] for values, run in zip(measured, self.records, strict=True)]
        extras = [key for key in _list_keys(measured) if key not in (*LEADING, *SCORES, *TRAILING)]
        settings = [key for key in _list_keys(self._unmeasured_columns.values()) if "." in key]
        frame = pd.DataFrame(rows, columns=LEADING + SCORES + extras + TRAILING + settings)
        frame = frame.astype(dict.fromkeys([*SCORES, "exposure"], float)).copy()  # Or pandas warns of fragments.
        added = self._find_added_runs()
        if added:
            frame.insert(len(LEADING), ADDED, frame["run"].isin(added))
        frame = with_choices(frame, self.launches.values())
        return frame.sort_values([key for key in ROW_ORDER if key in frame], ignore_index=True)

    def _find_added_runs(self) -> set[str]:
        """Return the runs that a sequential rule added, unless some launch has also planned them."""
        every_launch = [*self.launches.values(), *(launch.record for launch in self.history.launches.values())]
        planned = {run for launch in every_launch for run in launch["runs"]}
        return {run for run, record in self.records.items() if record.get(ADDED)} - planned

    def command(self, grid: str) -> dict[str, Any]:
        """Return the `source` and the `overrides` of one of the `launches`, with their paths in full."""
        path = self.folder / layout.COMMANDS / f"{grid}.json"
        return layout.read_grid(path) if path.exists() else self.launches[grid]

    @cached_property
    def _unmeasured_columns(self) -> dict[str, dict[str, Any]]:
        """Each run's columns other than its measurements: its settings, status and bookkeeping."""
        rows = {}
        for run, described in paths.describe_runs(self.records).items():
            row = self.records[run] | described | {"superseded": run in self.superseded}
            if row.get("train.patience"):  # It may have stopped early, and the record has the planned exposure.
                row["exposure"] = min(row["exposure"], row["example_passes"] / row["n_unique"])
            rows[run] = row
        return rows

    def _read_declared_metrics(self) -> dict[str, list[dict[str, Any]]]:
        """Add to the launches' metrics those of the runs' records, of a user's files, and of other decodings."""
        in_records = {record["cell"]: record["metrics"] for record in self.records.values() if "metrics" in record}
        declared = {
            cell: {metric["name"]: metric for metric in metrics}
            for cell, metrics in (super()._read_declared_metrics() | in_records).items()
        }
        for (_, run), metrics in self.user_metrics.items():
            by_name = declared.setdefault(
                layout.cell_of(run), {metric.name: metric._asdict() for metric in DEFAULT_METRICS}
            )
            by_name |= {name: metric.declared._asdict() for name, metric in metrics.items()}
        for record in self.records.values():
            by_name = declared.get(record["cell"], {})
            by_name |= _label_by_decoding(record, by_name)
        return {cell: list(by_name.values()) for cell, by_name in declared.items()}

    def _read_groups(self) -> pd.DataFrame:
        about_run = ["run", "cell", "scale", "dataset", "n_unique", "exposure", "updates", "seed"]
        rows = []
        for record in self._unmeasured_columns.values():
            run = {key: record[key] for key in about_run}
            for name, scored in record["scores"].items():
                for grouping, groups in scored["groups"].items():
                    for label, scores in groups.items():
                        rows.append({**run, "set": name, "grouping": grouping, "label": label, **scores})
        columns = dict.fromkeys([*about_run, "set", "grouping", "label", "examples", *METRICS, *_list_keys(rows)])
        return pd.DataFrame(rows, columns=list(columns))

    def examples(self, run: str, evaluation_set: str = "gen") -> pd.DataFrame:
        """Return a row for each example of a scored set: its text and groups, the prediction and its scores."""
        arrays = dict(self.example_scores(run, evaluation_set))
        arrays["loss"] = arrays["loss"] / arrays["tokens"]
        scored = self._record(run)["scores"][evaluation_set]
        columns: dict[str, Any] = {}
        for grouping, groups in scored["groups"].items():
            labels = np.array(sorted(groups), object)
            columns[grouping] = labels[arrays.pop(f"group_{grouping}")]
        predictions = self.predictions(run, evaluation_set)
        if predictions:
            columns["prediction"] = predictions
        return self.texts(scored["set"]).assign(**(columns | arrays))

    def predictions(self, run: str, evaluation_set: str = "gen") -> list[str]:
        """Return the output for each example of a scored set. A model that writes no text has none."""
        name = f"{evaluation_set}_predictions"
        return _decode_lines(self._read_array(run, name, evaluation_set))

    def outputs(self, run: str, evaluation_set: str = "gen") -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return each example's prediction, whether it is an exact match, and whether it reached the length limit."""
        names = [f"{evaluation_set}_{name}" for name in ("predictions", "em", "cut")]
        arrays = self._read_arrays(run, lambda name: name in names, evaluation_set)
        lines, matches, cut = (arrays[name] for name in names)
        return _decode_lines(lines), matches, cut

    def example_scores(self, run: str, evaluation_set: str = "gen") -> Mapping[str, np.ndarray]:
        """Return the numbers behind `examples` as they are stored, which is quicker. Each array has an entry a row."""
        scores = self._record(run)["scores"]
        if evaluation_set not in scores:
            raise InputError(f"Run {run} has no scores on '{evaluation_set}'. It has: {', '.join(scores) or 'none'}.")
        if (run, evaluation_set) not in self._scores:
            prefix = f"{evaluation_set}_"
            of_other_sets = [f"{name}_" for name in scores if name.startswith(prefix)]
            found = self._read_prefixed(run, prefix, evaluation_set, skipping=(*of_other_sets, f"{prefix}predictions"))
            if self.user_metrics.get((evaluation_set, run)):
                metrics = user_metrics.read(user_metrics.file_of(self.folder, evaluation_set, run), values=True)
                found |= {name: np.asarray(metric.values) for name, metric in metrics.items()}
            self._scores[run, evaluation_set] = found
        return self._scores[run, evaluation_set]

    def example_score(self, run: str, name: str, evaluation_set: str = "gen") -> np.ndarray | None:
        """Return one array of `example_scores`, or None if the run lacks it. The others are not read."""
        stored_name = f"{evaluation_set}_{name}"
        if (run, evaluation_set) not in self._scores:
            arrays = self._read_arrays(run, lambda each: each == stored_name, evaluation_set)
            if stored_name in arrays:
                return arrays[stored_name]
        return self.example_scores(run, evaluation_set).get(name)

    def curves(self, run: str) -> pd.DataFrame:
        """Return a row for each curve point: the update, the weight norm, and scores on samples of each set."""
        return pd.DataFrame(self._read_prefixed(run, "curve_") or {"update": np.empty(0, int)})

    def train_loss(self, run: str) -> np.ndarray:
        """Return the run's training loss at every update."""
        return self._read_array(run, "train_loss")

    def manifest(self, run: str) -> np.ndarray:
        """Return the rows of the training split that the run trained on, counted from 0."""
        return self._read_array(run, "manifest")

    def manifest_measures(self, run: str) -> dict[str, np.ndarray]:
        """Return an array for each measure (atoms, pairs, depth, ...), with an entry for each row of the manifest."""
        return self._read_prefixed(run, "manifest_")

    def rollouts(self, run: str) -> dict[str, np.ndarray]:
        """Return the arrays of a policy's first few episodes on unseen contexts. A model of text has none."""
        return self._read_prefixed(run, "rollout_")

    def _record(self, run: str) -> dict[str, Any]:
        if run not in self.records:
            raise InputError(f"{self.folder} has no run '{run}'. Use a value from the `run` column of its results.")
        return self.records[run]

    def _read_arrays(self, run: str, wanted: Callable[[str], bool], evaluation_set: str = "") -> dict[str, np.ndarray]:
        """Read a run's arrays. Those of a set that `cgjax evaluate` scored are in a folder of their own."""
        self._record(run)  # This refuses an unknown name.
        was_scored_later = run in self._evaluations.get(evaluation_set, ())
        parent = layout.evaluation(self.folder, evaluation_set) if was_scored_later else self.folder / layout.RUNS
        return layout.read_arrays(parent / run, wanted)

    def _read_array(self, run: str, name: str, evaluation_set: str = "") -> np.ndarray:
        return self._read_arrays(run, lambda stored: stored == name, evaluation_set)[name]

    def _read_prefixed(
        self, run: str, prefix: str, evaluation_set: str = "", skipping: tuple[str, ...] = ()
    ) -> dict[str, np.ndarray]:
        """Read the arrays whose names have this prefix and none of those in `skipping`, and take the prefix off."""
        arrays = self._read_arrays(
            run, lambda name: name.startswith(prefix) and not name.startswith(skipping), evaluation_set
        )
        return {name.removeprefix(prefix): array for name, array in arrays.items()}

    def texts(self, name: str) -> pd.DataFrame:
        """Return the source, target and category of each example of the set that a record's scores name."""
        if name not in self._sets:
            path = layout.set_file(self.folder, name)
            try:
                examples = json.loads(gzip.decompress(path.read_bytes()))
            except (OSError, EOFError, ValueError):
                raise InputError(f"{path} is missing or damaged. Restore it from a copy of the store.") from None
            self._sets[name] = pd.DataFrame(examples, columns=["source", "target", "category"])
        return self._sets[name]


def _decode_lines(stored: np.ndarray) -> list[str]:
    """Decode UTF-8 bytes with a prediction on each line. A line feed within one is stored as a carriage return."""
    return [line.replace("\r", "\n") for line in stored.tobytes().decode().split("\n")[:-1]]


def _collect_measurements(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record's scores, manifest statistics and probes as columns. A run may have no scored set.

    The main set, `gen` for generalization, gives `em`, `ta` and so on. Any other's name is a prefix, as in `test_em`.
    """
    columns = {key: value for key, value in record["scores"].get("gen", {}).items() if key not in ("set", "groups")}
    columns |= record.get("fit", {})
    for name, scores in record["scores"].items():
        if name != "gen":
            columns |= {f"{name}_{key}": value for key, value in scores.items() if key not in SET_DESCRIPTORS}
    return columns | record["manifest"] | record["probes"] | {"data_note": record["benchmark"]["note"]}


def _label_by_decoding(record: Mapping[str, Any], declared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Declare the columns of each set whose outputs were not decoded greedily, with labels that say so."""
    columns = {}
    for name, scores in record["scores"].items():
        decoding = scores.get("decoding", layout.GREEDY_DECODING)
        if decoding == layout.GREEDY_DECODING:
            continue
        for key, metric in declared.items():
            if key in scores and key != "loss":
                column = f"{name}_{metric['name']}"
                columns[column] = metric | {"name": column, "label": f"{metric['label']} on {name}, by {decoding}"}
    return columns


def _list_keys(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))
