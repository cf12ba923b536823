"""Which examples are unstable between seeds, what the wrong seeds write, and which change most between two cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from cganalysis.analyses.blocks import Block, Section, Table
from cganalysis.analyses.specs import Items
from cganalysis.analyses.values import Value
from cganalysis.results.examples import is_stored
from cganalysis.results.grouping import split_cells, split_data_sets
from cganalysis.results.measured import explain_missing, find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import natural_order, pluralize, truncate
from cganalysis.stats import NotEstimable
from cganalysis.stats.estimates import CannotEstimate, estimator
from cganalysis.store.metrics import Metric, split_column

EVERY_SEED, SOME_SEEDS, NO_SEED = "every seed", "some seeds", "no seed"
TITLE = "Which examples are unstable"
SHOWN = 6
MAX_OUTPUTS = 3
MAX_CHARACTERS = 300
MAX_CATEGORIES = 100
MAX_UNFOLDED = 25


class Tally:
    """One cell's results by example. `metric` must be 0 or 1 on each, or `CannotEstimate` says why there are none."""

    def __init__(self, cell: Runs, metric: Metric) -> None:
        why = explain_missing(cell, metric.name)
        if why or not is_stored(cell):
            raise CannotEstimate(why or "only a store has each example's score")
        self.title, self._stores = cell.title, {run: cell.sources.store_of[run] for run in cell.done["run"]}
        sets = cell.sources.records[cell.done["run"].iloc[0]]["scores"]
        self._set, score = split_column(metric.name, sets)
        found = [store.example_score(run, score, self._set) for run, store in self._stores.items()]
        if any(each is None or not np.isin(each, (0, 1)).all() for each in found):
            raise CannotEstimate(f"an example is not simply right or wrong by {metric.name}, as it is by em")
        self.set_name = sets[self._set]["set"]
        self.correct = np.array(found) == metric.higher_is_better
        self.seeds, self.right = len(self.correct), self.correct.sum(axis=0)
        self.kinds = np.select([self.right == self.seeds, self.right > 0], [EVERY_SEED, SOME_SEEDS], NO_SEED)

    def counts(self, among: np.ndarray | slice = slice(None)) -> dict[str, int]:
        return {kind: int((self.kinds[among] == kind).sum()) for kind in (EVERY_SEED, SOME_SEEDS, NO_SEED)}

    @cached_property
    def examples(self) -> pd.DataFrame:
        """Each example's `source`, `target` and `category`."""
        return next(iter(self._stores.values())).texts(self.set_name)

    def wrong_outputs(self, example: int) -> list[tuple[str, int]]:
        """The most common wrong outputs, with their seeds. An ellipsis marks one that was cut short."""
        wrong = np.flatnonzero(~self.correct[:, example]) if self._outputs else ()
        return Counter(self._outputs[seed][example] for seed in wrong).most_common(MAX_OUTPUTS)

    @cached_property
    def _outputs(self) -> list[list[str]]:
        """Each seed's output for each example. It is empty for a model that writes no text."""
        by_seed = []
        for run, store in self._stores.items():
            outputs = store.predictions(run, self._set)
            if not outputs:
                return []
            cut = store.example_score(run, "cut", self._set)
            for example in np.flatnonzero([] if cut is None else cut):
                outputs[example] += " \N{HORIZONTAL ELLIPSIS}"
            by_seed.append(outputs)
        return by_seed


def measure_changes(a: Tally, b: Tally) -> np.ndarray:
    """Return each example's fraction of seeds that are right in `a`, minus that in `b`."""
    if a.set_name != b.set_name:
        raise CannotEstimate("the two cells were scored on different examples")
    return a.right / a.seeds - b.right / b.seeds


def expected_by_chance(a: Tally, b: Tally, change: float) -> float:
    """Return how many examples would change by at least this much if the runs were dealt to the cells at random."""
    totals, examples = np.unique(a.right + b.right, return_counts=True)
    in_a = np.arange(a.seeds + 1)[:, None]
    as_large = abs(in_a / a.seeds - (totals - in_a) / b.seeds) >= abs(change) - 1e-9
    log_ways = _log_binomial(a.seeds, in_a) + _log_binomial(b.seeds, totals - in_a)
    hypergeometric = np.exp(log_ways - _log_binomial(a.seeds + b.seeds, totals))
    return float((hypergeometric * as_large).sum(axis=0) @ examples)


