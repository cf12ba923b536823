"""A run's manifest, and what is stored about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from cgjax.data.dataset import Dataset
from cgjax.fairness.check import label_gen
from cgjax.selection import farthest
from cgjax.selection.request import Request, Rows, find_first_places
from cgjax.selection.settings import Select
from cgjax.selection.strategies import STRATEGIES
from cgjax.streams import Stream, permutation


@dataclass(frozen=True, eq=False)
class Manifest:
    """The rows that a run trains on. Everything else about them is computed when it is first asked for."""

    request: Request
    rows: Rows
    """Sorted, with repeats."""
    included: Bool[np.ndarray, " candidate"] | None = None
    """Which of the request's candidates it holds, if there are any."""

    @cached_property
    def distinct(self) -> Rows:
        return self.rows[self.request.find_first_occurrences(self.rows)]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The facts that are quick enough to compute before a launch."""
        return {}

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The numbers that are stored with a run."""
        return farthest.measure_radius(self.request.dataset, self.distinct)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are stored with a run, as `manifest_NAME`."""
        return farthest.measure_nearest(self.request.dataset, self.distinct)

    @cached_property
    def groupings(self) -> dict[str, dict[str, np.ndarray]]:
        """For an evaluation split and a grouping's name, a label for each of the split's rows."""
        return {}


class TextManifest(Manifest):
    """A manifest of examples that have atoms, pairs and a depth."""

    @cached_property
    def pair_counts(self) -> Int[np.ndarray, " pair_type"]:
        return self.request.count_pairs(self.distinct)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The coverage, and means over the distinct examples."""
        request, rows = self.request, self.distinct
        measures = request.dataset.measures("train")
        return {
            "coverage": _find_fraction_held(self.pair_counts[request.dataset.reference]),
            "coverage_ceiling": _find_fraction_held(request.frequency[request.dataset.reference]),
            "tail_coverage": _find_fraction_held(self.pair_counts[request.tail]),
            "pair_types": int(np.count_nonzero(self.pair_counts)),
            "mean_depth": float(measures.depth[rows].mean()),
            "mean_characters": float(measures.characters[rows].mean()),
            "typical": bool(request.is_typical(rows)),
            "reads_evaluation": request.settings.reads_evaluation,
        }

    @cached_property
    def facts(self) -> dict[str, Any]:
        # The statistics load pandas and SciPy, which a refusal of bad input should not wait for.
        from cganalysis.stats.signatures import PAPER, Manifests

        rows, measures = self.distinct, self.request.dataset.measures("train")
        return self.summary | {
            "atom_types": len(np.unique(measures.atoms[rows].indices)),
            "templates": len(np.unique(measures.template[rows])),
            "signatures": int(Manifests([self._measures]).signatures(PAPER)[0]),
            "mean_length": float(measures.length[rows].mean()),
            **super().facts,
        }

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self._measures | super().arrays
        if self.included is not None:
            arrays["candidates"] = self.included.astype(np.uint8)
        return arrays

    @cached_property
    def _measures(self) -> dict[str, np.ndarray]:
        measures = self.request.dataset.measures("train")
        columns = {
            "atoms": measures.source_atoms,
            "pairs": np.diff(measures.pairs.indptr),
            "depth": measures.depth,
            "length": measures.length,
            "template": measures.template,
            "benchmark_atoms": np.diff(measures.atoms.indptr),
            "source_length": measures.source_length,
            "target_atoms": measures.target_atoms,
            "characters": measures.characters,
        }
        return {name: values[self.rows].astype(np.int32) for name, values in columns.items()}

    @cached_property
    def groupings(self) -> dict[str, dict[str, np.ndarray]]:
        dataset = self.request.dataset
        groupings = {split: {"partition": self._partition(split)} for split in dataset.splits if split != "train"}
        groupings["gen"] |= label_gen(dataset, self.distinct)
        return groupings

    def _partition(self, split: str) -> np.ndarray:
        """Label each row of an evaluation split by how far it is from the manifest."""
        train, measures = self.request.dataset.measures("train"), self.request.dataset.measures(split)
        pairs = np.diff(measures.pairs.indptr)
        seen = measures.pairs @ np.sign(self.pair_counts)
        deeper = measures.depth > train.depth[self.distinct].max()
        return np.select([deeper, seen == pairs, 2 * seen >= pairs], ["depth_ood", "iid", "near_ood"], "far_ood")


def choose(dataset: Dataset, settings: Select, seed: int) -> Manifest:
    """Choose a seed's manifest. `select.seed`, if it is set, takes the place of `seed`."""
    request = Request(dataset, settings)
    if settings.seed is not None:
        seed = settings.seed
    if request.candidates is not None:
        goal = request.goal if settings.strategy == "greedy" else np.zeros(0, int)
        included = request.candidates.draw(settings, seed, goal)
        return TextManifest(request, request.candidates.find_rows(included), included)
    rows = np.sort(_fill(request, seed))
    return TextManifest(request, rows) if dataset.is_text else Manifest(request, rows)


def _fill(request: Request, seed: int) -> Rows:
    """Take the required rows, the strategy's picks, and then rows of the shuffled pool, up to N_unique examples.

    Examples that the pool repeats thus keep their proportion, and a seed's smaller random manifests nest in its larger.
    """
    dataset, settings, size = request.dataset, request.settings, request.n_unique
    picks = STRATEGIES[settings.strategy](request, seed)
    order = np.concatenate([dataset.required, picks, request.shuffle_pool(seed)])
    order = order[find_first_places(order, len(dataset.splits["train"]))]
    firsts = request.find_first_occurrences(order)
    if settings.budget:
        # Which examples get one repeat more is left to chance, not to the order of the picks.
        examples = np.sort(order[firsts[:size]])
        return np.resize(examples[permutation(size, seed, Stream.MANIFEST, 1)], settings.budget)
    return order[: firsts[size]] if size < len(firsts) else order


def _find_fraction_held(pair_counts: Int[np.ndarray, " pair_type"]) -> float | None:
    return int(np.count_nonzero(pair_counts)) / len(pair_counts) if len(pair_counts) else None
