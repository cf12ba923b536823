"""Scores saved models on a new file, with the programs that a launch scores with."""

from dataclasses import dataclass

import numpy as np

from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.inference.saved_model import SavedModel, as_one_lane
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.decoding import GREEDY, Strategy
from cgjax.tasks.seq2seq.scoring import Scoring
from cgjax.tasks.workload import EvalSets, ScoredSet
from cgjax.text.corpus import Corpus


@dataclass(frozen=True, eq=False)
class _Scoring(Scoring):
    longest_target: int
    """Of the data that the model was trained on."""

    def _find_longest_training_target(self) -> int:
        return self.longest_target

    def _probe_embeddings(self, params: Params, lane: int) -> dict[str, float]:
        return {}  # The probes are about the training data.


class Rescorer:
    """Scores `runs` models with the fingerprint of `saved` on the corpus's `gen`. Threads may call it at once."""

    def __init__(
        self,
        saved: SavedModel,
        corpus: Corpus,
        precision: str,
        hardware: Hardware,
        runs: int = 1,
        strategy: Strategy | None = None,
    ) -> None:
        network, base = saved.network(DTYPES[precision]), saved.frozen()
        self._scoring = _Scoring(
            corpus,
            network,
            EvalSets(scored={"gen": corpus.dataset.example_rows("gen")}, on_curves={}),
            Budget.of(saved.arch, hardware.accelerator, hardware.memory),
            saved.longest_target,
            frozen=network.cast_for_inference(base) if base else None,
            strategy=strategy or GREEDY,
        )
        threads = max(hardware.cores // runs, 1)
        self._placements = [Placement(make_mesh([device], 1), 1, threads=threads) for device in hardware.devices]

    def score(self, tensors: dict[str, np.ndarray], device: int) -> ScoredSet | None:
        """Return the scores of the model with these parameters, or None if its loss is not finite."""
        placement = self._placements[device]
        (outcome,) = self._scoring.score(placement.shard_state(as_one_lane(tensors)), placement, [0])
        return outcome.sets["gen"] if outcome else None
