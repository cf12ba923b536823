"""A recurrent model's `TextArchitecture`: its sizes, and what it costs. This module does not import JAX."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from cgjax.models.architecture import check_fields


@dataclass(frozen=True)
class RecurrentArchitecture:
    """An encoder and a decoder of the same size. Each decoder layer starts from its encoder layer's last state."""

    cell: Literal["lstm", "gru"]
    vocab_size: int
    recurrent_layers: int
    """In the encoder, and again in the decoder."""
    width: int
    """Of the embeddings, and of each layer's state."""
    attention: bool
    max_length: int = 4096

    adapter_parameters: ClassVar[int] = 0

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def gates(self) -> int:
        return 4 if self.cell == "lstm" else 3

    @property
    def state_width(self) -> int:
        """A layer's state is its output, and in an LSTM its memory after that."""
        return self.width * (2 if self.cell == "lstm" else 1)

    @property
    def layers(self) -> int:
        return 2 * self.recurrent_layers

    @property
    def cached_values(self) -> int:
        """The state does not grow with the output. This is for the source, which attention reads."""
        return self.width

    @property
    def scoring_values(self) -> int:
        return 2 * self.vocab_size + 4 * self.gates * self.width + 3 * 1024

    @property
    def source_weights(self) -> int:
        return self.recurrent_layers * 2 * self.gates * self.width**2

    @property
    def target_weights(self) -> int:
        attention = 3 * self.width**2 if self.attention else 0
        return self.source_weights + attention + self.vocab_size * self.width

    @property
    def parameters(self) -> int:
        """The number of parameters, leaving out biases."""
        return self.source_weights + self.target_weights + 2 * self.vocab_size * self.width

    def longest_target(self, source: Any) -> int:
        return self.max_length

    def forward_flops(self, source: Any, target: Any) -> Any:
        attention = 2 * self.width if self.attention else 0
        last_states = self.recurrent_layers * self.state_width
        between = source * target * (attention + last_states)
        return 2 * (source * self.source_weights + target * self.target_weights + between)

    def activations(self, source: Any, target: Any) -> Any:
        layer = 3 * self.gates * self.width + 3 * self.state_width
        return (source + target) * self.recurrent_layers * layer + target * (3 * source + 2 * self.vocab_size)
