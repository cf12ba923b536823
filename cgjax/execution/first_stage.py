"""Starts each seed of a cell from that seed's saved model in an earlier launch, as `train.init_from` asks.

JAX is not imported until a model's weights are read.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.config.grid import Grid
from cgjax.config.seeds import extend_seeds
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.inference import saved_model
from cgjax.models.weights.hub import read_tensors
from cgjax.planning.prepare import FIRST_STAGE, PreparedCell
from cgjax.planning.requests import RequestLoader
from cgjax.store.writer import run_id
from cgjax.tasks.registry import TASKS
from cgjax.tasks.text_workload import TextWorkload
from cgjax.tasks.workload import Workload
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import Tokenizer, fit_word_tokenizer

MAX_LISTED = 10
Record = Mapping[str, Any]


def bind(grid: Grid, cells: Sequence[PreparedCell]) -> list[PreparedCell]:
    """Give each cell that has a first stage that stage's identity and vocabulary. Refuse one that cannot take them."""
    open_stage = cache(FirstStage)
    adopt = cache(FirstStage.adopt)  # Cells that share a workload go on sharing one, and so their programs.
    bound = []
    for cell in cells:
        train = cell.cell.settings.train
        if train.init_from is None:
            bound.append(cell)
            continue
        stage = open_stage(train.init_from, train.init_cell)
        stage.require_seeds(_list_possible_seeds(grid, cell) if train.init_seed is None else [train.init_seed])
        bound.append(replace(cell, first_stage=stage.cell, workload=adopt(stage, cell.workload)))
    return bound


def load_params(cell: PreparedCell, seed: int) -> dict[str, Any]:
    """Return the parameters that this seed of a bound cell starts from."""
    from flax.traverse_util import unflatten_dict

    train = cell.cell.settings.train
    assert train.init_from
    assert cell.first_stage
    run = run_id(cell.first_stage, seed if train.init_seed is None else train.init_seed)
    with layout.local_copy(layout.locate(train.init_from) / layout.WEIGHTS / run) as folder:
        return unflatten_dict(read_tensors(folder / saved_model.WEIGHTS), sep="/")


def describe_leaks(cells: Sequence[PreparedCell]) -> list[str]:
    """Return a warning for each set that is not held out from a first stage, and for each stage that may hide one."""
    open_stage, requests = cache(FirstStage), RequestLoader()
    warnings = []
    for prepared in cells:
        settings = prepared.cell.settings
        if prepared.first_stage and prepared.dataset.is_text:
            # Its own runs may be in the first stage's store by now, so the cell is named by its id.
            stage = open_stage(settings.train.init_from, prepared.first_stage)
            warnings += stage.describe_leaks(prepared.dataset, settings.data.name, requests)
    return list(dict.fromkeys(warnings))


