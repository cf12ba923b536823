"""Loads the data set that a cell selects from, with its interventions. Nothing is tokenized."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from cgjax.config.settings import SECTIONS, Settings
from cgjax.data.dataset import SEVERAL_REFERENCES, Dataset
from cgjax.data.loading import load
from cgjax.data.settings import is_code
from cgjax.errors import InputError
from cgjax.fairness.interventions import intervene
from cgjax.selection.request import Request


class RequestLoader:
    """Cells with the same data and interventions get the same `Dataset` object."""

    def __init__(self) -> None:
        self._load, self._intervene = cache(load), cache(intervene)

    def load(self, settings: Settings) -> Request:
        """Return the cell's request for a manifest, with N_unique filled in."""
        loaded = self._load(settings.data.for_loading(), settings.keeps_white_space)
        dataset, whole = self._intervene(loaded, settings.intervene)
        return Request(dataset, settings.select.model_copy(update={"n_unique": settings.select.n_unique or whole}))

    def reload_data(self, record: Mapping[str, Any], *, trusted: bool) -> Dataset | None:
        """Return the data of a stored run, or None if its files are gone, have changed, or are untrusted code."""
        sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        for key in record["changed"]:
            section, _, name = key.partition(".")
            value = record["settings"][key]
            sections[section][name] = tuple(value) if isinstance(value, list) else value
        # Only the model's tokens bear on the data, and its own files may be gone.
        sections["model"] = {"name": "tiny", "tokens": sections["model"].get("tokens", "words")}
        if {"train", "tfds"} & sections["data"].keys():
            sections["data"].setdefault("target_lists", "words")  # The hashes show whether the launch read them so.
        with suppress(InputError, ValueError):
            if trusted or not is_code(sections["data"].get("name")):
                dataset = self.load(Settings.model_validate(sections)).dataset
                differing = {name for name, _ in dataset.hashes.items() ^ record["hashes"]["data"].items()}
                return dataset if differing <= {SEVERAL_REFERENCES} else None
        return None
