"""The sizes of the built-in policies, and what they cost. This module does not import JAX."""

from typing import Literal

from cgjax.models.protocol import FRAME_SIZE, PolicyArchitecture

PATCH = 2
WIDTH, DEPTH = 128, 3
"""The size of the MLP that every policy ends in."""
FILTERS, KEYPOINTS = 16, 8
ENCODER_FILTERS, ENCODER_STRIDE, ENCODER_BLOCKS = 64, 4, 2


def _count_costs(
    sees: Literal["state", "pixels", "features"], says: Literal["action", "subgoal"]
) -> PolicyArchitecture:
    coordinates = 8 if sees == "state" else 2 * KEYPOINTS
    inputs = coordinates + 6  # The gripper's place, whether it holds a block, and the instruction.
    outputs = 3 if says == "action" else 2
    weights = WIDTH * (inputs + (DEPTH - 1) * WIDTH + outputs)
    trained_flops, frozen_flops, activations = 2 * weights, 0, 2 * DEPTH * WIDTH
    if sees != "state":
        # Keypoints are found in a map of `channels` features at each of `positions`.
        channels, stride = (ENCODER_FILTERS, ENCODER_STRIDE) if sees == "features" else (3 * PATCH**2, PATCH)
        positions = (FRAME_SIZE // stride) ** 2
        keypoint_weights = FILTERS * (channels + KEYPOINTS)
        weights += keypoint_weights
        trained_flops += 2 * positions * keypoint_weights
        activations += 6 * FRAME_SIZE**2 + 2 * positions * (FILTERS + KEYPOINTS)
    if sees == "features":
        encoder_outputs = (FRAME_SIZE // ENCODER_STRIDE) ** 2 * ENCODER_FILTERS
        stem, stage = 4 * 7 * 7 * 3, 2 * ENCODER_BLOCKS * 3 * 3 * ENCODER_FILTERS
        frozen_flops = 2 * encoder_outputs * (stem + stage)
        activations += encoder_outputs * (4 + 4 * ENCODER_BLOCKS)
    return PolicyArchitecture(
        sees,
        says,
        layers=DEPTH // 2,
        parameters=weights,
        trained_flops=trained_flops,
        frozen_flops=frozen_flops,
        activations=activations,
    )


POLICIES = {
    "policy-state": _count_costs("state", "action"),
    "policy-pixels": _count_costs("pixels", "action"),
    "policy-subgoal": _count_costs("pixels", "subgoal"),
    "policy-resnet": _count_costs("features", "action"),
}
