"""Binds each cell to its data and model, and checks all that can be checked. JAX is not imported yet."""

import hashlib
import json
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any

from cganalysis.store.paths import is_path, published
from cgjax.config.grid import Cell, Grid
from cgjax.config.settings import MAX_UPDATES, READING_KEYS
from cgjax.data.dataset import Dataset
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.recipe import Recipe
from cgjax.errors import InputError, suggest
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.planning.requests import Requests
from cgjax.selection.manifest import Manifest, choose
from cgjax.selection.request import Request
from cgjax.streams import Stream
from cgjax.tasks.registry import make_workload
from cgjax.tasks.workload import LossOptions, Workload

MAX_LABEL_KEYS = 4


@dataclass(frozen=True, eq=False)
class PreparedCell:
    """A cell with its data loaded and its model opened."""

    cell: Cell
    label: str
    """The settings that tell it from the grid's other cells."""
    request: Request
    recipe: Recipe
    workload: Workload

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

    def resolved(self, precision: str, *, defaults: bool = True) -> dict[str, Any]:
        """Return the settings, with nothing left to depend on the machine or the pool."""
        return self.cell.settings.flat(defaults=defaults) | {
            "select.n_unique": self.n_unique,
            "train.precision": precision,
        }

    @property
    def hashes(self) -> dict[str, Any]:
        hashes: dict[str, Any] = {"data": self.dataset.hashes, "model": self.workload.hashes}
        if revisions := self.workload.revisions(self.recipe.optimizer.name):
            hashes["revisions"] = revisions
        return hashes

    def identifying_settings(self, precision: str) -> dict[str, Any]:
        """Return the settings that a result depends on, besides the content of the data.

        Those at their defaults are left out, so that adding a setting to cgjax leaves stored runs their identity.
        """
        of_model = (f"model.{key}" for key in self.workload.family.location_keys)
        locations = {*READING_KEYS, *of_model, *self.cell.settings.paths()} - {"model.name"}
        settings = self.resolved(precision, defaults=False)
        return {key: settings[key] for key in sorted(settings.keys() - locations)}

    def identity(self, precision: str) -> str:
        """Return a hash of everything but the seed that a run's result depends on. Files count by their content."""
        settings = self.identifying_settings(precision)
        if self.workload.family.hashes and "name" in self.workload.family.location_keys:
            del settings["model.name"]
        return hashlib.sha256(json.dumps([settings, self.hashes], sort_keys=True).encode()).hexdigest()[:16]


def prepare(grid: Grid) -> list[PreparedCell]:
    """Prepare each cell. Those with the same data or model share the objects for them, and so their programs."""
    opened, tokenized = cache(open_model), cache(make_workload)

    @cache
    def workload(dataset: Dataset, model: Model, prefix: str, **options: Any) -> Workload:
        return replace(tokenized(dataset, opened(model), prefix), **options)

    # The checks that need only the data come first, as tokenizing takes seconds and may download.
    requests = list(map(Requests().of, (cell.settings for cell in grid.cells)))
    for request in requests:
        request.settings.check_held_out()
    recipes = [_recipe(cell, request) for cell, request in zip(grid.cells, requests, strict=True)]
    prepared = []
    for cell, label, request, recipe in zip(grid.cells, _labels(grid), requests, recipes, strict=True):
        # Only now is it known which family a hub model or a folder is of.
        settings = cell.settings.without(cell.settings.idle_keys([type(opened(cell.settings.model))]))
        batches = {"batch_size": recipe.batch_size, "accumulate": settings.train.accumulate}
        loss = LossOptions(settings.train.label_smoothing, settings.train.teacher_forcing)
        data = request.dataset, settings.model, settings.data.prefix
        work = workload(*data, **batches, eval_limit=settings.data.eval_limit, loss_options=loss)
        if recipe.batch_size > work.max_batch_size:
            raise InputError(
                f"A batch would have {recipe.batch_size:,} examples, and the limit for {settings.model.name} is "
                f"{work.max_batch_size:,}. Lower train.batch_size or train.accumulate."
            )
        if cell.tuned and cell.tune_on not in ("", "loss", *(scores := [metric.name for metric in work.metrics])):
            raise InputError(f"tune_on = '{cell.tune_on}' is no score of these runs. {suggest(cell.tune_on, scores)}")
        prepared.append(PreparedCell(replace(cell, settings=settings), label, request, recipe, work))
    for each in {each.dataset: each for each in prepared if each.dataset.benchmark.fingerprint}.values():
        # The user's measures may fail on some row, which must not first show when a trained run is stored.
        manifest = each.manifest(each.cell.seeds[0])
        _ = manifest.facts, manifest.arrays, manifest.groupings
    return prepared


