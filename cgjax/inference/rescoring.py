"""Scores saved models on a new file, with the programs that a launch scores with."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from cgjax.engine.mesh import mesh_of
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.inference.saved_model import SavedModel
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.scoring import Scoring
from cgjax.tasks.workload import EvalSets, ScoredSet
from cgjax.text.corpus import Corpus


@dataclass(frozen=True, eq=False)
class _Scoring(Scoring):
    longest_target: int
    """Of the data that the model was trained on."""

    def _longest_trained(self) -> int:
        return self.longest_target

    def _probe(self, params: Params, lane: int) -> dict[str, float]:
        return {}  # The probes are about the training data.


class Rescorer:
    """Scores `runs` models with the fingerprint of `saved` on the corpus's `gen`. Threads may call it at once."""

    def __init__(self, saved: SavedModel, corpus: Corpus, precision: str, hardware: Hardware, runs: int = 1) -> None:
        model, rows = saved.network(DTYPES[precision]), corpus.dataset.example_rows("gen")
        frozen = model.for_reading(base) if (base := saved.frozen()) else None
        budget = Budget.of(saved.arch, hardware.accelerator, hardware.memory)
        self._scoring = _Scoring(
            corpus, model, EvalSets({"gen": rows}, {}), budget, saved.longest_target, frozen=frozen
        )
        threads = max(hardware.cores // runs, 1)
        self._placements = [Placement(mesh_of([device], 1), 1, threads=threads) for device in hardware.devices]

    def __call__(self, tensors: dict[str, np.ndarray], device: int) -> ScoredSet | None:
        """Return the scores of the model with these parameters, or None if its loss is not finite."""
        placement = self._placements[device]
        params: Any = placement.split(jax.tree.map(lambda array: array[None], unflatten_dict(tensors, sep="/")))
        (outcome,) = self._scoring.score(params, placement, [0])
        return outcome.sets["gen"] if outcome else None