def _log_binomial(n: int, k: np.ndarray) -> np.ndarray:
    """Return the logarithm of n choose k, which is minus infinity where k is out of range."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def sections(spec: Items, runs: Runs) -> Iterator[Section]:
    if not (spec.of and spec.against):
        for each in split_data_sets(runs):
            yield analyse(each, rank_cells(split_cells(each), each.metric(spec.metric)), each.metric(spec.metric))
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
    section = analyse(runs, rank_cells([cell for cell in cells if len(cell.done) > 1], metric), metric)
    if section.blocks:
        yield Section(runs, TITLE, blocks=[*section.findings, *section.blocks])


def analyse(runs: Runs, cells: Sequence[Runs], metric: Metric, shown: int = SHOWN) -> Section:
    """Counts for every cell, the examples of the first, and the changes from the last to the first.

    The section's data is a function that lists every example, which takes a while.
    """
    found = [estimator(Tally)(cell, metric) for cell in cells] or [NotEstimable(explain_missing(runs, metric.name))]
    tallies = [tally for tally in found if tally]
    if not tallies:
        return Section(runs, TITLE, [f"The tally of examples is {found[0]}."], data=lambda: found[0])
    first, last = tallies[0], tallies[-1]
    where = f" of “{first.title}”" if first.title else ""
    counts = first.counts()
    finding = (
        f"Of {pluralize(len(first.right), 'example')}, all {first.seeds} seeds{where} get {counts[EVERY_SEED]:,} "
        f"right, none gets {counts[NO_SEED]:,}, and they disagree on {counts[SOME_SEEDS]:,}."
    )
    rows = [{"cell": each.title or "all", "seeds": each.seeds} | each.counts() for each in tallies]
    blocks: list[Block] = [Table("stability", f"Examples by which seeds get them right, by {metric.label}.", rows)]
    rows = _count_by_category(first)[:MAX_CATEGORIES]
    if len(rows) > 1:
        blocks.append(Table("stability-by-category", f"The same{where}, by category.", rows, len(rows) > MAX_UNFOLDED))
    most_disputed_first = np.argsort(abs(first.right - first.seeds / 2), kind="stable")
    lists = {
        "unstable": (f"The examples on which the seeds{where} disagree most", most_disputed_first, SOME_SEEDS),
        "never-right": (f"Examples that no seed{where} gets right", np.arange(len(first.right)), NO_SEED),
    }
    for name, (caption, order, kind) in lists.items():
        rows = [_tabulate_example(first, example) for example in order[first.kinds[order] == kind][:shown]]
        if rows:
            blocks.append(Table(name, f"{caption}, with the most common wrong outputs.", rows))
    if last is not first:
        blocks.append(_tabulate_changes(first, last, shown))
    return Section(runs, TITLE, [finding], blocks, data=lambda: _list_everything(tallies))


def rank_cells(cells: Sequence[Runs], metric: Metric) -> list[Runs]:
    scored = [cell for cell in cells if not explain_missing(cell, metric.name)]
    return sorted(scored, key=lambda cell: -metric.oriented(cell.values(metric.name).mean()))


def _count_by_category(tally: Tally) -> list[dict[str, Any]]:
    """The categories with the most unstable examples come first."""
    places = tally.examples.groupby("category").indices
    rows: list[dict[str, Any]] = [
        {"category": name or "(none)"} | tally.counts(np.array(own)) for name, own in places.items()
    ]
    return sorted(rows, key=lambda row: (-row[SOME_SEEDS], natural_order(row["category"])))


def _get_texts(tally: Tally, example: int) -> dict[str, Any]:
    source, target, category = tally.examples.iloc[example]
    texts = ({"category": category} if category else {}) | {"input": source, "gold": target}
    return {name: truncate(text, MAX_CHARACTERS) for name, text in texts.items()}


def _tabulate_example(tally: Tally, example: int) -> dict[str, Any]:
    outputs = [f"{truncate(text, MAX_CHARACTERS)} ({seeds})" for text, seeds in tally.wrong_outputs(example)]
    row = _get_texts(tally, example) | {"right": f"{tally.right[example]} of {tally.seeds}"}
    return row | ({"wrong outputs (seeds)": " \N{MIDDLE DOT} ".join(outputs)} if outputs else {})


def _tabulate_changes(a: Tally, b: Tally, shown: int) -> Block:
    found = estimator(measure_changes)(a, b)
    if isinstance(found, NotEstimable):
        return f"The change between “{a.title}” and “{b.title}” is {found}."
    order = [at for at in np.argsort(-abs(found), kind="stable")[:shown] if found[at]]
    if not order:
        return f"No example changes between “{a.title}” and “{b.title}”."
    rows = [
        _get_texts(a, at)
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


def _list_everything(tallies: Sequence[Tally]) -> dict[str, Any]:
    cells = []
    for tally in tallies:
        examples = [
            example | {"right": tally.right[at], "wrong_outputs": dict(tally.wrong_outputs(at))}
            for at, example in enumerate(tally.examples.to_dict("records"))
        ]
        about = {"cell": tally.title, "seeds": tally.seeds, "counts": tally.counts()}
        cells.append(about | {"categories": _count_by_category(tally), "examples": examples})
    if len(tallies) == 1:
        return {"cells": cells}
    return {"cells": cells, "changes": estimator(measure_changes)(tallies[0], tallies[-1])}
