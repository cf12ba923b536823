"""Refuses a key that means nothing to any model that it was written for."""

from collections.abc import Iterable
from typing import Any

from cgjax.config.overrides import Layer
from cgjax.config.settings import KEYS, Settings
from cgjax.errors import InputError

USERS = {
    "data.prefix": "T5 and the causal language models",
    "model.lora_rank": "a pretrained T5 or causal language model",
    "model.revision": "a model from the hub",
    "model.attention": "lstm and gru",
    "model.layers": "transformer, its presets, lstm and gru",
    "model.width": "transformer, its presets, lstm and gru",
    "train.betas": "the optimizers adamw and adam",
    "train.decay_floor": "the schedules linear and cosine",
    "train.label_smoothing": "models of text",
    "train.teacher_forcing": "lstm and gru",
}
DECIDED_BY = {"train.betas": "train.optimizer", "train.decay_floor": "train.schedule"}
OTHER_USERS = "transformer and its presets"


class IdleKeys:
    """Notes, for each place where a key is written, whether any cell that gets it uses it."""

    def __init__(self) -> None:
        self._used: set[tuple[str, str]] = set()
        self._idle: dict[tuple[str, str], Settings] = {}

    def note(self, layer: Layer, cells: Iterable[Settings]) -> None:
        for settings in cells:
            idle = settings.idle_keys()
            for key, entry in layer.items():
                if key not in idle:
                    self._used.add((key, entry.origin))
                elif not _are_default(key, entry.values):
                    self._idle.setdefault((key, entry.origin), settings)

    def refuse(self) -> None:
        for (key, origin), settings in self._idle.items():
            if (key, origin) not in self._used:
                other = DECIDED_BY.get(key, "model.name")
                raise InputError(
                    f"{origin}: {key} means nothing with {other} = '{settings.flat()[other]}'. It is for "
                    f"{USERS.get(key, OTHER_USERS)}. Remove it, or set it only for the cells that use it."
                )


def _are_default(key: str, values: list[Any]) -> bool:
    return all(value == KEYS[key].default for value in values)
