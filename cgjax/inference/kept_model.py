"""A kept run, for asking predictions of from Python."""

import warnings
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from cganalysis.io.text import trim
from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.inference.inputs import check_inputs
from cgjax.inference.saved_model import opened

if TYPE_CHECKING:
    from cgjax.inference.predictions import Predictor


class KeptModel:
    def __init__(self, store: str, run: str | None, trust_code: bool) -> None:
        weakref.finalize(self, (stack := ExitStack()).close)  # A bucket's model is copied here meanwhile.
        self._saved, self._name = stack.enter_context(opened(store, run)), run or store
        self._saved.require_trust(trust_code, "trust_code=True")

    def __repr__(self) -> str:
        return f"<KeptModel {self._name}: {self._saved.arch.parameters:,} parameters>"

    def predict(self, sources: str | Iterable[str], max_tokens: int | None = None) -> list[str]:
        """Return the greedy output for each source. A warning says if any was cut short at `max_tokens`."""
        texts = [sources] if isinstance(sources, str) else list(sources)
        if bad := [at for at, text in enumerate(texts, start=1) if not (isinstance(text, str) and trim(text))]:
            raise InputError(f"Input {bad[0]} is {texts[bad[0] - 1]!r}. Give it some text, or leave it out.")
        examples = [Example(trim(text), "", line=number) for number, text in enumerate(texts, start=1)]
        if not examples:
            return []
        inputs = check_inputs(self._saved, examples, max_tokens)
        predictions, notes = self._predictor.predict(inputs)
        for note in inputs.warnings + notes:
            warnings.warn(note, stacklevel=2)
        return [each.prediction for each in predictions]

    @cached_property
    def _predictor(self) -> "Predictor":
        from cgjax.inference.predictions import Predictor

        return Predictor(self._saved)
