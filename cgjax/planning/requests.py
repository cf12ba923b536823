"""From a cell's settings to the data set that it selects from, with no tokenizing."""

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
        """The request's settings always state N_unique."""
        loaded = self._load(settings.data.model_copy(update={"eval_limit": None}))
        dataset, whole = self._intervene(loaded, settings.intervene)
        return Request(dataset, settings.select.model_copy(update={"n_unique": settings.select.n_unique or whole}))
