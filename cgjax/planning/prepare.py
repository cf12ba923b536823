"""Binds each cell to its data and model, and checks all that can be checked. JAX is not imported yet."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any

from cganalysis.store.metrics import Metric
from cganalysis.store.paths import is_path, published
from cgjax.config.grid import Cell, Grid
from cgjax.config.settings import MAX_UPDATES
from cgjax.data.benchmark import BenchmarkSettings
from cgjax.data.dataset import Dataset
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.recipe import Recipe
from cgjax.errors import InputError, suggest
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.planning.identity import compute_identity, select_identifying_settings
from cgjax.planning.requests import RequestLoader
from cgjax.selection.manifest import Manifest, choose
from cgjax.selection.request import Request
from cgjax.selection.settings import USED_BY
from cgjax.streams import Stream
from cgjax.tasks.registry import make_workload
from cgjax.tasks.user_metrics import MetricsFile, load_metrics_files
from cgjax.tasks.workload import LossOptions, Workload

FIRST_STAGE = "first_stage"
"""The key, among a model's hashes, of the id of the cell whose saved models the runs start from."""
MAX_LABEL_KEYS = 4
MAX_LABEL_VALUE_CHARACTERS = 40


@dataclass(frozen=True, eq=False)
class PreparedCell:
    """A cell with its data loaded and its model opened."""

    cell: Cell
    label: str
    """The settings that tell it from the grid's other cells."""
    request: Request
    """The data set, and how to select each seed's manifest from its pool."""
    recipe: Recipe
    """The numbers that the training loop needs: updates, batch size, optimizer and schedule."""
    workload: Workload
    """The model and its tokenized data, with what they cost. The engine's `Task` is made from it."""
    metrics_file: MetricsFile | None = None
    first_stage: str | None = None
    """The id of the cell whose saved models the runs start from. `execution.first_stage.bind` sets it."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The task's scores, with the main one first, and then the user's."""
        return self.workload.metrics + (self.metrics_file.declared if self.metrics_file else ())

    @property
    def dataset(self) -> Dataset:
        return self.request.dataset

    @property
    def n_unique(self) -> int:
        return self.request.n_unique

    def manifest(self, seed: int) -> Manifest:
        return choose(self.dataset, self.request.settings, seed)

    @property
    def exposure(self) -> float:
        """Passes over each example: as set, or else as the number of updates implies."""
        given = self.cell.settings.train.exposure
        return self.recipe.updates * self.recipe.batch_size / self.n_unique if given is None else given

    def resolve_settings(self, precision: str, *, defaults: bool = True) -> dict[str, Any]:
        """Return the settings, with nothing left to depend on the machine or the pool."""
        settings = _flatten_settings(self.cell, self.dataset) if defaults else self.cell.settings.flat(defaults=False)
        return settings | {"select.n_unique": self.n_unique, "train.precision": precision}

    @property
    def hashes(self) -> dict[str, Any]:
        hashes: dict[str, Any] = {"data": self.dataset.hashes, "model": self.workload.hashes}
        if self.first_stage:
            hashes["model"] = {**hashes["model"], FIRST_STAGE: self.first_stage}
        revisions = self.workload.revisions(self.recipe.optimizer.name)
        if revisions:
            hashes["revisions"] = revisions
        return hashes

    def identifying_settings(self, precision: str) -> dict[str, Any]:
        return select_identifying_settings(self.cell.settings, self.workload.family, self.n_unique, precision)

    def identity(self, precision: str) -> str:
        return compute_identity(self.identifying_settings(precision), self.workload.family, self.hashes)


def prepare(grid: Grid) -> list[PreparedCell]:
    """Prepare each cell. Those with the same data or model share the objects for them, and so their programs."""
    # The checks that need only the data come first, as tokenizing takes seconds and may download.
    loader = RequestLoader()
    requests = [loader.load(cell.settings) for cell in grid.cells]
    for request in requests:
        request.settings.check_held_out()
    recipes = [_make_recipe(cell, request) for cell, request in zip(grid.cells, requests, strict=True)]

    open_once = cache(open_model)
    tokenize_once = cache(make_workload)

    @cache
    def get_workload(dataset: Dataset, model: Model, prefix: str, **options: Any) -> Workload:
        return replace(tokenize_once(dataset, open_once(model), prefix), **options)

    labels = _label_cells(grid, requests)
    prepared = []
    for cell, label, request, recipe in zip(grid.cells, labels, requests, recipes, strict=True):
        # Only now is it known which family a hub model or a folder is of.
        family = type(open_once(cell.settings.model))
        settings = cell.settings.without(cell.settings.unused_keys([family]))
        workload = get_workload(
            request.dataset,
            settings.model,
            settings.data.prefix,
            batch_size=recipe.batch_size,
            accumulate=settings.train.accumulate,
            eval_limit=settings.data.eval_limit,
            loss_options=LossOptions(settings.train.label_smoothing, settings.train.teacher_forcing),
        )
        _check_workload(cell, workload)
        prepared.append(PreparedCell(replace(cell, settings=settings), label, request, recipe, workload))
    _try_user_measures(prepared)
    return _attach_user_metrics(prepared)