class FirstStage:
    """The saved models of one cell of a store. `choice` is the cell's name or the start of its id."""

    def __init__(self, store: str, choice: str | None) -> None:
        self._store = layout.locate(store)
        try:
            layout.check_version(self._store)
        except InputError as error:
            raise InputError(f"train.init_from: {error} Launch the first stage first, with --keep-weights.") from None
        stored = {path.name for path in layout.run_folders(self._store)}
        self._saved = {path.name for path in layout.whole_folders(self._store / layout.WEIGHTS)} & stored
        if not self._saved:
            raise InputError(f"train.init_from: {store} holds no saved model. Repeat its launch with --keep-weights.")
        run_of_cell = {layout.cell_of(run): run for run in sorted(self._saved)}
        records = [layout.read_record(self._store / layout.RUNS / run) for run in run_of_cell.values()]
        self._record = _choose_cell(records, store, choice)
        self.cell: str = self._record["cell"]
        self._name = f"the first stage (cell {self.cell} of {store})"

    def require_seeds(self, seeds: Sequence[int]) -> None:
        missing = [str(seed) for seed in seeds if run_id(self.cell, seed) not in self._saved]
        if missing:
            raise InputError(
                f"train.init_from: {self._name} has no saved model for seed {_join_few(missing)}. Launch it with those "
                "seeds and --keep-weights, or set train.init_seed to start every seed from one model."
            )

    def adopt(self, workload: Workload) -> Workload:
        """Return the workload with this stage's vocabulary, if the two have the same model.

        It is always a new object, so that its runs share no job with runs that start from random weights.
        """
        with layout.local_copy(self._store / layout.WEIGHTS / self._record["run"]) as folder:
            try:
                saved = json.loads((folder / saved_model.RECORD).read_bytes())
            except (OSError, ValueError):
                raise InputError(f"train.init_from: {folder / saved_model.RECORD} is damaged. Restore it.") from None
            arch = self._check_model(workload, saved)
            if not isinstance(workload, TextWorkload):
                return replace(workload)
            writes_text = TASKS[workload.family.task].writes_text
            tokenizer = (
                saved_model.SavedModel.read(folder).tokenizer() if writes_text else fit_word_tokenizer(saved["words"])
            )
        own = workload.corpus.tokenizer
        self._check_vocabulary(own, tokenizer)
        tokenizer = replace(tokenizer, file=own.file, prefix=own.prefix, target_length=own.target_length)
        return replace(workload, arch=arch, corpus=Corpus.of(workload.corpus.dataset, tokenizer))

    def describe_leaks(self, dataset: Dataset, benchmark: str | None, requests: RequestLoader) -> list[str]:
        """Count a later stage's evaluation examples in this one's pool. Of Python files, only `benchmark` is run."""
        own = requests.reload_data(self._record, trusted=self._record["settings"].get("data.name") == benchmark)
        if own is None:
            return [
                f"The training data of {self._name} has moved or changed, or is another Python file. So it was not "
                "checked for this stage's evaluation examples."
            ]
        pool = {own.splits["train"][row][:2] for row in own.pool.tolist()}
        warnings = []
        for split, examples in dataset.splits.items():
            leaked = sum(example[:2] in pool for example in examples)
            if leaked and split != "train":
                warnings.append(
                    f"{leaked:,} of the {len(examples):,} examples in the set '{split}' are in the training pool of "
                    f"{self._name}. Scores on them are not held out."
                )
        return warnings

    def _check_model(self, workload: Workload, saved: Record) -> Any:
        """Return the saved architecture, which may differ from the workload's only in the size of its vocabulary."""
        name = Path(self._record["settings"]["model.name"]).name
        remedy = f"Give both stages the same [model]. That of the first is '{name}'."
        try:
            arch = type(workload.arch)(**saved["architecture"])
        except TypeError:
            raise InputError(f"train.init_from: {self._name} has another kind of model. {remedy}") from None
        # Through JSON, as the saved one has been, so that a tuple equals its list.
        theirs, ours = json.loads(json.dumps([asdict(arch), asdict(workload.arch)]))
        differing = [key for key in ours if key != "vocab_size" and ours[key] != theirs[key]]
        if differing:
            changes = _join_few([f"{key} = {theirs[key]!r}, not {ours[key]!r}" for key in differing])
            raise InputError(f"train.init_from: the architecture of {self._name} has {changes}. {remedy}")
        hashes = {key: value for key, value in self._record["hashes"]["model"].items() if key != FIRST_STAGE}
        if hashes != dict(workload.hashes):
            raise InputError(f"train.init_from: {self._name} has other model files, or another tokenizer. {remedy}")
        return replace(workload.arch, vocab_size=arch.vocab_size) if "vocab_size" in ours else workload.arch

    def _check_vocabulary(self, own: Tokenizer, saved: Tokenizer) -> None:
        if own.pattern != saved.pattern:
            raise InputError(f"train.init_from: {self._name} has other model.tokens. Give both stages the same.")
        unknown = [repr(piece.strip() or piece) for piece in sorted(set(own.pieces) - set(saved.pieces))]
        if unknown:
            raise InputError(
                f"train.init_from: the vocabulary of {self._name} lacks {_join_few(unknown)}. It is made from all of "
                "that stage's files, so add this stage's examples to its data.eval, and launch it again."
            )


def _choose_cell(records: Sequence[Record], store: str, choice: str | None) -> Record:
    """Return the record of the cell that is meant, given one record of each."""
    if choice is None:  # Both stages may write to one store.
        chosen = [record for record in records if record["settings"].get("train.init_from") != store]
    else:
        named = [record for record in records if record["cell_name"] == choice]
        chosen = named or [record for record in records if record["cell"].startswith(choice)]
    if len(chosen) == 1:
        return chosen[0]
    problem = f"{len(chosen)} cells" if chosen else "no cell"
    matching = f" that train.init_cell = '{choice}' could mean" if choice else ""
    raise InputError(
        f"train.init_from: {store} has {problem} with saved models{matching}. Set train.init_cell to the name or the "
        f"id of one: {_join_few(_describe_cells(chosen or records), '; ')}."
    )


def _describe_cells(records: Sequence[Record]) -> list[str]:
    """Return each cell's id, its name, and the settings in which the cells differ."""
    first = records[0]["settings"]
    keys = [key for key in first if any(record["settings"].get(key) != first[key] for record in records)]
    described = []
    for record in records:
        name = [record["cell_name"]] if record["cell_name"] else []
        differing = [f"{key}={record['settings'].get(key)}" for key in keys]
        described.append(" ".join([record["cell"], *name, *differing]))
    return described


def _list_possible_seeds(grid: Grid, cell: PreparedCell) -> list[int]:
    """Return the cell's seeds, with any that a sequential rule may add."""
    seeds = dict.fromkeys(cell.cell.seeds)
    for file in grid.files:
        for table in file.analyses:
            if table["kind"] == "sequential" and any(own.settings == cell.cell.settings for own in file.cells):
                seeds |= dict.fromkeys(extend_seeds(file.cells[0].seeds, table["max_seeds"]))
    return list(seeds)


def _join_few(items: Sequence[str], separator: str = ", ") -> str:
    rest = f" and {len(items) - MAX_LISTED:,} more" if len(items) > MAX_LISTED else ""
    return separator.join(items[:MAX_LISTED]) + rest
