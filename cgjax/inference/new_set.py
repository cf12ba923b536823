"""Reads a new evaluation file as a stored run's launch would have, and tokenizes it for its model."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cgjax.config.settings import SECTIONS, Settings
from cgjax.data import files
from cgjax.data.benchmark import Benchmark
from cgjax.data.dataset import SEVERAL_REFERENCES, Dataset
from cgjax.data.settings import is_code, listed
from cgjax.errors import InputError
from cgjax.inference.saved_model import SavedModel
from cgjax.inference.unknown_words import with_stand_in
from cgjax.planning.requests import Requests
from cgjax.text.corpus import Corpus


class NewSet:
    """`reading` has what the user said about the file. A benchmark in Python is run only if it is `trusted`."""

    def __init__(self, path: Path, reading: files.Reading, trusted: bool) -> None:
        self._path, self._reading, self._trusted, self._requests = path, reading, trusted, Requests()
        self._read = cache(lambda reading: files.read_splits({"gen": path}, reading)["gen"])

    def training_data(self, record: Mapping[str, Any]) -> Dataset | None:
        """Return the data that a run was trained on, or None if its files are gone or have changed."""
        sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        for key in record["changed"]:
            section, _, name = key.partition(".")
            sections[section][name] = tuple(value) if isinstance(value := record["settings"][key], list) else value
        # Only the model's tokens bear on the data, and its own files may be gone.
        sections["model"] = {"name": "tiny", "tokens": sections["model"].get("tokens", "words")}
        if {"train", "tfds"} & sections["data"].keys():
            sections["data"].setdefault("target_lists", "words")  # The hashes show whether the launch read them so.
        with suppress(InputError, ValueError):
            if self._trusted or not is_code(sections["data"].get("name")):
                dataset = self._requests.of(Settings.model_validate(sections)).dataset
                differing = {name for name, _ in dataset.hashes.items() ^ record["hashes"]["data"].items()}
                return dataset if differing <= {SEVERAL_REFERENCES} else None
        return None

    def corpus(self, saved: SavedModel, record: Mapping[str, Any], trained_on: Dataset | None) -> Corpus:
        """Tokenize the file for one run's model. Unless columns were given, those of its launch are tried first."""
        own = record["settings"]
        reading = self._reading._replace(
            keeps_white_space=bool(saved.pattern),
            target_lists=self._reading.target_lists or own.get("data.target_lists"),
            parallel=self._reading.parallel or tuple(listed(own.get("data.parallel"))),
        )
        as_launched = reading._replace(
            columns=reading.columns or tuple(listed(own.get("data.columns"))),
            separator=reading.separator or own.get("data.separator"),
            field=reading.field or tuple(listed(own.get("data.field"))),
        )
        try:
            examples = self._read(as_launched)
        except InputError:
            examples = self._read(reading)
        tokenizer, benchmark = saved.tokenizer(), trained_on.benchmark if trained_on else Benchmark()
        if saved.words is not None:
            tokenizer = with_stand_in(tokenizer, saved.words)
        corpus = Corpus.of(
            Dataset(self._path.name, {"train": [], "gen": examples}, np.zeros(0, int), benchmark), tokenizer
        )
        corpus.check_lengths(saved.arch, Path(own["model.name"]).name)
        return corpus