def _attach_user_metrics(cells: list[PreparedCell]) -> list[PreparedCell]:
    """Give each cell that writes text the file that its `data.metrics` names, once that has been tried on its data."""
    files = load_metrics_files([(cell.cell.settings.data.metrics, cell.workload) for cell in cells])
    return [replace(cell, metrics_file=file) for cell, file in zip(cells, files, strict=True)]


def _check_workload(cell: Cell, workload: Workload) -> None:
    if workload.batch_size > workload.max_batch_size:
        raise InputError(
            f"A batch would have {workload.batch_size:,} examples, and the limit for {cell.settings.model.name} is "
            f"{workload.max_batch_size:,}. Lower train.batch_size or train.accumulate."
        )
    if cell.tuned and cell.tune_on not in ("", "loss"):
        scores = [metric.name for metric in workload.metrics]
        if cell.tune_on not in scores:
            raise InputError(f"tune_on = '{cell.tune_on}' is no score of these runs. {suggest(cell.tune_on, scores)}")


def _try_user_measures(cells: Sequence[PreparedCell]) -> None:
    """Measure a manifest of each benchmark of the user's, so that a fault shows now, and not when a run is stored."""
    # Only a user's benchmark has a fingerprint, which is a hash of its code.
    cell_by_dataset = {cell.dataset: cell for cell in cells if cell.dataset.benchmark.fingerprint}
    for prepared in cell_by_dataset.values():
        manifest = prepared.manifest(prepared.cell.seeds[0])
        _ = manifest.facts, manifest.arrays, manifest.groupings  # These properties call the user's code.


def list_data_warnings(cells: list[PreparedCell]) -> list[str]:
    """Return a sentence on each thing in the data that is allowed, but would skew a score."""
    notes = []
    for dataset in dict.fromkeys(cell.dataset for cell in cells):
        if dataset.benchmark.note:
            notes.append(f"{dataset.name}: {dataset.benchmark.note}")
        if dataset.removed:
            notes.append(
                f"{dataset.name}: {dataset.removed:,} training rows are also evaluation examples, and were removed "
                "from the pool."
            )
        notes += _describe_leaks(dataset)
    for cell in cells:
        # The sources of chance are the selection, and the recipe's three: weights, batch order and dropout.
        is_all_pinned = cell.request.settings.seed is not None and len(cell.recipe.pinned_seeds) == 3
        if is_all_pinned and len(cell.cell.seeds) > 1:
            notes.append("With all four sources of chance pinned, a cell's seeds repeat one run. Launch one seed.")
    return list(dict.fromkeys(notes))


def _describe_leaks(dataset: Dataset) -> list[str]:
    """Return a sentence on each held-out set that shares a source with the pool."""
    trained = {dataset.splits["train"][row].source for row in dataset.pool}
    notes = []
    for split, examples in dataset.splits.items():
        if split == "train":
            continue
        leaked = [example for example in examples if example.source in trained]
        if leaked:
            sources = {example.source for example in examples}
            kind = "evaluation" if split == "gen" else split
            notes.append(
                f"{len(sources & trained):,} of {len(sources):,} {kind} sources are also in the training pool. "
                f"The first is in {leaked[0].file}, line {leaked[0].line}."
            )
    return notes


