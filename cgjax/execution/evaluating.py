"""Scores a store's saved models on a new file. Each run's scores are stored as they come, so it resumes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from cganalysis.store import layout
from cgjax.data.dataset import Dataset
from cgjax.data.loading import RESERVED_SET_NAME
from cgjax.errors import InputError
from cgjax.inference.new_set import NewSet, UnknownWords
from cgjax.inference.saved_model import WEIGHTS, SavedModel, WritesNoText
from cgjax.models.weights.hub import read_tensors
from cgjax.store import folders
from cgjax.store.merge import evaluated_set
from cgjax.store.writer import StoreWriter, set_name
from cgjax.tasks.workload import ScoredSet
from cgjax.text.corpus import Corpus

if TYPE_CHECKING:
    from cganalysis import Store
    from cgjax.tasks.seq2seq.decoding import Strategy

MAX_NAME_LENGTH = 40


class ModelGroup(NamedTuple):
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
    strategy: "Strategy | None"
    """How outputs are decoded, if not greedily."""
    groups: list[ModelGroup] = field(default_factory=list)
    done: int = 0
    without_weights: int = 0
    without_text: int = 0
    """The number of masked models and policies, which have no outputs to score."""
    refused: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """The number of runs that cannot take the file, by the reason."""

    @property
    def left(self) -> int:
        """The number of runs to score."""
        return sum(len(group.runs) for group in self.groups)

    @property
    def decoding(self) -> str:
        """The label of the scores."""
        return str(self.strategy or layout.GREEDY_DECODING)


def check_name(name: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"--name {name} starts the names of columns. Use up to {MAX_NAME_LENGTH} lower-case letters, digits and _."
        )
    if RESERVED_SET_NAME.fullmatch(name):
        raise InputError(f"--name {name} would be mistaken for columns that the results have. Try eval_{name}.")


def plan(
    store: "Store", runs: Sequence[str], name: str, new: NewSet, strategy: "Strategy | None", stack: ExitStack
) -> Evaluation:
    """Check the file against every model, before any is scored. `stack` holds the copies of a bucket's models."""
    saved_runs = {path.name for path in layout.whole_folders(store.folder / layout.WEIGHTS)}
    evaluated = {path.name for path in layout.whole_folders(layout.evaluation(store.folder, name))}
    if any(name in record["scores"] and run not in evaluated for run, record in store.records.items()):
        raise InputError(f"The launch has already scored a set called {name}. Choose another --name.")
    by_cell = defaultdict(list)
    for run in runs:
        if run in saved_runs:
            by_cell[layout.cell_of(run)].append(run)
    evaluation = Evaluation(name, strategy, without_weights=len(set(runs) - saved_runs))
    groups: dict[Any, ModelGroup] = {}
    for own in by_cell.values():
        try:
            saved = SavedModel.read(stack.enter_context(layout.local_copy(store.folder / layout.WEIGHTS / own[0])))
        except WritesNoText:
            evaluation.without_text += len(own)
            continue
        saved.require_trust(new.trusted)
        record = store.records[own[0]]
        precision, trained_on = record["settings"]["train.precision"], new.training_data(record)
        key = saved.fingerprint, precision, trained_on
        if key not in groups:
            try:
                corpus = new.corpus(saved, record, trained_on)
            except InputError as error:
                evaluation.refused[str(error)] += len(own)
                continue
            groups[key] = ModelGroup(saved, corpus, UnknownWords.of(corpus, saved.words), precision, trained_on, [])
        groups[key].runs.extend(run for run in own if run not in evaluated)
        evaluation.done += len(evaluated.intersection(own))
    _check_same_as_stored(evaluation, [group.corpus.dataset for group in groups.values()], store.folder)
    evaluation.groups = [group for group in groups.values() if group.runs]
    return evaluation


def _check_same_as_stored(evaluation: Evaluation, datasets: Sequence[Dataset], folder: Path) -> None:
    """Refuse to add to scores of this name that are of other examples, or were decoded in another way."""
    stored = evaluated_set(folder, evaluation.name)
    if not (stored and datasets):
        return
    remedy = f"Choose another --name, or delete {layout.evaluation(folder, evaluation.name)} first."
    examples = {set_name(dataset.texts("gen", dataset.example_rows("gen").tolist())) for dataset in datasets}
    if stored.examples not in examples:
        raise InputError(f"The scores called {evaluation.name} are of other examples than this file's. {remedy}")
    if stored.decoding != evaluation.decoding:
        raise InputError(
            f"The scores called {evaluation.name} are by {stored.decoding}, and these would be by "
            f"{evaluation.decoding}. {remedy}"
        )


def score(evaluation: Evaluation, store: "Store", writer: StoreWriter) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Score the runs on every device and core. Yield each with its scores, or with None if its loss is not finite."""
    from cgjax.engine import program_cache
    from cgjax.execution import backend
    from cgjax.inference.rescoring import Rescorer
    from cgjax.planning.hardware import Hardware

    backend.require_devices()
    program_cache.use()
    hardware = Hardware.detect()
    free_devices = SimpleQueue[int]()
    for _ in range(hardware.cores):
        for device in range(len(hardware.devices)):
            free_devices.put(device)

    def score_run(rescorer: Rescorer, group: ModelGroup, run: str) -> tuple[str, dict[str, Any] | None]:
        device = free_devices.get()
        try:
            with layout.local_copy(store.folder / layout.WEIGHTS / run) as folder:
                scored = rescorer.score(read_tensors(folder / WEIGHTS), device)
        finally:
            free_devices.put(device)
        return run, None if scored is None else _store_scores(evaluation, group, run, scored, store, writer)

    pool = ThreadPoolExecutor(free_devices.qsize())
    try:
        for group in evaluation.groups:
            rescorer = Rescorer(
                group.saved, group.corpus, group.precision, hardware, len(group.runs), evaluation.strategy
            )
            yield from pool.map(partial(score_run, rescorer, group), group.runs)
    finally:
        pool.shutdown(cancel_futures=True)


def _store_scores(
    evaluation: Evaluation, group: ModelGroup, run: str, scored: ScoredSet, store: "Store", writer: StoreWriter
) -> dict[str, Any]:
    from cgjax.execution.records import build_set_record

    scores, arrays = build_set_record(writer, group.corpus.dataset, "gen", group.unknown.correct(scored), {})
    scores |= {"unknown_words": group.unknown.wrong, "decoding": evaluation.decoding}
    if group.trained_on:
        seen = {group.trained_on.splits["train"][row][:2] for row in store.manifest(run)}
        scores["trained_on"] = len({example.source for example in group.corpus.examples if example[:2] in seen})
    named = {f"{evaluation.name}_{key}": values for key, values in arrays.items()}
    write = folders.orbax_writer({"scores": scores}, named, compress=True)
    writer.publish(f"{layout.EVALUATIONS}/{evaluation.name}", run, write)
    return scores
