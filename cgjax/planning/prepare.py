"""Binds each cell to its data and model, and checks all that can be checked. JAX is not imported yet."""

import hashlib
import json
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from cgjax.config.grid import Cell, Grid
from cgjax.config.settings import MAX_UPDATES
from cgjax.data.dataset import Dataset
from cgjax.engine.recipe import Recipe
from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.families import FAMILIES
from cgjax.models.settings import Model
from cgjax.models.source import ModelSource
from cgjax.planning.requests import Requests
from cgjax.selection.manifest import Manifest, choose
from cgjax.selection.request import Request
from cgjax.tasks.imitation.workload import ImitationWorkload
from cgjax.tasks.masked.workload import MaskedWorkload
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Sets, Workload
from cgjax.text.corpus import Corpus

MOST_LABEL_KEYS = 4


@dataclass(frozen=True, eq=False)
class PreparedCell:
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
        """As set, or else as the number of updates implies."""
        given = self.cell.settings.train.exposure
        return self.recipe.updates * self.recipe.batch_size / self.n_unique if given is None else given

    def resolved(self, precision: str, *, defaults: bool = True) -> dict[str, Any]:
        """The settings, with nothing left to depend on the machine or the pool."""
        return self.cell.settings.flat(defaults=defaults) | {
            "select.n_unique": self.n_unique,
            "train.precision": precision,
        }

    @property
    def hashes(self) -> dict[str, Any]:
        return {"data": self.dataset.hashes, "model": self.workload.hashes}

    def decisive(self, precision: str) -> dict[str, Any]:
        """The settings that a result depends on, besides the content of the data.

        Those at their defaults are left out, so that adding a setting to cgjax leaves stored runs their identity.
        """
        places = {"data.official", "data.encoding", "model.image_encoder", *self.cell.settings.paths()} - {"model.name"}
        settings = self.resolved(precision, defaults=False)
        return {key: settings[key] for key in sorted(settings.keys() - places)}

    def identity(self, precision: str) -> str:
        """A hash of everything but the seed that a run's result depends on. Files count by their content."""
        settings = self.decisive(precision)
        if self.workload.hashes and self.dataset.is_text:
            del settings["model.name"]
        return hashlib.sha256(json.dumps([settings, self.hashes], sort_keys=True).encode()).hexdigest()[:16]


def prepare(grid: Grid) -> list[PreparedCell]:
    """Cells with the same data or model share the objects for them, and so their compiled programs."""
    source = cache(ModelSource)

    @cache
    def tokenized(dataset: Dataset, model: Model) -> tuple[Corpus, Architecture]:
        texts = (text for split in dataset.splits.values() for row in split for text in row[:2])
        tokenizer, arch = source(model).fit(texts, dataset.benchmark.escapes)
        corpus = Corpus.of(dataset, tokenizer)
        corpus.check_lengths(arch.max_length, model.name)
        return corpus, arch

    @cache
    def workload(dataset: Dataset, model: Model, batch_size: int, limit: int | None) -> Workload:
        _check_suited(dataset, model)
        if not dataset.is_text:
            return ImitationWorkload(dataset, model, batch_size, limit)
        if not source(model).checkpoint and source(model).fit(())[1].decoder_layers == 0:
            return MaskedWorkload.of(dataset, source(model), batch_size, limit)
        corpus, arch = tokenized(dataset, model)
        return Seq2SeqWorkload(corpus, arch, batch_size, Sets.of(corpus.dataset, limit), source(model))

    # The checks that need only the data come first, as tokenizing takes seconds and may download.
    requests = list(map(Requests().of, (cell.settings for cell in grid.cells)))
    recipes = [_recipe(cell, request) for cell, request in zip(grid.cells, requests, strict=True)]
    prepared = []
    for cell, label, request, recipe in zip(grid.cells, _labels(grid), requests, recipes, strict=True):
        work = workload(request.dataset, cell.settings.model, recipe.batch_size, cell.settings.data.eval_limit)
        prepared.append(PreparedCell(cell, label, request, recipe, work))
    return prepared


def data_warnings(cells: list[PreparedCell]) -> list[str]:
    """What is legal in the data, but would skew a score."""
    notes = [note for workload in dict.fromkeys(cell.workload for cell in cells) for note in workload.warnings()]
    for dataset in dict.fromkeys(cell.dataset for cell in cells):
        notes += [f"{dataset.name}: {dataset.benchmark.note}"] if dataset.benchmark.note else []
        splits = dataset.splits
        trained = {splits["train"][row].source for row in dataset.pool}
        for split, examples in splits.items():
            if split != "train" and (leaked := [example for example in examples if example.source in trained]):
                kind = "evaluation" if split == "gen" else split
                notes.append(
                    f"{len(leaked):,} of {len(examples):,} {kind} sources are also "
                    f"in the training pool. The first is in {leaked[0].file}, line {leaked[0].line}. If that row is a "
                    "header, name its columns source and target."
                )
    return list(dict.fromkeys(notes))


def _check_suited(dataset: Dataset, model: Model) -> None:
    if dataset.is_text and model.name in FAMILIES:
        raise InputError(
            f"model.name = '{model.name}' is a policy, and {dataset.name} is text. Set data.name to tabletop, or name "
            "a model of text."
        )
    if not dataset.is_text and model.name not in FAMILIES:
        raise InputError(
            f"model.name = '{model.name}' is a model of text, and {dataset.name} needs a policy. Use one of "
            f"{', '.join(FAMILIES)}, or launch the grids of text apart."
        )


def _recipe(cell: Cell, request: Request) -> Recipe:
    train, dataset, n_unique = cell.settings.train, request.dataset, request.n_unique
    if train.patience and "dev" not in dataset.splits:
        raise InputError(
            f"train.patience needs an in-distribution dev set, and {dataset.name} has none. Set data.holdout to "
            "take one from the pool, or data.dev to a file."
        )
    updates = train.updates
    if updates is None:
        updates = math.ceil(n_unique * Fraction(str(train.exposure)) / train.batch_size)
    if updates > MAX_UPDATES:
        raise InputError(
            f"A run would take {updates:,} updates; the limit is {MAX_UPDATES:,}. Lower its exposure or updates."
        )
    return Recipe(updates=updates, **train.model_dump(exclude={"updates", "exposure", "dropout", "precision"}))


def _labels(grid: Grid) -> list[str]:
    flat = [cell.settings.flat() for cell in grid.cells]
    keys = [key for key in flat[0] if len({settings[key] for settings in flat}) > 1] or ["select.n_unique"]
    # Where several designs meet, most keys vary; then each cell names only those that it sets.
    shown = flat if len(keys) <= MOST_LABEL_KEYS else [cell.settings.flat(defaults=False) for cell in grid.cells]
    unset = "whole pool" if "select.n_unique" in keys else "defaults"
    return [
        " ".join(_describe(key, each[key]) for key in keys if each.get(key) is not None) or cell.name or unset
        for cell, each in zip(grid.cells, shown, strict=True)
    ]


def _describe(key: str, value: Any) -> str:
    section, _, name = key.partition(".")
    shown = f"{value:g}" if isinstance(value, float) else Path(value).name if Path(str(value)).is_absolute() else value
    return f"{section if name == 'name' else name}={shown}"
