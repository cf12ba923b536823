"""The sizes of the built-in policies, and what they cost. This module does not import JAX."""

from typing import Literal

from cgjax.models.protocol import FRAME_SIZE, PolicyArchitecture

PATCH = 2
WIDTH, DEPTH = 128, 3
"""The size of the MLP that every policy ends in."""
FILTERS, KEYPOINTS = 16, 8
ENCODER_FILTERS, ENCODER_STRIDE, ENCODER_BLOCKS = 64, 4, 2


def _architecture(
    sees: Literal["state", "pixels", "features"], says: Literal["action", "subgoal"]
) -> PolicyArchitecture:
    """Count a policy's costs. Keypoints are found in a map of `channels` features at each of `positions`."""
    camera, encoder = sees != "state", sees == "features"
    channels, stride = (ENCODER_FILTERS, ENCODER_STRIDE) if encoder else (3 * PATCH**2, PATCH)
    positions = camera * (FRAME_SIZE // stride) ** 2
    keypoint_weights = camera * FILTERS * (channels + KEYPOINTS)
    inputs, outputs = 6 + (2 * KEYPOINTS if camera else 8), 3 if says == "action" else 2
    mlp_weights = WIDTH * (inputs + (DEPTH - 1) * WIDTH + outputs)
    encoder_outputs = encoder * positions * ENCODER_FILTERS
    stem, stage = 4 * 7 * 7 * 3, 2 * ENCODER_BLOCKS * 3 * 3 * ENCODER_FILTERS
    image_values = camera * 6 * FRAME_SIZE**2 + encoder_outputs * (4 + 4 * ENCODER_BLOCKS)
    return PolicyArchitecture(
        sees,
        says,
        layers=DEPTH // 2,
        parameters=mlp_weights + keypoint_weights,
        trained_flops=2 * (mlp_weights + positions * keypoint_weights),
        frozen_flops=2 * encoder_outputs * (stem + stage),
        activations=2 * DEPTH * WIDTH + image_values + 2 * positions * (FILTERS + KEYPOINTS),
    )


POLICIES = {
    "policy-state": _architecture("state", "action"),
    "policy-pixels": _architecture("pixels", "action"),
    "policy-subgoal": _architecture("pixels", "subgoal"),
    "policy-resnet": _architecture("features", "action"),
}
