"""The tabletop's dynamics and its scripted expert. Every function takes any number of episodes at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cganalysis.store.layout import COLOURS
from cgjax.data.tabletop import Scene
from cgjax.tasks.imitation.workload import HORIZON

SPEED = 0.12
"""The longest move in one step, on a table of side 1."""
REACH = 0.07
"""How near the gripper must be to take a block, and the block to the goal."""
NEAR = 0.05
"""How near the controller comes before it closes or opens the gripper."""
HOME, START_NOISE = (0.5, 0.1), 0.05
MOTOR_NOISE = 0.2
"""The SD on each axis of every move, as a fraction of `SPEED`."""
NOTHING = -1


class State(NamedTuple):
    gripper: Float[Array, "*episode 2"]
    blocks: Float[Array, "*episode colour 2"]
    held: Int[Array, "*episode"]
    """A block's colour, or `NOTHING`."""


class Action(NamedTuple):
    move: Float[Array, "*episode 2"]
    """As a fraction of `SPEED`. A longer one is cut to 1."""
    closed: Bool[Array, "*episode"]


Actor = Callable[[Scene, State], Action]


def noise(contexts: Int[Array, " episode"], repeats: Int[Array, " episode"]) -> Float[Array, "step episode 2"]:
    """Return each episode's noise, which its context and its repeat fix. The first row moves the starting point."""

    def draw(context: Array, repeat: Array) -> Array:
        key = jax.random.wrap_key_data(jnp.stack([context, repeat]).astype(jnp.uint32), impl="threefry2x32")
        return jax.random.normal(key, (HORIZON + 1, 2))

    return jax.vmap(draw, out_axes=1)(contexts, repeats)


def play(actor: Actor, scene: Scene, draws: Float[Array, "step episode 2"]) -> State:
    """Return the first state, and the state after each step. An episode that has ended stays as it is."""

    def advance(state: State, draw: Array) -> tuple[State, State]:
        over = ended(scene, state)
        moved = step(state, actor(scene, state), draw)
        # Transposing puts the episode axes last, where `over` broadcasts.
        state = jax.tree.map(lambda old, new: jnp.where(over, old.T, new.T).T, state, moved)
        return state, state

    gripper = jnp.clip(jnp.array(HOME) + START_NOISE * draws[0], 0, 1)
    first = State(gripper, scene.blocks, jnp.full_like(scene.instruction, NOTHING))
    _, later = jax.lax.scan(advance, first, draws[1:])
    return jax.tree.map(lambda start, rest: jnp.concatenate([start[None], rest]), first, later)


def step(state: State, action: Action, draw: Float[Array, "*episode 2"]) -> State:
    """Return the next state. The gripper first closes or opens, and then moves."""
    gaps = _length(state.blocks - state.gripper[..., None, :])
    taken = jnp.where(gaps.min(-1) < REACH, gaps.argmin(-1), NOTHING)
    held = jnp.where(action.closed, jnp.where(state.held == NOTHING, taken, state.held), NOTHING)
    gripper = jnp.clip(state.gripper + SPEED * (_clip_length(action.move) + MOTOR_NOISE * draw), 0, 1)
    return State(gripper, jnp.where(_one_hot(held), gripper[..., None, :], state.blocks), held)


def solved(scene: Scene, state: State) -> Bool[Array, "*episode"]:
    """Whether the named block lies at the goal, released."""
    return (state.held == NOTHING) & (_length(_named_block(scene, state) - scene.goal) < REACH)


def ended(scene: Scene, state: State) -> Bool[Array, "*episode"]:
    """Whether the episode is solved, or has failed because a distractor was picked up."""
    return solved(scene, state) | ((state.held != NOTHING) & (state.held != scene.instruction))


def subgoal(scene: Scene, state: State) -> Float[Array, "*episode 2"]:
    """Return where the expert is heading."""
    return jnp.where((state.held == NOTHING)[..., None], _named_block(scene, state), scene.goal)


def control(
    aim: Float[Array, "*episode 2"], gripper: Float[Array, "*episode 2"], holding: Bool[Array, "*episode"]
) -> Action:
    """Return the fixed controller's action: go straight to `aim`, and there grasp or release."""
    has_arrived = _length(aim - gripper) < NEAR
    return Action(_clip_length((aim - gripper) / SPEED), closed=holding ^ has_arrived)


def expert(scene: Scene, state: State) -> Action:
    return control(subgoal(scene, state), state.gripper, state.held != NOTHING)


def _named_block(scene: Scene, state: State) -> Float[Array, "*episode 2"]:
    return jnp.where(_one_hot(scene.instruction), state.blocks, 0).sum(-2)


def _one_hot(colour: Int[Array, "*episode"]) -> Bool[Array, "*episode colour 1"]:
    return (colour[..., None] == jnp.arange(len(COLOURS)))[..., None]


def _length(vectors: Float[Array, "*any 2"]) -> Float[Array, "*any"]:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def _clip_length(vectors: Float[Array, "*any 2"]) -> Float[Array, "*any 2"]:
    return vectors / jnp.maximum(_length(vectors), 1)[..., None]
