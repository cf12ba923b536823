"""Which examples are unstable between seeds, what the wrong seeds write, and which change most between two cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from cganalysis.analyses.blocks import Block, Section, Table
from cganalysis.analyses.specs import Items
from cganalysis.analyses.values import Value
from cganalysis.results.examples import is_stored
from cganalysis.results.grouping import split_cells, split_data_sets
from cganalysis.results.measured import explain_missing, find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import clipped, counted, natural_order
from cganalysis.stats import NotEstimable
from cganalysis.stats.estimates import CannotEstimate, estimator
from cganalysis.store.metrics import Metric, set_of

KINDS = ("every seed", "some seeds", "no seed")
MAX_OUTPUTS = 3


class Tally:
    """One cell's results by example. `metric` must be 0 or 1 on each, or `CannotEstimate` says why there are none."""

    def __init__(self, cell: Runs, metric: Metric) -> None:
        if why := explain_missing(cell, metric.name) or "only a store has each example's score" * (not is_stored(cell)):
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


TITLE = "Which examples are unstable"
SHOWN, LONGEST_TEXT, MAX_CATEGORIES, MAX_UNFOLDED = 6, 300, 100, 25


def sections(spec: Items, runs: Runs) -> Iterator[Section]:
    if not (spec.of and spec.against):
        for each in split_data_sets(runs):
            yield analyse(each, best_first(split_cells(each), each.metric(spec.metric)), each.metric(spec.metric))
        return
    chosen = [set(runs.select(side).frame["cell"]) for side in (spec.of, spec.against)]
    cells = [cell for side in chosen for cell in split_cells(runs) if set(cell.frame["cell"]) == side]
    if len(cells) == 2:
        yield analyse(runs, cells, runs.metric(spec.metric))
    else:
        yield Section(runs, TITLE, [f"The comparison is {NotEstimable('`of` and `against` must each be one cell')}."])


def stability(runs: Runs, cells: Sequence[Runs]) -> Iterator[Section]:
    """The section that a report shows unasked, where the cells have several seeds and a score that is 0 or 1."""
    metric = runs.metric(find_main_metric(runs) if explain_missing(runs, "sem") else "sem")
    if cells := best_first([cell for cell in cells if len(cell.done) > 1], metric):
        section = analyse(runs, cells, metric)
        yield from [Section(runs, TITLE, blocks=[*section.findings, *section.blocks])] * bool(section.blocks)


def analyse(runs: Runs, cells: Sequence[Runs], metric: Metric, shown: int = SHOWN) -> Section:
    """Counts for every cell, the examples of the first, and the changes from the last to the first.

    The section's data is a function that lists every example, which takes a while.
    """
    found = [estimator(Tally)(cell, metric) for cell in cells] or [NotEstimable(explain_missing(runs, metric.name))]
    if not (tallies := [tally for tally in found if tally]):
        return Section(runs, TITLE, [f"The tally of examples is {found[0]}."], data=lambda: found[0])
    first, last = tallies[0], tallies[-1]
    where, counts = f" of “{first.title}”" * bool(first.title), first.counts()
    finding = (
        f"Of {counted(len(first.right), 'example')}, all {first.seeds} seeds{where} get {counts[KINDS[0]]:,} right, "
        f"none gets {counts[KINDS[2]]:,}, and they disagree on {counts[KINDS[1]]:,}."
    )
    rows = [{"cell": each.title or "all", "seeds": each.seeds} | each.counts() for each in tallies]
    blocks: list[Block] = [Table("stability", f"Examples by which seeds get them right, by {metric.label}.", rows)]
    if len(rows := _by_category(first)[:MAX_CATEGORIES]) > 1:
        blocks.append(Table("stability-by-category", f"The same{where}, by category.", rows, len(rows) > MAX_UNFOLDED))
    evenness = np.argsort(abs(first.right - first.seeds / 2), kind="stable")
    lists = {
        "unstable": (f"The examples on which the seeds{where} disagree most", evenness, KINDS[1]),
        "never-right": (f"Examples that no seed{where} gets right", np.arange(len(first.right)), KINDS[2]),
    }
    for name, (caption, order, kind) in lists.items():
        if rows := [_row(first, at) for at in order[first.kinds[order] == kind][:shown]]:
            blocks.append(Table(name, f"{caption}, with the most common wrong outputs.", rows))
    if last is not first:
        blocks.append(_changed(first, last, shown))
    return Section(runs, TITLE, [finding], blocks, data=lambda: _listed(tallies))


def best_first(cells: Sequence[Runs], metric: Metric) -> list[Runs]:
    scored = [cell for cell in cells if not explain_missing(cell, metric.name)]
    return sorted(scored, key=lambda cell: -metric.oriented(cell.values(metric.name).mean()))


def _by_category(tally: Tally) -> list[dict[str, Any]]:
    """The categories with the most unstable examples come first."""
    places = tally.examples.groupby("category").indices
    rows: list[dict[str, Any]] = [
        {"category": name or "(none)"} | tally.counts(np.array(own)) for name, own in places.items()
    ]
    return sorted(rows, key=lambda row: (-row[KINDS[1]], natural_order(row["category"])))


def _texts(tally: Tally, example: int) -> dict[str, Any]:
    source, target, category = tally.examples.iloc[example]
    texts = ({"category": category} if category else {}) | {"input": source, "gold": target}
    return {name: clipped(text, LONGEST_TEXT) for name, text in texts.items()}


def _row(tally: Tally, example: int) -> dict[str, Any]:
    outputs = [f"{clipped(text, LONGEST_TEXT)} ({seeds})" for text, seeds in tally.wrong_outputs(example)]
    row = _texts(tally, example) | {"right": f"{tally.right[example]} of {tally.seeds}"}
    return row | ({"wrong outputs (seeds)": " \N{MIDDLE DOT} ".join(outputs)} if outputs else {})


def _changed(a: Tally, b: Tally, shown: int) -> Block:
    if isinstance(found := estimator(changes)(a, b), NotEstimable):
        return f"The change between “{a.title}” and “{b.title}” is {found}."
    if not len(order := [at for at in np.argsort(-abs(found), kind="stable")[:shown] if found[at]]):
        return f"No example changes between “{a.title}” and “{b.title}”."
    rows = [
        _texts(a, at)
        | {f"right in {each.title}": f"{each.right[at]} of {each.seeds}" for each in (a, b)}
        | {"change": Value(found[at], percent=True, signed=True, digits=0)}
        for at in order
    ]
    least = abs(found[order[-1]])
    caption = (
        f"The examples that change most between “{a.title}” and “{b.title}”. Of all, "
        f"{(abs(found) >= least - 1e-9).sum():,} change by {100 * least:.0f} points or more, where chance alone would "
        f"give {expected_by_chance(a, b, least):,.1f}."
    )
    return Table("changed", caption, rows)


def _listed(tallies: Sequence[Tally]) -> dict[str, Any]:
    cells = [
        {"cell": tally.title, "seeds": tally.seeds, "counts": tally.counts(), "categories": _by_category(tally)}
        | {
            "examples": [
                example | {"right": tally.right[at], "wrong_outputs": dict(tally.wrong_outputs(at))}
                for at, example in enumerate(tally.examples.to_dict("records"))
            ]
        }
        for tally in tallies
    ]
    return {"cells": cells} | ({"changes": estimator(changes)(tallies[0], tallies[-1])} if tallies[1:] else {})
