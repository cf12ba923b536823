"""Loads the data set that a cell selects from, with its interventions. Nothing is tokenized."""

from functools import cache

from cgjax.config.settings import Settings
from cgjax.data.loading import load
from cgjax.fairness.interventions import intervene
from cgjax.selection.request import Request


class Requests:
    """Cells with the same data and interventions get the same `Dataset` object."""

    def __init__(self) -> None:
        self._load, self._intervene = cache(load), cache(intervene)

    def of(self, settings: Settings) -> Request:
        """Return the cell's request for a manifest, with N_unique filled in."""
        loaded = self._load(settings.data.for_loading(), settings.keeps_white_space)
        dataset, whole = self._intervene(loaded, settings.intervene)
        return Request(dataset, settings.select.model_copy(update={"n_unique": settings.select.n_unique or whole}))
