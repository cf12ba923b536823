"""Goes on from shorter runs, when a launch raises the length of runs that are stored.

Under a constant rate nothing in a run's first updates depends on how many follow. So the weights and the optimizer's
state with which a shorter run ended are those that the longer one would have at that update, to the bit.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cganalysis.store import layout
from cganalysis.store.paths import is_path
from cgjax.engine.block import MAX_SHORT_RUN_UPDATES
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.jobs import Run
from cgjax.store.checkpoints import Checkpoint, FinalLane, FinalState
from cgjax.store.writer import StoreWriter, run_id

FREE_KEYS = ("train.updates", "train.exposure", "train.curve_points", "train.curve_spacing")
"""The settings in which a run may differ from the one that it goes on from."""
STATE_BYTES_PER_PARAMETER = 12
"""A weight and two moments."""
MAX_BYTES_SAVED_UNASKED = 100_000_000
"""A grid's final states are saved without `--keep-weights` if together they take no more."""


def find_obstacle(cell: CellPlan) -> str | None:
    """Return why a cell's first updates depend on its length, or None if they do not."""
    return cell.prepared.cell.settings.train.explain_length_dependence()


def can_be_continued(cell: CellPlan) -> bool:
    """Whether a longer run could go on from this cell's. A very short run pads its batches in a way of its own."""
    return find_obstacle(cell) is None and cell.prepared.recipe.updates > MAX_SHORT_RUN_UPDATES


def count_state_bytes(runs: Iterable[Run]) -> int:
    """Return the most disk space that the final states of these runs take."""
    parameters = sum(run.cell.prepared.workload.trained_parameters for run in runs if can_be_continued(run.cell))
    return STATE_BYTES_PER_PARAMETER * parameters


def describe_lane(run: Run) -> FinalLane:
    recipe = run.cell.prepared.recipe
    lineage = run_id(_hash_lineage(run.cell), run.seed)
    return FinalLane(run.name, lineage, curve_settings=f"{recipe.curve_points} {recipe.curve_spacing}")


def find_starting_points(runs: Collection[Run], store: StoreWriter) -> list[Checkpoint]:
    """Return what these runs can start from, with the most updates first.

    That is the store's checkpoints, and its final states, each in the form of a checkpoint of the longer runs.
    """
    found = store.checkpoints.usable()
    states = [state for state in store.final_states if state.path not in store.checkpoints.damaged]
    if not states:
        return found  # No identity is needed, and so no download of weights.
    by_lineage = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.updates):
        if can_be_continued(run.cell):
            by_lineage[describe_lane(run).lineage].append(run)
    for state in states:
        lanes = [
            [run.name for run in by_lineage[lane.lineage] if _can_go_on(run, state, index)]
            for index, lane in enumerate(state.lanes)
        ]
        if any(lanes):
            found.append(Checkpoint(state.path, state.update, lanes))
    return sorted(found, key=lambda checkpoint: -checkpoint.update)


def lacks_points(checkpoint: Checkpoint, state: FinalState, runs: Iterable[Run]) -> bool:
    """Whether a final state, as this checkpoint, lacks a point of the curves of any of the runs that go on from it."""
    lane_of = {name: index for index, lane in enumerate(checkpoint.lanes) for name in lane}
    return not all(_has_every_point(run, state, lane_of[run.name]) for run in runs if run.name in lane_of)


def explain_restarts(runs: Collection[Run], store: StoreWriter) -> Counter[str]:
    """Of these runs, which start at update 0, count those that have a shorter run in the store, by the reason."""
    stored = store.runs()
    if not (runs and stored):
        return Counter()
    lengths = defaultdict(list)
    run_of_cell = {layout.cell_of(name): name for name in stored}
    for cell, name in run_of_cell.items():
        record = store.record(name)
        if "changed" in record and record["status"] == "done" and record["updates"] > MAX_SHORT_RUN_UPDATES:
            changed = {key: record["settings"].get(key) for key in record["changed"]}
            lengths[_describe_experiment(changed, record["hashes"])].append((cell, record["settings"]))
    saved = {lane.run for state in store.final_states for lane in state.lanes}
    shorter_cells = {cell: _find_shorter_cells(cell, lengths) for cell in {run.cell for run in runs}}
    reasons: Counter[str] = Counter()
    for run in runs:
        shorter = stored.intersection(run_id(cell, run.seed) for cell in shorter_cells[run.cell])
        if not shorter:
            continue
        obstacle = find_obstacle(run.cell)
        if obstacle:
            reasons[obstacle] += 1
        elif shorter.isdisjoint(saved):
            reasons["their optimizer's state was not saved, which --keep-weights does"] += 1
        else:
            reasons["their curves lack the points that train.curve_points and train.curve_spacing now ask for"] += 1
    return reasons


def _find_shorter_cells(cell: CellPlan, stored: Mapping[str, list[tuple[str, Mapping[str, Any]]]]) -> list[str]:
    """Return the stored cells that are this one with fewer updates. `stored` has their settings, by experiment."""
    prepared = cell.prepared
    experiment = _describe_experiment(prepared.resolve_settings(cell.precision, defaults=False), prepared.hashes)

    def is_shorter(settings: Mapping[str, Any]) -> bool:
        if settings["train.updates"] is None:
            return settings["train.exposure"] < prepared.exposure
        return settings["train.updates"] < prepared.recipe.updates

    return [identity for identity, settings in stored.get(experiment, ()) if is_shorter(settings)]


def _describe_experiment(changed: Mapping[str, Any], hashes: Mapping[str, Any]) -> str:
    """Return a text that is equal for cells that differ only in `FREE_KEYS`. Older records give it too."""
    settings = {key: value for key, value in changed.items() if key not in FREE_KEYS and not is_path(key, value)}
    return json.dumps([settings, hashes], sort_keys=True)


def _can_go_on(run: Run, state: FinalState, lane: int) -> bool:
    """A launch that asks for other curves gets them, even if it has to start again."""
    if run.updates <= state.update:
        return False
    same_curves = describe_lane(run).curve_settings == state.lanes[lane].curve_settings
    return same_curves or _has_every_point(run, state, lane)


def _has_every_point(run: Run, state: FinalState, lane: int) -> bool:
    earlier = [point for point in run.cell.prepared.recipe.curve_updates if point < state.update]
    return all(point in state.points[lane] for point in earlier)


@lru_cache(maxsize=4096)
def _hash_lineage(cell: CellPlan) -> str:
    """Return the identity that the cell would have with `FREE_KEYS` unset."""
    prepared = cell.prepared
    without_length = replace(prepared.cell, settings=prepared.cell.settings.without(FREE_KEYS))
    return replace(prepared, cell=without_length).identity(cell.precision)
