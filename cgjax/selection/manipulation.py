"""The manipulation check: what a grid's selections achieve, found before any training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.selection.manifest import choose
from cgjax.selection.request import Request
from cgjax.selection.screening import find_band
from cgjax.selection.settings import DESIGN_KEYS, Select

MAX_SEEDS = 5
MAX_VALUE_LENGTH = 40
MEANS = ("coverage", "tail_coverage", "mean_depth", "mean_characters", "typical")


class SelectingCell(NamedTuple):
    label: str
    dataset: Dataset
    settings: Select
    seeds: Sequence[int]
    eval_limit: int | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """The cells that choose their manifests alike."""

    request: Request
    cells: list[SelectingCell]

    @property
    def name(self) -> str:
        """The strategy, and the keys that set it apart."""
        settings = self.request.settings
        words: list[str] = [settings.strategy]
        for key, value in settings.model_dump(exclude_defaults=True).items():
            text = f"{value:g}" if isinstance(value, float) else str(value)
            if len(text) > MAX_VALUE_LENGTH:
                text = text[: MAX_VALUE_LENGTH - 3] + "..."
            if key not in ("strategy", "n_unique", *DESIGN_KEYS):
                words.append(f"{key}={text}")
        return " ".join(words)

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the design achieves, as means over its first few seeds."""
        dataset, settings = self.request.dataset, self.request.settings
        seeds = list(dict.fromkeys(seed for cell in self.cells for seed in cell.seeds))[:MAX_SEEDS]
        summaries = [choose(dataset, settings, seed).summary for seed in seeds]
        band = find_band(self.request) if settings.strategy == "screened" else None
        values = {
            "cells": [cell.label for cell in self.cells],
            "dataset": dataset.name,
            "pool": dataset.n_unique,
            "strategy": settings.strategy,
            "n_unique": self.request.n_unique,
            "seeds": seeds,
            **{key: None if summaries[0][key] is None else fmean(each[key] for each in summaries) for key in MEANS},
            "coverage_ceiling": summaries[0]["coverage_ceiling"],
            "typical_rate": band.typical / settings.draws if band else None,
            "acceptance_rate": band.accepted / settings.draws if band else None,
            "reads_evaluation": settings.reads_evaluation,
        }
        return values | self.power

    @cached_property
    def power(self) -> dict[str, Any]:
        """For `halves`, how large an effect the cell with the fewest runs can find. Other strategies have nothing."""
        candidates = self.request.candidates
        if self.request.settings.strategy != "halves" or candidates is None:
            return {}
        # The statistics load pandas, which a refusal of bad input should not wait for.
        from cganalysis.stats.attribution import STRONG_EFFECT, count_runs_needed, find_detectable_effect

        runs = min(len(cell.seeds) for cell in self.cells)
        examples = max(len(cell.dataset.subset("gen", cell.eval_limit)) for cell in self.cells)
        pairs = len(candidates) * examples
        return {
            "candidates": len(candidates),
            "background": len(candidates.background),
            "evaluation_examples": examples,
            "runs": runs,
            "detectable_effect": find_detectable_effect(runs, pairs),
            "strong_effect": STRONG_EFFECT,
            "runs_for_strong_effect": count_runs_needed(pairs, STRONG_EFFECT),
        }


@dataclass(frozen=True)
class Manipulation:
    """The designs of a grid. Their values are computed when first asked for, so a launch that shows none is quick."""

    designs: list[Design]

    @property
    def warnings(self) -> list[str]:
        settings = [design.request.settings for design in self.designs]
        reading = sorted({each.strategy for each in settings if each.reads_evaluation})
        if not reading:
            return []
        return [
            f"Selection reads the evaluation set ({' and '.join(reading)}): it aims at that set's pair types, so those "
            "runs' scores are not held out. Set select.cover = 'pool' to aim at the pool's own."
        ]

    @property
    def values(self) -> list[dict[str, Any]]:
        """An object for each design. Its gap is to the least coverage of a design with the same pool and N_unique."""
        return [
            design.values | {"coverage_gap": find_coverage_gap(design, peers)}
            for designs in self.group_by_dataset().values()
            for peers in group_by_size(designs).values()
            for design in peers
        ]

    def group_by_dataset(self) -> dict[Dataset, list[Design]]:
        groups = defaultdict(list)
        for design in self.designs:
            groups[design.request.dataset].append(design)
        return groups


def describe(cells: Iterable[tuple[Any, ...]]) -> Manipulation:
    """Group cells by design, and refuse any that is infeasible. Each has the fields of a `SelectingCell`."""
    designs: dict[tuple[Dataset, Select], Design] = {}
    for fields in cells:
        cell = SelectingCell(*fields)
        key = cell.dataset, cell.settings
        if key not in designs:
            try:
                designs[key] = Design(Request(cell.dataset, cell.settings), [])
                if cell.settings.strategy != "random":
                    choose(cell.dataset, cell.settings, cell.seeds[0])
            except InputError as error:
                raise InputError(f"The cell '{cell.label}' is infeasible. {error}") from None
        designs[key].cells.append(cell)
    return Manipulation([design for design in designs.values() if _is_worth_showing(design.request)])


def _is_worth_showing(request: Request) -> bool:
    takes_whole_pool = request.n_unique == request.dataset.n_unique and request.candidates is None
    return request.dataset.is_text and not takes_whole_pool


def group_by_size(designs: list[Design]) -> dict[int, list[Design]]:
    sizes = sorted({design.request.n_unique for design in designs})
    return {size: [design for design in designs if design.request.n_unique == size] for size in sizes}


def find_coverage_gap(design: Design, peers: list[Design]) -> float | None:
    """Return how far a design's coverage is above the least among its peers."""
    if len(peers) < 2 or design.values["coverage"] is None:
        return None
    return design.values["coverage"] - min(peer.values["coverage"] for peer in peers)
