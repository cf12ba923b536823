"""The manipulation check: what a grid's selections achieve, found before any training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.selection.manifest import choose
from cgjax.selection.request import Request
from cgjax.selection.screening import band
from cgjax.selection.settings import Select

MAX_SEEDS = 5
MEANS = ("coverage", "tail_coverage", "mean_depth", "mean_characters", "typical")


@dataclass(frozen=True, eq=False)
class Design:
    """The cells that choose their manifests alike."""

    request: Request
    labels: list[str]
    seeds: list[int]

    @property
    def name(self) -> str:
        keys = self.request.settings.model_dump(exclude_defaults=True, exclude={"strategy", "n_unique"})
        shown = (f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in keys.items())
        return " ".join([self.request.settings.strategy, *shown])

    @cached_property
    def values(self) -> dict[str, Any]:
        dataset, settings = self.request.dataset, self.request.settings
        seeds = self.seeds[:MAX_SEEDS]
        summaries = [choose(dataset, settings, seed).summary for seed in seeds]
        screen = band(self.request) if settings.strategy == "screened" else None
        return {
            "cells": self.labels,
            "dataset": dataset.name,
            "pool": dataset.n_unique,
            "strategy": settings.strategy,
            "n_unique": self.request.n_unique,
            "seeds": seeds,
            **{key: None if summaries[0][key] is None else fmean(each[key] for each in summaries) for key in MEANS},
            "coverage_ceiling": summaries[0]["coverage_ceiling"],
            "typical_rate": screen.typical / settings.draws if screen else None,
            "acceptance_rate": screen.accepted / settings.draws if screen else None,
            "reads_evaluation": settings.reads_evaluation,
        }


@dataclass(frozen=True)
class Manipulation:
    """The designs of a grid. Their values are computed when first asked for, so a launch that shows none is quick."""

    designs: list[Design]

    @property
    def warnings(self) -> list[str]:
        reading = [design for design in self.designs if design.request.settings.reads_evaluation]
        if not reading:
            return []
        strategies = " and ".join(sorted({design.request.settings.strategy for design in reading}))
        return [
            f"Selection reads the evaluation set ({strategies}): it aims at that set's pair types, so those runs' "
            "scores are not held out. Set select.cover = 'pool' to aim at the pool's own."
        ]

    @property
    def values(self) -> list[dict[str, Any]]:
        """An object for each design. Its gap is to the least coverage of a design with the same pool and N_unique."""
        return [
            design.values | {"coverage_gap": coverage_gap(design, peers)}
            for designs in self.by_dataset().values()
            for peers in by_size(designs).values()
            for design in peers
        ]

    def by_dataset(self) -> dict[Dataset, list[Design]]:
        found: dict[Dataset, list[Design]] = {}
        for design in self.designs:
            found.setdefault(design.request.dataset, []).append(design)
        return found


def describe(cells: Iterable[tuple[str, Dataset, Select, Sequence[int]]]) -> Manipulation:
    """Group cells by design, and refuse any that is infeasible. A cell is its label, data, `[select]` and seeds."""
    designs: dict[tuple[Dataset, Select], Design] = {}
    for label, dataset, settings, seeds in cells:
        if (dataset, settings) not in designs:
            try:
                designs[dataset, settings] = Design(Request(dataset, settings), [], [])
                if settings.strategy != "random":
                    choose(dataset, settings, seeds[0])
            except InputError as error:
                raise InputError(f"The cell '{label}' is infeasible. {error}") from None
        design = designs[dataset, settings]
        design.labels.append(label)
        design.seeds[:] = dict.fromkeys([*design.seeds, *seeds])
    texts = [each for each in designs.values() if each.request.dataset.is_text]
    return Manipulation([each for each in texts if each.request.n_unique < each.request.dataset.n_unique])


def by_size(designs: list[Design]) -> dict[int, list[Design]]:
    sizes = sorted({design.request.n_unique for design in designs})
    return {size: [design for design in designs if design.request.n_unique == size] for size in sizes}


def coverage_gap(design: Design, peers: list[Design]) -> float | None:
    """Return how far a design's coverage is above the least among its peers."""
    if len(peers) < 2 or design.values["coverage"] is None:
        return None
    return design.values["coverage"] - min(peer.values["coverage"] for peer in peers)
