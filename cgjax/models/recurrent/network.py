"""The recurrent encoder-decoder. Its layers compute, and start from, what those of `torch.nn` do.

Dropout falls on each layer's input: the embeddings, and what passes between layers. Attention is Luong's: the top
layer's output scores the encoder's, and is mixed with their weighted mean before the output layer.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from cgjax.engine.cpu import add_bias, materialize
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.attention import MASKED
from cgjax.models.kernels.embedding import embed
from cgjax.models.kernels.matmul import matmul, matmul_weights
from cgjax.models.kernels.output import first_choice
from cgjax.models.layers import Component, Hidden, uniform
from cgjax.models.network import SequenceModel, record_state
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.recurrent.architecture import RecurrentArchitecture
from cgjax.models.recurrent.recurrence import Sequences, apply_cell, count_steps, project, recur

States = Sequence[Float[Array, "row state"]]
"""One for each layer."""


class Memory(NamedTuple):
    source: PackedTokens
    states: Sequence[Float[Array, "source row state"]]
    """Each layer's, after each token."""


class Linear(Component):
    inputs: int
    outputs: int

    def setup(self) -> None:
        drawn = uniform(self.inputs**-0.5)
        self.kernel = self.param("kernel", drawn, (self.inputs, self.outputs)).astype(self.dtype)
        self.bias = self.param("bias", drawn, (self.outputs,))

    def __call__(self, x: Float[Array, "*token input"]) -> Float[Array, "*token output"]:
        flat = matmul_weights("ti,io->to", x.reshape(-1, self.inputs).astype(self.dtype), self.kernel, jnp.float32)
        return add_bias(flat, self.bias).reshape(*x.shape[:-1], self.outputs)


class RecurrentLayer(Component):
    def setup(self) -> None:
        sizes = self.arch.width, self.arch.gates * self.arch.width
        self.input, self.recurrent = (Linear(self.arch, self.dtype, *sizes) for _ in range(2))

    def __call__(
        self, x: Hidden, rows: PackedTokens, initial: Array, dropout: Dropout
    ) -> Float[Array, "token row state"]:
        """Return the state after each token of the rows."""
        from_inputs = self.input(dropout.transposed().features(x, self.dropout_salt))
        sequences = Sequences(from_inputs, initial, rows.positions.T == 0, count_steps(rows.segments.T >= 0))
        return recur(self.arch.cell, self.recurrent.kernel, self.recurrent.bias, sequences)

    def step(self, x: Float[Array, "row width"], state: Array, dropout: Dropout) -> Float[Array, "row state"]:
        """Return the state after one more token in each row."""
        x = materialize(dropout.features(x[:, None], self.dropout_salt)[:, 0])
        from_input = project(x, self.input.kernel) + self.input.bias
        from_output = project(materialize(state[:, : self.arch.width]), self.recurrent.kernel) + self.recurrent.bias
        return materialize(apply_cell(self.arch.cell, from_input, from_output, state))