def data_warnings(cells: list[PreparedCell]) -> list[str]:
    """Return a sentence on each thing in the data that is allowed, but would skew a score."""
    notes = []
    for dataset in dict.fromkeys(cell.dataset for cell in cells):
        notes += [f"{dataset.name}: {dataset.benchmark.note}"] if dataset.benchmark.note else []
        if dataset.removed:
            notes.append(
                f"{dataset.name}: {dataset.removed:,} training rows are also evaluation examples, and were removed "
                "from the pool."
            )
        splits = dataset.splits
        trained = {splits["train"][row].source for row in dataset.pool}
        for split, examples in splits.items():
            if split != "train" and (leaked := [example for example in examples if example.source in trained]):
                kind = "evaluation" if split == "gen" else split
                count, total = (len({example.source for example in own}) for own in (leaked, examples))
                notes.append(
                    f"{count:,} of {total:,} {kind} sources are also "
                    f"in the training pool. The first is in {leaked[0].file}, line {leaked[0].line}."
                )
    for cell in cells:
        if cell.request.settings.seed is not None and len(cell.recipe.pinned_seeds) == 3 and cell.cell.seeds[1:]:
            notes.append("With all four sources of chance pinned, a cell's seeds repeat one run. Launch one seed.")
    return list(dict.fromkeys(notes))


def _recipe(cell: Cell, request: Request) -> Recipe:
    train, dataset, n_unique = cell.settings.train, request.dataset, request.n_unique
    if (needing := train.watching or "Tuning" * bool(cell.tuned)) and "dev" not in dataset.splits:
        raise InputError(
            f"{needing} needs an in-distribution dev set, and {dataset.name} has none. Set data.holdout to "
            "take one from the pool, or data.dev to a file."
        )
    if train.monitor not in ("loss", main := "em" if dataset.is_text else "success"):
        raise InputError(f"train.monitor = '{train.monitor}' has no curve on {dataset.name}. Use '{main}' or 'loss'.")
    batch_size = _measure_manifest(cell, request) if train.batch_size == "all" else train.batch_size * train.accumulate
    updates = train.updates
    if updates is None:
        updates = math.ceil(n_unique * Fraction(str(train.exposure)) / batch_size)
    if updates > MAX_UPDATES:
        raise InputError(
            f"A run would take {updates:,} updates; the limit is {MAX_UPDATES:,}. Lower its exposure or updates."
        )
    first, second = map(float, train.betas.split(","))
    optimizer = Optimizer(train.optimizer, (first, second), train.accumulate)
    same = train.model_dump(
        include={"learning_rate", "schedule", "decay_floor", "weight_decay", "clip", "curve_points"}
    )
    same["warmup"] = math.floor(updates * Fraction(str(train.warmup))) if train.warmup < 1 else train.warmup
    seeds = {Stream.WEIGHTS: train.init_seed, Stream.ORDER: train.order_seed, Stream.DROPOUT: train.dropout_seed}
    pinned = tuple((stream, seed) for stream, seed in seeds.items() if seed is not None)
    same |= train.model_dump(include={"monitor", "restore_best", "curve_spacing"})
    return Recipe(updates, batch_size, patience=train.patience, optimizer=optimizer, pinned_seeds=pinned, **same)


def _measure_manifest(cell: Cell, request: Request) -> int:
    """Return the number of rows in each seed's manifest, which must be the same for a full batch to have one shape."""
    lengths = {len(choose(request.dataset, request.settings, seed).rows) for seed in cell.seeds}
    if len(lengths) > 1:
        raise InputError(
            f"train.batch_size = 'all' needs manifests of one length, and the seeds' have {min(lengths):,} to "
            f"{max(lengths):,} rows. Give the batch size as a number, or fix the length with select.budget."
        )
    return lengths.pop()


def _labels(grid: Grid) -> list[str]:
    flat = [cell.settings.flat() for cell in grid.cells]
    all_keys = dict.fromkeys(key for settings in flat for key in settings)
    keys = [key for key in all_keys if len({settings.get(key) for settings in flat}) > 1] or ["select.n_unique"]
    # Where several designs meet, most keys vary; then each cell names only those that it sets.
    shown = flat if len(keys) <= MAX_LABEL_KEYS else [cell.settings.flat(defaults=False) for cell in grid.cells]
    unset = "whole pool" if "select.n_unique" in keys else "defaults"
    return [
        " ".join(_describe(key, each[key], grid.folder) for key in keys if each.get(key) is not None)
        or cell.name
        or unset
        for cell, each in zip(grid.cells, shown, strict=True)
    ]


def _describe(key: str, value: Any, folder: str | None) -> str:
    section, _, name = key.partition(".")
    shown = f"{value:g}" if isinstance(value, float) else published(value, folder) if is_path(key, value) else value
    return f"{section if name == 'name' else name}={shown}"
