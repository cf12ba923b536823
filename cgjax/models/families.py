"""The policy families of the tabletop task, and what they cost. This module does not import JAX."""

from dataclasses import dataclass
from typing import Literal

PIXELS = 32
"""A frame's side."""
PATCH = 2
WIDTH, DEPTH = 128, 3
"""Of the perceptron that every family ends in."""
FILTERS, KEYPOINTS = 16, 8
ENCODER_FILTERS, ENCODER_STRIDE, ENCODER_BLOCKS = 64, 4, 2
ENCODER = "timm/resnet18.a1_in1k"


@dataclass(frozen=True)
class Family:
    sees: Literal["state", "pixels", "features"]
    """`features` are a frozen encoder's, of the pixels."""
    says: Literal["action", "subgoal"]

    @property
    def channels(self) -> int:
        """Of the map in which keypoints are found."""
        return {"state": 0, "pixels": 3 * PATCH**2, "features": ENCODER_FILTERS}[self.sees]

    @property
    def places(self) -> int:
        return {"state": 0, "pixels": PIXELS // PATCH, "features": PIXELS // ENCODER_STRIDE}[self.sees] ** 2

    @property
    def parameters(self) -> int:
        """The trained ones, leaving out biases."""
        return self._perceptron + self._finder * bool(self.places)

    @property
    def trained_flops(self) -> int:
        """Of a forward pass over one observation."""
        return 2 * (self._perceptron + self.places * self._finder)

    @property
    def frozen_flops(self) -> int:
        stem, stage = 4 * 7 * 7 * 3, 2 * ENCODER_BLOCKS * 3 * 3 * ENCODER_FILTERS
        return 2 * self.places * ENCODER_FILTERS * (stem + stage) * (self.sees == "features")

    @property
    def activations(self) -> int:
        """Roughly how many numbers a forward pass over one observation writes."""
        frozen = self.places * ENCODER_FILTERS * (4 + 4 * ENCODER_BLOCKS) * (self.sees == "features")
        frame = 6 * PIXELS**2 * (self.sees != "state")
        return 2 * DEPTH * WIDTH + frame + frozen + 2 * self.places * (FILTERS + KEYPOINTS)

    @property
    def _perceptron(self) -> int:
        inputs = 6 + (2 * KEYPOINTS if self.places else 8)
        return WIDTH * (inputs + (DEPTH - 1) * WIDTH + (3 if self.says == "action" else 2))

    @property
    def _finder(self) -> int:
        return FILTERS * (self.channels + KEYPOINTS)


FAMILIES = {
    "policy-state": Family("state", "action"),
    "policy-pixels": Family("pixels", "action"),
    "policy-subgoal": Family("pixels", "subgoal"),
    "policy-resnet": Family("features", "action"),
}
