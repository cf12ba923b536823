"""Refuses a key that means nothing to any cell that it was written for."""

from collections.abc import Iterable

from cgjax.config.layers import Layer
from cgjax.config.settings import DROPOUT_SITES, KEYS, Settings
from cgjax.errors import InputError
from cgjax.models.settings import USED_BY

USERS = {
    **USED_BY,
    "data.prefix": "T5 and the causal language models",
    "train.betas": "the optimizers adamw and adam",
    "train.decay_floor": "the schedules linear and cosine",
    "train.label_smoothing": "models of text",
    "train.teacher_forcing": "lstm and gru",
}
"""What each key is for, in the words of the refusal."""
CONTROLLED_BY = {"train.betas": "train.optimizer", "train.decay_floor": "train.schedule"}
"""The setting that makes a key unused, where that is not the model."""
CONTROLLING_KEYS = ("model.name", "train.dropout", *CONTROLLED_BY.values())


def restore_controlling_keys(layer: Layer, earlier: Layer) -> Layer:
    """Return the layer with the model, optimizer, schedule and dropout that an earlier one had."""
    restored = {key: entry for key, entry in layer.items() if key not in CONTROLLING_KEYS}
    return restored | {key: earlier[key] for key in CONTROLLING_KEYS if key in earlier}


class UnusedKeys:
    """Records, for each key and place where it is written, whether any cell that gets it uses it."""

    def __init__(self) -> None:
        self._used: set[tuple[str, str]] = set()
        self._unused: dict[tuple[str, str], Settings] = {}

    def record(self, layer: Layer, cells: Iterable[Settings]) -> None:
        for settings in cells:
            unused = settings.unused_keys()
            for key, entry in layer.items():
                if key not in unused:
                    self._used.add((key, entry.origin))
                elif any(value != KEYS[key].default for value in entry.values):
                    self._unused.setdefault((key, entry.origin), settings)

    def check(self) -> None:
        """Refuse a key that was set to other than its default, and that no cell uses."""
        for (key, origin), settings in self._unused.items():
            if (key, origin) not in self._used:
                other, users = CONTROLLED_BY.get(key, "model.name"), USERS.get(key, "other cells")
                if key in DROPOUT_SITES and settings.train.dropout == 0:
                    other, users = "train.dropout", f"{users}, with dropout"
                raise InputError(
                    f"{origin}: {key} means nothing with {other} = {settings.flat()[other]!r} as it is set here. It is "
                    f"for {users}. Remove it, or set it only for the cells that use it."
                )
