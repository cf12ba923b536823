"""Counts, for each evaluation example, the seeds of a cell that get it right."""

from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from cganalysis.results.examples import is_stored
from cganalysis.results.subset import RunSubset
from cganalysis.stats.estimates import CannotEstimate
from cganalysis.store.metrics import Metric, set_of

KINDS = ("every seed", "some seeds", "no seed")
MAX_OUTPUTS = 3


class Tally:
    """One cell's results by example. `metric` must be 0 or 1 on each, or `CannotEstimate` says why there are none."""

    def __init__(self, cell: RunSubset, metric: Metric) -> None:
        if why := cell.lacks(metric.name) or "only a store has each example's score" * (not is_stored(cell)):
            raise CannotEstimate(why)
        self.title, self._stores = cell.title, {run: cell.sources.store_of[run] for run in cell.done["run"]}
        sets = cell.sources.records[cell.done["run"].iloc[0]]["scores"]
        self._set, score = set_of(metric.name, sets)
        found = [store.example_scores(run, self._set).get(score) for run, store in self._stores.items()]
        if any(each is None or not np.isin(each, (0, 1)).all() for each in found):
            raise CannotEstimate(f"an example is not simply right or wrong by {metric.name}, as it is by em")
        self.set_name = sets[self._set]["set"]
        self.correct = np.array(found) == metric.higher_is_better
        self.seeds, self.right = len(self.correct), self.correct.sum(axis=0)
        self.kinds = np.select([self.right == self.seeds, self.right > 0], KINDS[:2], KINDS[2])

    def counts(self, among: np.ndarray | slice = slice(None)) -> dict[str, int]:
        return {kind: int((self.kinds[among] == kind).sum()) for kind in KINDS}

    @cached_property
    def examples(self) -> pd.DataFrame:
        """Each example's `source`, `target` and `category`."""
        return self._by_seed[0][["source", "target", "category"]]

    def wrong_outputs(self, example: int) -> list[tuple[str, int]]:
        """The most common wrong outputs, with their seeds. An ellipsis marks one that was cut short."""
        wrong = np.flatnonzero(~self.correct[:, example]) if self._outputs else ()
        return Counter(self._outputs[seed][example] for seed in wrong).most_common(MAX_OUTPUTS)

    @cached_property
    def _by_seed(self) -> list[pd.DataFrame]:
        return [store.examples(run, self._set) for run, store in self._stores.items()]

    @cached_property
    def _outputs(self) -> list[list[str]]:
        return [
            [
                text + " \N{HORIZONTAL ELLIPSIS}" * bool(cut)
                for text, cut in zip(own["prediction"], own["cut"], strict=True)
            ]
            for own in self._by_seed
            if "prediction" in own
        ]


def changes(a: Tally, b: Tally) -> np.ndarray:
    """Return each example's share of seeds that are right in `a`, less that in `b`."""
    if a.set_name != b.set_name:
        raise CannotEstimate("the two cells were scored on different examples")
    return a.right / a.seeds - b.right / b.seeds


def expected_by_chance(a: Tally, b: Tally, change: float) -> float:
    """Return how many examples would change by at least this much if the runs were dealt to the cells at random."""
    totals, examples = np.unique(a.right + b.right, return_counts=True)
    in_a = np.arange(a.seeds + 1)[:, None]
    as_large = abs(in_a / a.seeds - (totals - in_a) / b.seeds) >= abs(change) - 1e-9
    return float(
        (scipy.stats.hypergeom.pmf(in_a, a.seeds + b.seeds, totals, a.seeds) * as_large).sum(axis=0) @ examples
    )
