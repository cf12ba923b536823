"""Binds each cell to its data and model, and checks all that can be checked. JAX is not imported yet."""

import hashlib
import json
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from cgjax.data import cogs, files, scan
from cgjax.data.dataset import Dataset
from cgjax.data.tokenizer import subwords, whole_words
from cgjax.engine.recipe import Recipe
from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS, Architecture
from cgjax.models.pretrained import Pretrained
from cgjax.study.grid import Cell, Grid
from cgjax.study.settings import FILE_KEYS, MAX_UPDATES, Data
from cgjax.tasks.seq2seq.corpus import Corpus
from cgjax.tasks.seq2seq.workload import Sets, Workload


@dataclass(frozen=True, eq=False)
class PreparedCell:
    cell: Cell
    label: str
    """The settings that tell it from the grid's other cells."""
    n_unique: int
    recipe: Recipe
    workload: Workload
    pretrained: Pretrained | None

    @property
    def dataset(self) -> Dataset:
        return self.workload.corpus.dataset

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
        return {"data": self.dataset.hashes, "model": self.pretrained.hashes if self.pretrained else {}}

    def identity(self, precision: str) -> str:
        """A hash of everything but the seed that a run's result depends on.

        Files count by their content, not their place. Settings at their defaults are left out, so that
        adding a setting to cgjax leaves stored runs their identity.
        """
        places = {*FILE_KEYS, *(["model.name"] if self.pretrained else [])}
        settings = {key: v for key, v in self.resolved(precision, defaults=False).items() if key not in places}
        return hashlib.sha256(json.dumps([settings, self.hashes], sort_keys=True).encode()).hexdigest()[:16]


def prepare(grid: Grid) -> list[PreparedCell]:
    """Cells with the same data or model share the objects for them, and so their compiled programs."""
    load, pretrained = (cache(_load), cache(lambda name: None if name in PRESETS else Pretrained(name)))

    def dataset(data: Data) -> Dataset:
        return load(data.model_copy(update={"eval_limit": None}))

    @cache
    def tokenized(dataset: Dataset, model: str) -> tuple[Corpus, Architecture]:
        return _tokenize(dataset, model, pretrained(model))

    @cache
    def workload(data: Data, model: str, batch_size: int) -> Workload:
        corpus, arch = tokenized(dataset(data), model)
        return Workload(corpus, arch, batch_size, Sets.of(corpus, data.eval_limit))

    # The checks that need only the data come first, as tokenizing takes seconds and may download.
    sized = [_size(cell, dataset(cell.settings.data)) for cell in grid.cells]
    prepared = []
    for cell, label, (n_unique, recipe) in zip(grid.cells, _labels(grid), sized, strict=True):
        data, model = cell.settings.data, cell.settings.model.name
        work = workload(data, model, recipe.batch_size)
        prepared.append(PreparedCell(cell, label, n_unique, recipe, work, pretrained(model)))
    return prepared


def cautions(cells: list[PreparedCell]) -> list[str]:
    """What is legal in the data, but would skew a score."""
    notes = []
    for corpus in dict.fromkeys(cell.workload.corpus for cell in cells):
        if lost := [example for example, kept in zip(corpus.examples, corpus.writable, strict=True) if not kept]:
            notes.append(
                f"The tokenizer cannot write {len(lost):,} targets, so no output can match them. The first is in "
                f"{lost[0].file}, line {lost[0].line}. A model trained from scratch can write any target."
            )
        splits = corpus.dataset.splits
        trained = {splits["train"][row].source for row in corpus.dataset.pool}
        if leaked := [example for example in splits["gen"] if example.source in trained]:
            notes.append(
                f"{len(leaked):,} of {len(splits['gen']):,} evaluation sources are also in the training pool. The "
                f"first is in {leaked[0].file}, line {leaked[0].line}. If that row is a header, name its columns "
                "source and target."
            )
    return list(dict.fromkeys(notes))


def _load(data: Data) -> Dataset:
    if data.train:
        paths = {"train": data.train, "gen": data.eval, "dev": data.dev, "test": data.test}
        name = data.name or Path(data.train.removesuffix(".gz")).stem
        dataset = files.load(name, {split: Path(path) for split, path in paths.items() if path})
    else:
        dataset = scan.load(data.split) if data.split else cogs.load(data.pool)
    return dataset.holding_out(data.holdout)


def _size(cell: Cell, dataset: Dataset) -> tuple[int, Recipe]:
    data, train = cell.settings.data, cell.settings.train
    n_unique = cell.settings.select.n_unique or dataset.n_unique
    if n_unique > dataset.n_unique:
        pool = f"the '{data.split or data.pool}' pool of {dataset.name}" if not data.train else data.train
        raise InputError(
            f"select.n_unique = {n_unique:,} is more than the {dataset.n_unique:,} distinct examples in {pool}"
            f"{' after data.holdout' if data.holdout else ''}. Use at most {dataset.n_unique}, or leave it out to "
            "take the whole pool."
        )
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
    return n_unique, Recipe(
        updates=updates, **train.model_dump(exclude={"updates", "exposure", "dropout", "precision"})
    )


def _tokenize(dataset: Dataset, model: str, pretrained: Pretrained | None) -> tuple[Corpus, Architecture]:
    if pretrained:
        arch = pretrained.architecture
        tokenizer = subwords(pretrained.file("tokenizer.json"), arch.vocab_size)
    else:
        tokenizer = whole_words(text for split in dataset.splits.values() for row in split for text in row[:2])
        arch = PRESETS[model].with_vocabulary(len(tokenizer.pieces))
    corpus = Corpus.of(dataset, tokenizer)
    corpus.check_lengths(arch.max_length, model)
    return corpus, arch


def _labels(grid: Grid) -> list[str]:
    flat = [cell.settings.flat() for cell in grid.cells]
    keys = [key for key in flat[0] if len({settings[key] for settings in flat}) > 1] or ["select.n_unique"]
    return [
        " ".join(_describe(key, each[key]) for key in keys if each[key] is not None) or "whole pool" for each in flat
    ]


def _describe(key: str, value: Any) -> str:
    section, _, name = key.partition(".")
    shown = f"{value:g}" if isinstance(value, float) else Path(value).name if key in FILE_KEYS else value
    return f"{section if name == 'name' else name}={shown}"
