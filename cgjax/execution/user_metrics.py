"""Applies a user's metrics to the outputs in a store. Nothing is trained or decoded, and no stored run changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cganalysis
from cganalysis.store import layout, user_metrics
from cganalysis.store.user_metrics import StoredMetric
from cgjax.data.dataset import BETWEEN_REFERENCES
from cgjax.errors import InputError
from cgjax.planning.prepare import PreparedCell
from cgjax.tasks.user_metrics import MetricsFile, Reference

if TYPE_CHECKING:
    from cganalysis import Store
    from cgjax.planning.cell_plan import CellPlan

ScoredRun = tuple[str, str]
"""The names of an evaluation set and of a run."""


def check_names(cells: Iterable[PreparedCell], folder: Path) -> None:
    """Refuse a metric whose name the grid's runs will have for a column. It is called before any training."""
    by_file = {(cell.metrics_file, cell.dataset, cell.request.settings): cell for cell in cells if cell.metrics_file}
    for (file, dataset, _), cell in by_file.items():
        from cganalysis.store.reader import LEADING, SCORES, TRAILING  # It loads pandas.

        manifest = cell.manifest(cell.cell.seeds[0])
        groupings = [name for by_name in manifest.groupings.values() for name in by_name]
        taken = {*LEADING, *SCORES, *TRAILING, *manifest.facts, *groupings}
        taken |= {metric.name for metric in cell.workload.metrics}
        file.check_names(taken, [*dataset.splits.keys() - {"train"}, *layout.evaluations(folder)])


def apply_to_cells(cells: Iterable["CellPlan"], folder: Path) -> list[str]:
    """Bring the metrics of all these cells' stored runs up to date. Return any warnings."""
    cells_by_file = defaultdict(set)
    for cell in cells:
        if cell.prepared.metrics_file:
            cells_by_file[cell.prepared.metrics_file].add(cell.identity)
    notes = []
    for file, own in cells_by_file.items():
        store = cganalysis.open_store(folder)
        runs = [run for run, record in store.records.items() if record["cell"] in own]
        notes += apply(store, file, [(name, run) for run in runs for name in store.records[run]["scores"]])
    return notes


def files_of_runs(store: "Store", runs: Collection[str]) -> dict[str, set[str]]:
    """Return the path of each metrics file that has scored any of these runs, with those runs."""
    found = defaultdict(set)
    for (_, run), metrics in store.user_metrics.items():
        for metric in metrics.values():
            if run in runs:
                found[metric.file].add(run)
    return found


def apply(store: "Store", file: MetricsFile, wanted: Sequence[ScoredRun]) -> list[str]:
    """Score the wanted outputs, and all that an earlier version of the file has scored. Return any warnings.

    Nothing is written unless every metric works on every output, so a column never mixes two versions of a metric.
    """
    path, fingerprint = str(file.path), file.fingerprint
    earlier = {
        key for key, metrics in store.user_metrics.items() if any(each.file == path for each in metrics.values())
    }
    scored, truncated = {}, set()
    for name, run in dict.fromkeys([*wanted, *sorted(earlier)]):
        stored = store.user_metrics.get((name, run), {})
        current = {key for key, metric in stored.items() if (metric.file, metric.fingerprint) == (path, fingerprint)}
        has_stale_values = not current and (name, run) in earlier  # Even a file that is now empty must remove those.
        if current == file.metrics.keys() and not has_stale_values:
            continue
        if _has_truncated_outputs(store, name, run):
            truncated.add(run)
            continue
        try:
            scored[name, run] = _score_outputs(store, file, name, run)
        except InputError as error:
            raise InputError(
                f"{error} That was for the run {run}, on the set '{name}'. All runs and earlier scores are still "
                "stored, and the same command again only applies the metrics."
            ) from None
    for (name, run), metrics in scored.items():
        target, scores = user_metrics.file_of(store.folder, name, run), store.records[run]["scores"][name]
        of_other_files = {
            key: metric for key, metric in user_metrics.read(target, scores, values=True).items() if metric.file != path
        }
        user_metrics.write(target, scores, of_other_files | metrics)
    if not truncated:
        return []
    return [
        f"{file.path.name} was not applied to some sets of {len(truncated):,} runs, such as {min(truncated)}: an "
        "earlier cgjax stored only the start of their long outputs. Launch or evaluate into a new store for whole ones."
    ]


def _has_truncated_outputs(store: "Store", name: str, run: str) -> bool:
    """Whether the first release stopped some outputs just past their gold. It wrote neither of these two fields."""
    record = store.records[run]
    if "decoding" in record["scores"][name] or "overlap_kept_of" in record:
        return False
    return bool(store.example_scores(run, name)["cut"].any())


def _score_outputs(store: "Store", file: MetricsFile, name: str, run: str) -> dict[str, StoredMetric]:
    record, examples = store.records[run], store.examples(run, name)
    own = record["scores"][name].keys() - store.user_metrics.get((name, run), {}).keys()
    file.check_names({*own, *record["manifest"], *record["probes"]}, record["scores"])
    has_several = "places" in examples  # Otherwise the separator is a part of the target.
    references = [
        [Reference(source, each, category) for each in (target.split(BETWEEN_REFERENCES) if has_several else [target])]
        for source, target, category in examples[["source", "target", "category"]].itertuples(index=False)
    ]
    values = file.score(examples["prediction"].tolist(), references)
    metrics = {}
    for declared in file.declared:
        own_values = values[declared.name]
        groups = {
            grouping: {label: float(own_values[examples[grouping] == label].mean()) for label in labels}
            for grouping, labels in record["scores"][name]["groups"].items()
        }
        mean = float(own_values.mean())
        metrics[declared.name] = StoredMetric(declared, str(file.path), file.fingerprint, mean, groups, own_values)
    return metrics
