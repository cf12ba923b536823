"""What `cgjax evaluate` and `cgjax.evaluate` share: scoring a store's saved models on a file, and what that prints."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import cganalysis
from cganalysis.commands.shared.options import Choice
from cganalysis.io.text import check_encoding
from cganalysis.store import layout
from cgjax.commands.terminal.console import counted, in_notebook, say, warn
from cgjax.commands.terminal.first_example import example_lines
from cgjax.data.files import Reading
from cgjax.errors import InputError
from cgjax.execution import evaluating, user_metrics
from cgjax.execution.allocator import keep_freed_memory
from cgjax.execution.evaluating import Evaluation
from cgjax.inference.inputs import locate
from cgjax.inference.new_set import NewSet
from cgjax.inference.saved_model import HOW_TO_SAVE
from cgjax.store.writer import StoreWriter
from cgjax.tasks.user_metrics import MetricsFile

if TYPE_CHECKING:
    from cganalysis import Store
    from cgjax.tasks.seq2seq.decoding import Strategy


def evaluate_store(
    location: str,
    file: Path,
    name: str,
    reading: Reading,
    *,
    filters: Iterable[Choice] = (),
    strategy: "Strategy | None" = None,
    metrics: Path | None = None,
    trust_code: bool = False,
    own_process: bool = False,
) -> bool:
    """Score the store's saved models on the file, and write its report. Return whether each of them could be scored.

    `own_process` says that the process does nothing else, so that its allocator may be tuned.
    """
    check_encoding(reading.encoding, "--encoding")
    if reading.target_lists not in (None, "words", "references", "text"):
        raise InputError(f"--target-lists cannot be '{reading.target_lists}'. Use words, references or text.")
    evaluating.check_name(name)
    store = cganalysis.open_store(location)
    table = cganalysis.load_results(store)
    for column, values in filters:
        table = table.where(column, values)
    runs = table.done["run"].tolist()
    with ExitStack() as stack:
        evaluation = evaluating.plan(store, runs, name, NewSet(file, reading, trust_code), strategy, stack)
        _check_something_to_score(evaluation, location)
        metrics_files, notes = _load_metrics(store, runs, metrics, trust_code)
        for metrics_file, group in product(metrics_files, evaluation.groups):
            metrics_file.try_on(group.corpus.examples)
        say(f"{file.name}: {counted(evaluation.left, 'run')} to score, {evaluation.done:,} already done")
        if evaluation.groups:
            say(*example_lines(evaluation.groups[0].corpus.examples[0], {}))
            if own_process:
                keep_freed_memory(4 * max(group.saved.arch.parameters for group in evaluation.groups))
        writer = StoreWriter(location)
        stack.enter_context(writer.writing())
        trained_on = _score_runs(evaluation, store, writer) if evaluation.left else 0
        try:
            for metrics_file, own in metrics_files.items():
                scored = cganalysis.open_store(location)
                wanted = [(name, run) for run in sorted(own) if name in scored.records[run]["scores"]]
                notes += user_metrics.apply(scored, metrics_file, wanted)
        finally:
            report = cganalysis.write_report(cganalysis.open_store(location), writer.folder)
    warn(*_warnings(evaluation, trained_on), *notes)
    scores = dict.fromkeys(["em", "ta", "loss", *(metric for each in metrics_files for metric in each.metrics)])
    columns = ", ".join(f"{name}_{score}" for score in scores)
    if strategy:
        columns += f", by {strategy}"
    say(f"Results: {writer.folder / layout.RESULTS} ({columns})", f"Report:  {report}")
    return not evaluation.refused


def _check_something_to_score(evaluation: Evaluation, location: str) -> None:
    if evaluation.left or evaluation.done:
        return
    if evaluation.refused:
        raise InputError(next(iter(evaluation.refused)))
    if evaluation.without_text:
        raise InputError(f"{location} has saved only masked models or policies of these runs, which write no text.")
    raise InputError(f"{location} holds no weights of these runs. {HOW_TO_SAVE}")


def _load_metrics(
    store: "Store", runs: Collection[str], given: Path | None, trust_code: bool
) -> tuple[dict[MetricsFile, Collection[str]], list[str]]:
    """Return each metrics file with the runs that it is for, and a warning for each that cannot be applied."""
    if given:
        return {MetricsFile(given.expanduser().resolve()): runs}, []
    files: dict[MetricsFile, Collection[str]] = {}
    notes = []
    for path, own in user_metrics.files_of_runs(store, set(runs)).items():
        if not Path(path).is_file():
            notes.append(f"The launch's metrics were not applied, as {path} is gone. Name their file with --metrics.")
        elif not trust_code:
            notes.append(f"The launch's metrics in {path} were not applied. To run that file, add --trust-code.")
        else:
            files[MetricsFile(Path(path))] = own
    return files, notes


def _score_runs(evaluation: Evaluation, store: "Store", writer: StoreWriter) -> int:
    """Score and announce each run. Return the most examples of the file that any of them was trained on."""
    trained_on = 0
    for number, (run, scores) in enumerate(evaluating.score(evaluation, store, writer), start=1):
        if scores is None:
            evaluation.refused["The loss on this file is not finite."] += 1
            continue
        if not in_notebook():
            say(f"[{number}/{evaluation.left} runs] {run}: exact match {scores['em']:.1%}")
        trained_on = max(trained_on, scores.get("trained_on", 0))
    return trained_on


def _warnings(evaluation: Evaluation, trained_on: int) -> list[str]:
    name = evaluation.name
    notes = [f"Not scored: {counted(count, 'run')}. {reason}" for reason, count in evaluation.refused.items()]
    if evaluation.without_weights:
        notes.append(
            f"Not scored, for lack of a saved model: {counted(evaluation.without_weights, 'run')}. {HOW_TO_SAVE}"
        )
    if evaluation.without_text:
        notes.append(f"Not scored, as their models write no text: {counted(evaluation.without_text, 'run')}.")
    worst = max(evaluation.groups, key=lambda group: group.unknown.wrong, default=None)
    if worst and worst.unknown.wrong:
        notes.append(
            f"Scored as wrong, for a word that a model's vocabulary lacks: up to "
            f"{counted(worst.unknown.wrong, 'example')} (see {name}_unknown_words). The first is in "
            f"{locate(worst.unknown.first(worst.corpus))}."
        )
    if trained_on:
        notes.append(
            f"Runs trained on up to {trained_on:,} of these examples, which are not held out: see {name}_trained_on."
        )
    if any(not group.trained_on for group in evaluation.groups):
        notes.append(
            "The training data has moved or changed, or is a Python file that needs --trust-code. So the file was not "
            "checked for training examples, and has none of a benchmark's further scores."
        )
    return notes