class RecurrentModel(SequenceModel):
    arch: RecurrentArchitecture

    def setup(self) -> None:
        arch, table = self.arch, (self.arch.vocab_size, self.arch.width)
        self.source_embedding = self.param("source_embedding", nn.initializers.normal(1.0), table)
        self.embedding = self.param("embedding", nn.initializers.normal(1.0), table)
        self.encoder = [RecurrentLayer(arch, self.dtype) for _ in range(arch.recurrent_layers)]
        self.decoder = [RecurrentLayer(arch, self.dtype) for _ in range(arch.recurrent_layers)]
        if arch.attention:
            self.query = Linear(arch, self.dtype, arch.width, arch.width)
            self.mix = Linear(arch, self.dtype, 2 * arch.width, arch.width)
        self.output = Linear(arch, self.dtype, arch.width, arch.vocab_size)

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Memory:
        x, states = embed(self.source_embedding, source.tokens.T, self.dtype), []
        record_state(self, x)
        for layer in self.encoder:
            states.append(layer(x, source, jnp.zeros((*x.shape[:2], self.arch.state_width)), dropout))
            x = states[-1][..., : self.arch.width]
            record_state(self, x)
        return Memory(source, states)

    def decode(
        self,
        target: PackedTokens,
        memory: Memory,
        dropout: Dropout = NO_DROPOUT,
        cache: States | None = None,
        start: Any = 0,
    ) -> tuple[Float[Array, "row token width"], States | None]:
        if cache is not None:
            initial = [states[0] for states in self._initial_states(target, memory)]
            return self._step(target, memory, dropout, cache, initial)
        x = embed(self.embedding, target.tokens.T, self.dtype)
        record_state(self, x)
        for layer, initial_states in zip(self.decoder, self._initial_states(target, memory), strict=True):
            x = layer(x, target, initial_states, dropout)[..., : self.arch.width]
            record_state(self, x)
        return self._attend(x.swapaxes(0, 1), target, memory), None

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        return self.output(x)

    def feed_back_outputs(
        self,
        source: PackedTokens,
        target: PackedTokens,
        forced: Bool[Array, "row token"],
        source_dropout: Dropout,
        dropout: Dropout,
    ) -> PackedTokens:
        """The dropout is that of the loss, so each input is the output that the loss sees just before it."""
        free = ~forced & (target.segments >= 0) & (target.positions > 0)
        steps = count_steps(free.T)
        # With nothing to feed back, the encoder's loops take no step either.
        memory = self.encode(source._replace(segments=jnp.where(steps > 0, source.segments, -1)), source_dropout)
        initial = materialize(self._initial_states(target, memory))
        unbound, variables = self.unbind()  # A bound module cannot enter a JAX loop.

        def step(at: Array, carry: tuple[Array, States]) -> tuple[Array, States]:
            tokens, states = carry
            column = jax.tree.map(lambda each: each[:, at, None], target._replace(tokens=tokens))
            column_dropout = dropout.of_columns(at[None])
            model = unbound.bind(variables)
            hidden, states = model._step(column, memory, column_dropout, states, [each[at] for each in initial])
            following = jnp.where(free[:, at + 1], first_choice(model.logits(hidden)[:, 0]), tokens[:, at + 1])
            return tokens.at[:, at + 1].set(following), states

        tokens, _ = jax.lax.fori_loop(0, steps - 1, step, (target.tokens, self.empty_cache(len(target.tokens), 0)))
        return target._replace(tokens=tokens)

    def _initial_states(self, target: PackedTokens, memory: Memory) -> list[Float[Array, "token row state"]]:
        """Return, for each layer and target token, the encoder's last state in that token's example."""
        own_last = memory.source.last_tokens_of(target).astype(jnp.float32)
        return [matmul("rts,srw->trw", own_last, states) for states in memory.states]

    def _step(
        self, column: PackedTokens, memory: Memory, dropout: Dropout, states: States, initial: States
    ) -> tuple[Float[Array, "row 1 width"], States]:
        x, following = embed(self.embedding, column.tokens[:, 0], self.dtype), []
        for layer, state, first in zip(self.decoder, states, initial, strict=True):
            following.append(layer.step(x, jnp.where(column.positions == 0, first, state), dropout))
            x = following[-1][:, : self.arch.width]
        return self._attend(x[:, None], column, memory), following

    def _attend(self, x: Float[Array, "row token width"], target: PackedTokens, memory: Memory) -> Array:
        if not self.arch.attention:
            return x
        encoded = memory.states[-1][..., : self.arch.width].swapaxes(0, 1)
        visible = target.segments[:, :, None] == memory.source.segments[:, None]
        weights = jax.nn.softmax(jnp.where(visible, matmul("rtw,rsw->rts", self.query(x), encoded), MASKED))
        return jnp.tanh(self.mix(jnp.concatenate([x, matmul("rts,rsw->rtw", weights, encoded)], -1)))

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> States:
        return [jnp.zeros((rows, self.arch.state_width))] * self.arch.recurrent_layers