def _make_recipe(cell: Cell, request: Request) -> Recipe:
    train = cell.settings.train
    _check_dev_set(cell, request.dataset)
    if train.batch_size == "all":
        batch_size = _count_manifest_rows(cell, request)
    else:
        batch_size = train.batch_size * train.accumulate
    # Fractions are exact, where floats would make 100 x 0.07 a little more than 7.
    updates = train.updates
    if updates is None:
        updates = math.ceil(request.n_unique * Fraction(str(train.exposure)) / batch_size)
    if updates > MAX_UPDATES:
        raise InputError(
            f"A run would take {updates:,} updates; the limit is {MAX_UPDATES:,}. Lower its exposure or updates."
        )
    is_fraction = train.warmup < 1
    warmup = math.floor(updates * Fraction(str(train.warmup))) if is_fraction else int(train.warmup)
    first_beta, second_beta = map(float, train.betas.split(","))
    seeds = {Stream.WEIGHTS: train.init_seed, Stream.ORDER: train.order_seed, Stream.DROPOUT: train.dropout_seed}
    return Recipe(
        updates=updates,
        batch_size=batch_size,
        optimizer=Optimizer(train.optimizer, (first_beta, second_beta), train.accumulate),
        learning_rate=train.learning_rate,
        warmup=warmup,
        schedule=train.schedule,
        decay_floor=train.decay_floor,
        weight_decay=train.weight_decay,
        clip=train.clip,
        curve_points=train.curve_points,
        curve_spacing=train.curve_spacing,
        monitor=train.monitor,
        patience=train.patience,
        restore_best=train.restore_best,
        pinned_seeds=tuple((stream, seed) for stream, seed in seeds.items() if seed is not None),
    )


def _check_dev_set(cell: Cell, dataset: Dataset) -> None:
    """Refuse tuning or early stopping that the data cannot support."""
    train = cell.settings.train
    if (train.dev_curve_key or cell.tuned) and "dev" not in dataset.splits:
        raise InputError(
            f"{train.dev_curve_key or 'Tuning'} needs an in-distribution dev set, and {dataset.name} has none. Set "
            "data.holdout to take one from the pool, or data.dev to a file."
        )
    score = "em" if dataset.is_text else "success"
    if train.monitor not in ("loss", score):
        raise InputError(f"train.monitor = '{train.monitor}' has no curve on {dataset.name}. Use '{score}' or 'loss'.")


def _count_manifest_rows(cell: Cell, request: Request) -> int:
    """Return the number of rows in each seed's manifest, which must be the same for a full batch to have one shape."""
    lengths = {len(choose(request.dataset, request.settings, seed).rows) for seed in cell.seeds}
    if len(lengths) > 1:
        raise InputError(
            f"train.batch_size = 'all' needs manifests of one length, and the seeds' have {min(lengths):,} to "
            f"{max(lengths):,} rows. Give the batch size as a number, or fix the length with select.budget."
        )
    return lengths.pop()


def _flatten_settings(cell: Cell, dataset: Dataset) -> dict[str, Any]:
    """Return the settings by dotted key. The defaults of a user's benchmark are known only once its file has run."""
    settings = cell.settings.flat()
    benchmark = dataset.benchmark
    if benchmark.fingerprint and isinstance(benchmark.settings, BenchmarkSettings):
        settings |= {f"data.{key}": value for key, value in benchmark.settings}
    return settings


def _label_cells(grid: Grid, requests: Sequence[Request]) -> list[str]:
    """Label each cell by the settings that tell it from the others."""
    flat = [_flatten_settings(cell, request.dataset) for cell, request in zip(grid.cells, requests, strict=True)]
    all_keys = dict.fromkeys(key for settings in flat for key in settings)
    keys = [key for key in all_keys if len({settings.get(key) for settings in flat}) > 1] or ["select.n_unique"]
    if len(keys) > MAX_LABEL_KEYS:  # Where several designs meet, most keys vary. Each cell names those that it sets.
        flat = [cell.settings.flat(defaults=False) for cell in grid.cells]
    labels = []
    for cell, settings in zip(grid.cells, flat, strict=True):
        unused = {f"select.{key}" for key, users in USED_BY.items() if cell.settings.select.strategy not in users}
        shown = [key for key in keys if settings.get(key) is not None and key not in unused]
        parts = [_describe_setting(key, settings[key], grid.folder) for key in shown]
        labels.append(" ".join(parts) or cell.name or _describe_unset(cell, keys))
    # Long values are cut, so two labels may be equal.
    counts = Counter(labels)
    return [
        cell.name if cell.name and counts[label] > 1 else label for cell, label in zip(grid.cells, labels, strict=True)
    ]


def _describe_setting(key: str, value: Any, folder: str | None) -> str:
    section, _, name = key.partition(".")
    if isinstance(value, float):
        text = f"{value:g}"
    elif is_path(key, value):
        text = str(published(value, folder))
    elif len(str(value)) > MAX_LABEL_VALUE_CHARACTERS:
        text = f"{str(value)[:MAX_LABEL_VALUE_CHARACTERS]}..."
    else:
        text = str(value)
    return f"{section if name == 'name' else name}={text}"


def _describe_unset(cell: Cell, keys: Sequence[str]) -> str:
    """Return the label of a cell that sets none of these keys."""
    if "select.n_unique" not in keys:
        return "defaults"
    select = cell.settings.select
    return select.strategy if select.has_candidates else "whole pool"
