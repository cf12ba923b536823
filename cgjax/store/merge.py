"""Adds one store to another, whole or not at all."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from cganalysis.store import layout, user_metrics
from cganalysis.store.history import History
from cgjax.errors import InputError
from cgjax.store import folders
from cgjax.store.grid_records import save_history
from cgjax.store.writer import StoreWriter

ROUNDING = 1e-3
"""Two copies of a run are the same if each score is within this, absolutely or relatively."""


def check_mergeable(stores: Sequence[Path]) -> None:
    """Refuse stores with a damaged record, or with one run that has different results in two of them."""
    first: dict[str, tuple[Path, dict[str, Any]]] = {}
    _check_set_names(stores)
    _check_user_metrics(stores)
    for store in stores:
        for path in (*(store / layout.GRIDS).glob("*.json"), *(store / layout.LAUNCHES).glob("*.json")):
            layout.read_grid(path)
        for run in layout.run_folders(store):
            record = layout.read_record(run)
            other, earlier = first.setdefault(run.name, (store, record))
            differing = differences(earlier, record)
            if differing:
                name, (was, now) = next(iter(differing.items()))
                raise InputError(
                    f"The run {run.name} has {name} = {was} in {other}, but {now} in {store}. That "
                    "is more than rounding, and a store holds a run once, so nothing was merged. Keep the stores "
                    "apart, or move the copy that you do not want out of its runs/ and weights/ folders."
                )


def _check_set_names(stores: Sequence[Path]) -> None:
    """Refuse a set that was scored after a launch, if another store has scores of other examples under its name."""
    later = [(store, name, evaluated_set(store, name)) for store in stores for name in layout.evaluations(store)]
    later = [(store, name, outputs) for store, name, outputs in later if outputs]
    if not later:
        return
    every_set = set(later)
    for store in stores:
        for run in layout.run_folders(store):
            for name, scores in layout.read_record(run)["scores"].items():
                every_set.add((store, name, ScoredOutputs.of(scores)))
    for store, name, outputs in later:
        for other, other_name, other_outputs in every_set:
            if other != store and name == other_name and outputs != other_outputs:
                raise InputError(
                    f"The set '{name}' has other examples or decoding in {store} than in {other}, so nothing was "
                    f"merged. Delete {layout.evaluation(store, name)}, and evaluate under another --name."
                )


def _check_user_metrics(stores: Sequence[Path]) -> None:
    """Refuse stores that hold different versions of a user's metric, since one column would mix them."""
    versions: dict[Path, dict[str, set[str]]] = {store: defaultdict(set) for store in stores}
    for store in stores:
        for name, run in user_metrics.list_files(store):
            for metric, stored in user_metrics.read(user_metrics.file_of(store, name, run)).items():
                versions[store][metric].add(stored.fingerprint)
    for first, second in combinations(stores, 2):
        for metric in versions[first].keys() & versions[second].keys():
            if versions[first][metric].isdisjoint(versions[second][metric]):
                raise InputError(
                    f"The metric '{metric}' came from other code in {first} than in {second}, so nothing was merged. "
                    f"Delete {first / layout.USER_METRICS}: a launch into the merged store scores those runs again."
                )


class ScoredOutputs(NamedTuple):
    """What must be the same for all the scores under one set's name."""

    examples: str
    """The hash of their text."""
    decoding: str

    @classmethod
    def of(cls, scores: Mapping[str, Any]) -> "ScoredOutputs":
        return cls(scores["set"], scores.get("decoding", layout.GREEDY_DECODING))


def evaluated_set(store: Path, name: str) -> ScoredOutputs | None:
    """Return what runs were scored on under this name after their launch, if any run was."""
    runs = layout.whole_folders(layout.evaluation(store, name))
    return ScoredOutputs.of(layout.read_record(runs[0])["scores"]) if runs else None


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the results in which two records of one run differ by more than rounding, with both values."""
    ours, theirs = _list_results(first), _list_results(second)
    pairs = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
    return {name: pair for name, pair in pairs.items() if not _agree(*pair)}


def _list_results(record: Mapping[str, Any]) -> dict[str, Any]:
    scores = {f"{split} {name}": value for split, own in record["scores"].items() for name, value in own.items()}
    numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
    return {"status": record["status"], "updates": str(record["updates"]), **numbers}


def _agree(a: Any, b: Any) -> bool:
    return a == b if isinstance(a, str) else math.isclose(a, b, rel_tol=ROUNDING, abs_tol=ROUNDING)


def merge_into(target: StoreWriter, source: Path) -> tuple[int, int]:
    """Copy what `target` lacks. Return how many of the source's runs were added, and how many it had already."""
    present, runs = target.runs(), layout.run_folders(source)
    own, theirs = target.history(), StoreWriter(source).history()
    for pattern in (f"{layout.SETS}/*.json.gz", f"{layout.TENSORBOARD}/*/*/*", f"{layout.USER_METRICS}/*/*.npz"):
        for path in source.glob(pattern):
            copy = target.folder.joinpath(*path.parts[len(source.parts) :])
            if not copy.exists():
                layout.write_file(copy, path.read_bytes())
    # Weights go before their run. Any without one are those of a launch that died, and not of the target's run.
    only_in_target = present - {run.name for run in runs}
    weights = [path for path in layout.whole_folders(source / layout.WEIGHTS) if path.name not in only_in_target]
    states = [path for name in (layout.STATES, layout.CHECKPOINTS) for path in layout.whole_folders(source / name)]
    for folder in (*weights, *runs, *states):
        if not folders.is_whole(target.folder / folder.parent.name / folder.name):
            target.publish(folder.parent.name, folder.name, partial(layout.copy_files, folder))
    for name in layout.evaluations(source):
        for folder in layout.whole_folders(layout.evaluation(source, name)):
            target.publish(f"{layout.EVALUATIONS}/{name}", folder.name, partial(layout.copy_files, folder))
    target.checkpoints.prune()
    merged_grids = {launch.grid for launch in theirs.launches.values()}
    save_history(target, History({**theirs.launches, **own.launches}), merged_grids)
    added = sum(run.name not in present for run in runs)
    return added, len(runs) - added
