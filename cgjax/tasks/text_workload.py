"""What the workloads of text share: a tokenized corpus, the shapes of its batches, and their costs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int

from cgjax.models.protocol import TextArchitecture, TextFamily
from cgjax.tasks.workload import OPTIMIZER_VALUES, Work, Workload, concatenate_sets
from cgjax.text.corpus import Corpus
from cgjax.text.packing import BatchShapes


@dataclass(frozen=True, eq=False)
class TextWorkload(Workload):
    family: TextFamily
    arch: TextArchitecture
    corpus: Corpus

    def __post_init__(self) -> None:
        self.corpus.check_lengths(self.arch, self.family.settings.name)

    @cached_property
    def shapes(self) -> BatchShapes:
        """The shapes of a batch, or of each of its microbatches if it is too large to take at once."""
        size = math.ceil(self.batch_size / self.microbatches)
        return BatchShapes(self.corpus.sizes[self.dataset.pool], size, self.arch)

    @cached_property
    def update(self) -> Work:
        return self._cost_update(self.cost_forward_pass(self.dataset.pool), self.batch_size / len(self.dataset.pool))

    @cached_property
    def padded_update(self) -> Work:
        source, target, _ = self.shapes.row
        row = Work(self.arch.forward_flops(source, target), self.arch.activations(source, target))
        return self._cost_update(row, self.microbatches * self.shapes.mean_rows)

    def _cost_update(self, forward: Work, times: float) -> Work:
        """Return the cost of an update whose forward pass is this many times `forward`."""
        # The backward pass costs two forward ones, or one if the weights are frozen and need no gradient.
        scale = times * (2 if self.arch.adapter_parameters else 3)
        return Work(scale * forward.flops, scale * forward.values + OPTIMIZER_VALUES * self.trained_parameters)

    @property
    def trained_parameters(self) -> int:
        return self.arch.adapter_parameters or self.arch.parameters

    @cached_property
    def resident_bytes(self) -> int:
        tokens = [*self.corpus.source.padded(), *self.corpus.target.padded()]
        return super().resident_bytes + sum(array.nbytes for array in tokens)

    @cached_property
    def curve_point(self) -> Work:
        return self.cost_forward_pass(concatenate_sets(self.sets.on_curves))

    def activation_bytes(self, batches: int, compute_bytes: int) -> int:
        row = self.shapes.row
        activations = self.shapes.usual_rows(batches) * self.arch.activations(row.source, row.target)
        return int((2 + compute_bytes / 2) * activations)

    @property
    def recurrent_steps(self) -> int:
        return self.arch.recurrent_layers * (self.shapes.row.source + self.shapes.row.target)

    @property
    def batch_rows(self) -> int:
        return self.shapes.buckets(1)[0].rows

    def cost_forward_pass(self, examples: Int[np.ndarray, " example"]) -> Work:
        """Return the cost of a forward pass over these examples."""
        source, target = self.corpus.sizes[examples].T.astype(float)
        flops, values = self.arch.forward_flops(source, target), self.arch.activations(source, target)
        return Work(float(np.sum(flops)), float(np.sum(values)))
