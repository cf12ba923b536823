"""Summarises each data set that some cells use, under each of their models."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from cgjax.config.settings import Settings
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.models.protocol import TextFamily
from cgjax.models.registry import find_family, open_model
from cgjax.models.settings import Model
from cgjax.models.weights import hub
from cgjax.models.weights.t5 import HUB_IDS
from cgjax.tasks.tokenizing import tokenize
from cgjax.text.corpus import Corpus
from cgjax.text.summary import summarise

REFERENCE_MODEL = Model(name="t5-small", pretrained=False)
"""Its tokenizer is tried too, if no model has subwords and that takes no download."""


def summarise_data(cells: Iterable[Settings]) -> Iterator[dict[str, Any]]:
    """Yield each data set's summary. The models' files are fetched too, so that a launch then needs no network."""
    models: dict[tuple[Data, bool], list[Model]] = {}
    for cell in cells:
        data = cell.data.for_loading()
        models.setdefault((data, cell.keeps_white_space), []).append(cell.model)
    open_once = cache(open_model)
    for (data, keeps_white_space), used in models.items():
        dataset = load(data.for_inspection(), keeps_white_space)
        if data.is_own_evaluation:
            dataset = replace(dataset, splits={name: rows for name, rows in dataset.splits.items() if name != "gen"})
        if _is_reference_at_hand() and not keeps_white_space and not any(has_subwords(model.name) for model in used):
            used.append(REFERENCE_MODEL)
        tokenized: dict[str, tuple[Corpus, int]] = {}
        for model in dict.fromkeys(used):
            family = open_once(model)
            _ = family.hashes  # Hashing a model fetches its files.
            if dataset.is_text and isinstance(family, TextFamily) and model.name not in tokenized:
                corpus, arch = tokenize(dataset, family)
                tokenized[model.name] = corpus, arch.max_length
        yield summarise(dataset, tokenized) | {"settings": data.to_dict(defaults=False)}


def _is_reference_at_hand() -> bool:
    return hub.ModelFiles(HUB_IDS[REFERENCE_MODEL.name]).has_at_hand("config.json", "tokenizer.json")


def has_subwords(model: str) -> bool:
    family = find_family(model)
    return issubclass(family, TextFamily) and family.has_subwords
