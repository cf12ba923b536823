"""What `cgjax.load_model` returns: a saved model, for predictions and hidden states from Python."""

import warnings
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from cgjax.errors import InputError
from cgjax.inference import inputs
from cgjax.inference.saved_model import opened

if TYPE_CHECKING:
    from cgjax.inference.predictions import ExampleStates, Predictor
    from cgjax.tasks.seq2seq.decoding import Strategy


class LoadedModel:
    def __init__(self, store: str, run: str | None, trust_code: bool) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)  # A bucket's model has a local copy for as long as this object lives.
        self._saved = stack.enter_context(opened(store, run))
        self._saved.require_trust(trust_code, "trust_code=True")
        self._name = run or store

    def __repr__(self) -> str:
        return f"<LoadedModel {self._name}: {self._saved.arch.parameters:,} parameters>"

    def predict(
        self,
        sources: str | Iterable[str],
        max_tokens: int | None = None,
        *,
        beams: int = 1,
        strategy: "Strategy | None" = None,
    ) -> list[str]:
        """Return the output for each source: greedy, by beam search if `beams` is over 1, or by another `strategy`.

        A warning says if any output was cut short at `max_tokens`.
        """
        strategy = inputs.choose_strategy(beams, strategy, "beams")
        examples = inputs.as_examples(sources)
        if not examples:
            return []
        checked = inputs.check_inputs(self._saved, examples, max_tokens)
        predictions, notes = self._predictor.predict(checked, strategy)
        for note in checked.warnings + notes:
            warnings.warn(note, stacklevel=2)
        return [each.prediction for each in predictions]

    def hidden_states(
        self, sources: str | Iterable[str], targets: str | Iterable[str] | None = None
    ) -> "list[ExampleStates]":
        """Return each layer's states for each source and its target, which is the greedy output unless it is given."""
        examples = inputs.as_examples(sources)
        golds = None if targets is None else inputs.as_examples(targets)
        if golds is not None and len(golds) != len(examples):
            raise InputError(f"There are {len(examples):,} sources and {len(golds):,} targets. Give one for each.")
        if not examples:
            return []
        checked = inputs.check_inputs(self._saved, examples, None)
        target_ids, notes = (None, []) if golds is None else inputs.check_targets(self._saved, checked, golds)
        for note in checked.warnings + notes:
            warnings.warn(note, stacklevel=2)
        return self._predictor.hidden_states(checked, target_ids)

    @cached_property
    def _predictor(self) -> "Predictor":
        from cgjax.inference.predictions import Predictor

        return Predictor(self._saved)
