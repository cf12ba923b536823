"""Scores a store's kept runs on a new file. Each run's scores are stored as they come, so it resumes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from cganalysis.store import layout
from cgjax.data.dataset import Dataset
from cgjax.data.loading import TAKEN
from cgjax.errors import InputError
from cgjax.inference.new_set import NewSet
from cgjax.inference.saved_model import WEIGHTS, SavedModel, WritesNoText
from cgjax.inference.unknown_words import UnknownWords
from cgjax.models.weights.hub import read_tensors
from cgjax.store import folders
from cgjax.store.merge import evaluated_set
from cgjax.store.writer import StoreWriter, set_name
from cgjax.text.corpus import Corpus

if TYPE_CHECKING:
    from cganalysis import Store


class Batch(NamedTuple):
    """Runs whose models differ only in their weights."""

    saved: SavedModel
    corpus: Corpus
    unknown: UnknownWords
    precision: str
    trained_on: Dataset | None
    runs: list[str]


@dataclass
class Evaluation:
    """What is to be scored, and what cannot be."""

    name: str
    batches: list[Batch] = field(default_factory=list)
    done: int = 0
    without_weights: int = 0
    without_text: int = 0
    """The number of masked models and policies, which have no outputs to score."""
    refused: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """The number of runs that cannot take the file, by the reason."""


def check_name(name: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise InputError(f"--name {name} starts the names of columns. Use up to 40 lower-case letters, digits and _.")
    if TAKEN.fullmatch(name):
        raise InputError(f"--name {name} would be mistaken for columns that the results have. Try eval_{name}.")


def plan(store: "Store", runs: Sequence[str], name: str, new: NewSet, trusted: bool, stack: ExitStack) -> Evaluation:
    """Check the file against every model, before any is scored. `stack` holds the copies of a bucket's models."""
    kept = {path.name for path in layout.whole_folders(store.folder / layout.WEIGHTS)}
    later = {path.name for path in layout.whole_folders(layout.evaluation(store.folder, name))}
    if any(name in record["scores"] and run not in later for run, record in store.records.items()):
        raise InputError(f"The launch has already scored a set called {name}. Choose another --name.")
    found, cells, batches = Evaluation(name, without_weights=len({*runs} - kept)), defaultdict(list), dict[Any, Batch]()
    for run in (run for run in runs if run in kept):
        cells[layout.cell_of(run)].append(run)
    for own in cells.values():
        try:
            saved = SavedModel.read(stack.enter_context(layout.local_copy(store.folder / layout.WEIGHTS / own[0])))
        except WritesNoText:
            found.without_text += len(own)
            continue
        saved.require_trust(trusted)
        record = store.records[own[0]]
        precision, trained_on = record["settings"]["train.precision"], new.training_data(record)
        try:
            if (key := (saved.fingerprint, precision, trained_on)) not in batches:
                corpus = new.corpus(saved, record, trained_on)
                batches[key] = Batch(saved, corpus, UnknownWords.of(corpus, saved.words), precision, trained_on, [])
        except InputError as error:
            found.refused[str(error)] += len(own)
            continue
        batches[key].runs.extend(run for run in own if run not in later)
        found.done += len(later.intersection(own))
    datasets = [batch.corpus.dataset for batch in batches.values()]
    examples = {set_name(dataset.texts("gen", dataset.example_rows("gen").tolist())) for dataset in datasets}
    if examples and (held := evaluated_set(store.folder, name)) and held not in examples:
        raise InputError(
            f"The scores called {name} are of other examples than this file's. Choose another --name, or delete "
            f"{layout.evaluation(store.folder, name)} first."
        )
    found.batches = [batch for batch in batches.values() if batch.runs]
    return found


def score(evaluation: Evaluation, store: "Store", writer: StoreWriter) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Score the runs on every device and core. Yield each with its scores, or with None if its loss is not finite."""
    from cgjax.engine import program_cache
    from cgjax.execution import backend
    from cgjax.execution.records import stored_set
    from cgjax.inference.rescoring import Rescorer
    from cgjax.planning.hardware import Hardware

    backend.require_devices()
    program_cache.use()
    hardware, name, free = Hardware.detect(), evaluation.name, SimpleQueue[int]()
    for device in [*range(len(hardware.devices))] * hardware.cores:
        free.put(device)

    def one(rescorer: Rescorer, batch: Batch, run: str) -> tuple[str, dict[str, Any] | None]:
        device = free.get()
        try:
            with layout.local_copy(store.folder / layout.WEIGHTS / run) as folder:
                scored = rescorer(read_tensors(folder / WEIGHTS), device)
        finally:
            free.put(device)
        if scored is None:
            return run, None
        scores, arrays = stored_set(writer, batch.corpus.dataset, "gen", batch.unknown.correct(scored), {})
        scores["unknown_words"] = batch.unknown.wrong
        if batch.trained_on:
            seen = {batch.trained_on.splits["train"][row][:2] for row in store.manifest(run)}
            scores["trained_on"] = len({example.source for example in batch.corpus.examples if example[:2] in seen})
        named = {f"{name}_{key}": values for key, values in arrays.items()}
        writer.publish(
            f"{layout.EVALUATIONS}/{name}", run, folders.orbax_writer({"scores": scores}, named, compress=True)
        )
        return run, scores

    pool = ThreadPoolExecutor(free.qsize())
    try:
        for batch in evaluation.batches:
            rescorer = Rescorer(batch.saved, batch.corpus, batch.precision, hardware, len(batch.runs))
            yield from pool.map(one, [rescorer] * len(batch.runs), [batch] * len(batch.runs), batch.runs)
    finally:
        pool.shutdown(cancel_futures=True)
