"""What a policy is given: the instruction, its own gripper, and the table as coordinates or as a frame."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from cgjax.data.tabletop import Scene
from cgjax.models.protocol import FRAME_SIZE, Observation, PolicyArchitecture
from cgjax.tasks.imitation.world import NOTHING, State

TABLE = 0.15, 0.15, 0.15
GOAL = 0.08, (0.75, 0.75, 0.75)
BLOCKS = [(0.06, colour) for colour in ((0.9, 0.15, 0.1), (0.1, 0.8, 0.2), (0.15, 0.3, 1.0))]
GRIPPER = 0.03, (1.0, 0.85, 0.0)
"""Each is a disc, with a radius and a colour."""


def observe(scene: Scene, state: State, policy: PolicyArchitecture) -> Observation:
    if policy.sees == "state":
        table = jnp.concatenate([state.blocks, scene.goal[:, None]], axis=1)
    else:
        table = render(scene.goal, state)
    return Observation(scene.instruction, state.gripper, state.held != NOTHING, table)


def render(goal: Float[Array, "item 2"], state: State) -> Float[Array, "3 item y x"]:
    """Return camera images. Edges are anti-aliased, so an image shows positions to less than a pixel."""
    centres = (jnp.arange(FRAME_SIZE) + 0.5) / FRAME_SIZE
    frame = jnp.array(TABLE)[:, None, None, None]
    places = goal, *state.blocks.swapaxes(0, 1), state.gripper
    for place, (radius, colour) in zip(places, (GOAL, *BLOCKS, GRIPPER), strict=True):
        across, down = (jnp.square(centres - place[:, axis, None]) for axis in range(2))
        distance = jnp.sqrt(down[:, :, None] + across[:, None])
        cover = jnp.clip(0.5 + FRAME_SIZE * (radius - distance), 0, 1)
        frame += cover * (jnp.array(colour)[:, None, None, None] - frame)
    return frame
