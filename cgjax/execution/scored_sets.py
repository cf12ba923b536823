"""Checks that a launch's scores will mean what their names say. JAX is not imported."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cganalysis.store import layout
from cgjax.data.dataset import Dataset
from cgjax.data.settings import is_code
from cgjax.errors import InputError
from cgjax.planning.prepare import PreparedCell
from cgjax.store.merge import evaluated_set
from cgjax.store.writer import StoreWriter, set_name

TOLERATED_FRACTION = 0.05
"""Of a scored set's examples in the dev set. Separate samples of real data often share a few."""


class DevOverlap(NamedTuple):
    """The examples that a scored set shares with the dev set, where that set makes a choice."""

    chooser: str
    """What makes the choice: tuning, or the key that watches the dev set."""
    split: str
    dataset: Dataset
    shared: int

    @property
    def is_serious(self) -> bool:
        scored, dev = self.dataset.splits[self.split], self.dataset.splits["dev"]
        return self.shared > TOLERATED_FRACTION * len(scored) or self.shared > len(dev) / 2

    def __str__(self) -> str:
        scored, dev = self.dataset.splits[self.split], self.dataset.splits["dev"]
        return (
            f"{self.chooser} chooses by the dev set ({dev[0].file}), which holds {self.shared:,} of the "
            f"{len(scored):,} examples of {scored[0].file}. Scores on those examples are not held out."
        )


def check_dev(cells: Sequence[PreparedCell]) -> None:
    """Refuse to tune, or to stop early, on a set whose scores would then be called held-out."""
    for overlap in _find_dev_overlaps(cells):
        if overlap.is_serious:
            raise InputError(
                f"{overlap} Give data.dev examples that are in no other set, or remove it and set data.holdout to take "
                "a dev set from the pool."
            )


def dev_warnings(cells: Sequence[PreparedCell]) -> list[str]:
    return list(map(str, _find_dev_overlaps(cells)))


def _find_dev_overlaps(cells: Sequence[PreparedCell]) -> Iterator[DevOverlap]:
    """Yield the overlaps in users' own data. A built-in benchmark is left as its authors split it."""
    choosers = {}
    for prepared in cells:
        settings = prepared.cell.settings
        chooser = "Tuning" if prepared.cell.tuned else settings.train.dev_curve_key
        if chooser and (settings.data.is_own or is_code(settings.data.name)):
            choosers[prepared.dataset] = chooser
    for dataset, chooser in choosers.items():
        dev = {example[:2] for example in dataset.splits["dev"]}
        for split in ("gen", "test", *dataset.further):
            shared = sum(example[:2] in dev for example in dataset.splits.get(split, ()))
            if shared:
                yield DevOverlap(chooser, split, dataset, shared)


def check_names(cells: Sequence[PreparedCell], store: StoreWriter) -> None:
    """Refuse a further evaluation set whose name `cgjax evaluate` has given to other examples or another decoding."""
    for dataset, limit in dict.fromkeys((cell.dataset, cell.cell.settings.data.eval_limit) for cell in cells):
        for name in dataset.further:
            stored = evaluated_set(store.folder, name)
            if not stored:
                continue
            examples = set_name(dataset.texts(name, dataset.subset(name, limit).tolist()))
            if stored != (examples, layout.GREEDY_DECODING):
                difference = f"by {stored.decoding}" if stored.examples == examples else "of other examples"
                raise InputError(
                    f"data.eval: {dataset.splits[name][0].file} would be scored as '{name}', but the store's scores of "
                    f"that name are {difference}. Rename the file, use another --out, or delete "
                    f"{layout.evaluation(store.folder, name)}."
                )
