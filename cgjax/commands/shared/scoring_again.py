"""An evaluation of kept runs, with what it prints."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import cganalysis
from cganalysis.commands.shared.options import Choice
from cganalysis.io.text import check_encoding
from cganalysis.store import layout
from cgjax.commands.terminal.console import counted, in_notebook, say, warn
from cgjax.commands.terminal.first_example import example_lines
from cgjax.data.files import Reading
from cgjax.errors import InputError
from cgjax.execution import evaluating
from cgjax.execution.allocator import keep_freed_memory
from cgjax.inference.inputs import locate
from cgjax.inference.new_set import NewSet
from cgjax.inference.saved_model import HOW_TO_KEEP
from cgjax.store.writer import StoreWriter


def score_again(
    store: str,
    file: Path,
    name: str,
    reading: Reading,
    filters: Iterable[Choice],
    trust_code: bool,
    *,
    own_process: bool = False,
) -> bool:
    """Score the store's kept runs on the file, and write its report. Return whether each of them could be scored.

    `own_process` says that the process does nothing else, so that its allocator may be tuned.
    """
    check_encoding(reading.encoding, "--encoding")
    if reading.target_lists not in (None, "words", "references", "text"):
        raise InputError(f"--target-lists cannot be '{reading.target_lists}'. Use words, references or text.")
    evaluating.check_name(name)
    runs = cganalysis.load_results(opened := cganalysis.open_store(store))
    for column, values in filters:
        runs = runs.where(column, values)
    new = NewSet(file, reading, trust_code)
    with ExitStack() as stack:
        found = evaluating.plan(opened, runs.done["run"].tolist(), name, new, trust_code, stack)
        if not (left := sum(len(batch.runs) for batch in found.batches)) + found.done:
            if found.without_text and not found.refused:
                raise InputError(f"{store} keeps only masked models or policies of these runs, which write no text.")
            raise InputError(next(iter(found.refused), f"{store} holds no weights of these runs. {HOW_TO_KEEP}"))
        say(f"{file.name}: {counted(left, 'run')} to score, {found.done:,} already done")
        if found.batches:
            say(*example_lines(found.batches[0].corpus.examples[0], {}))
            if own_process:
                keep_freed_memory(4 * max(batch.saved.arch.parameters for batch in found.batches))
        stack.enter_context((writer := StoreWriter(store)).writing())
        leaked = 0
        for number, (run, scores) in enumerate(evaluating.score(found, opened, writer) if left else (), start=1):
            if scores:
                if not in_notebook():
                    say(f"[{number}/{left} runs] {run}: exact match {scores['em']:.1%}")
                leaked = max(leaked, scores.get("trained_on", 0))
            else:
                found.refused["The loss on this file is not finite."] += 1
        report = cganalysis.write_report(cganalysis.open_store(store), writer.folder)
    warn(*(f"Not scored: {counted(count, 'run')}. {reason}" for reason, count in found.refused.items()))
    if found.without_weights:
        warn(f"Not scored, for lack of kept weights: {counted(found.without_weights, 'run')}. {HOW_TO_KEEP}")
    if found.without_text:
        warn(f"Not scored, as their models write no text: {counted(found.without_text, 'run')}.")
    if (worst := max(found.batches, key=lambda batch: batch.unknown.wrong, default=None)) and worst.unknown.wrong:
        warn(
            f"Scored as wrong, for a word that a model's vocabulary lacks: up to "
            f"{counted(worst.unknown.wrong, 'example')} (see {name}_unknown_words). The first is in "
            f"{locate(worst.unknown.first(worst.corpus))}."
        )
    if leaked:
        warn(f"Runs trained on up to {leaked:,} of these examples, which are not held out: see {name}_trained_on.")
    if any(not batch.trained_on for batch in found.batches):
        warn(
            "The training data has moved or changed, or is a Python file that needs --trust-code. So the file was not "
            "checked for training examples, and has none of a benchmark's further scores."
        )
    say(f"Results: {writer.folder / layout.RESULTS} ({name}_em, {name}_ta, {name}_loss)", f"Report:  {report}")
    return not found.refused
