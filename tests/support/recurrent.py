"""A whole model family that shares no layer with the transformer: a bag of source words, and a recurrent decoder."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp

from cgjax.models.dropout import NO_DROPOUT
from cgjax.models.network import SequenceModel
from cgjax.models.protocol import TextFamily
from cgjax.text.tokenizer import fit_word_tokenizer


@dataclass(frozen=True)
class Sizes:
    vocab_size: int
    width: int = 32
    max_length: int = 16

    layers, recurrent_layers, cached_values, source_weights, adapter_parameters = 1, 1, 0, 0, 0
    target_weights = property(lambda self: self.width * (self.width + self.vocab_size))
    parameters = property(lambda self: self.target_weights + 2 * self.vocab_size * self.width)
    scoring_values = property(lambda self: self.width + self.vocab_size)

    def longest_target(self, source):
        return self.max_length

    def forward_flops(self, source, target):
        return 2 * target * self.target_weights

    def activations(self, source, target):
        return source * self.width + target * self.scoring_values


class Recurrent(SequenceModel):
    def setup(self):
        self.bag, self.words = (nn.Embed(self.arch.vocab_size, self.arch.width) for _ in range(2))
        self.recurrence = self.param("recurrence", nn.initializers.lecun_normal(), (self.arch.width,) * 2)
        self.output = nn.Dense(self.arch.vocab_size)

    def encode(self, source, dropout=NO_DROPOUT):
        return source.segments, 4 * self.bag(source.tokens)

    def decode(self, target, memory, dropout=NO_DROPOUT, cache=None, start=0):
        segments, words = memory
        inputs = self.words(target.tokens) + (target.segments[..., None] == segments[:, None]) @ words
        recurrence = self.recurrence

        def step(state, token):
            x, position = token
            state = jnp.tanh(x + jnp.where(position[:, None] > 0, state, 0) @ recurrence)
            return state, state

        first = self.empty_cache(len(inputs), 0) if cache is None else cache
        last, states = jax.lax.scan(step, first, (inputs.swapaxes(0, 1), target.positions.T))
        return dropout.features(states.swapaxes(0, 1), "state"), last

    def logits(self, x):
        return self.output(x)

    def empty_cache(self, rows, length):
        return jnp.zeros((rows, self.arch.width))


class RecurrentFamily(TextFamily):
    names = ("elman",)
    model_types = ("elman",)
    architecture_class = Sizes

    def fit(self, texts, escapes):
        tokenizer = fit_word_tokenizer(texts)
        return tokenizer, Sizes(len(tokenizer.pieces))

    @classmethod
    def network(cls, arch, dtype, code):
        return Recurrent(arch, dtype)
