"""A decoder-only model's `TextArchitecture`: its sizes, and what it costs. This module does not import JAX."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from cgjax.models.architecture import check_fields


@dataclass(frozen=True)
class CausalArchitecture:
    """Both styles have a norm before each sublayer.

    `gpt2`: layer norms, learned positions and bias vectors. `llama`: RMS norms, rotary positions, a gated feed-forward
    layer, and heads that may share their keys and values.
    """

    style: Literal["gpt2", "llama"]
    vocab_size: int
    end: int
    """The token that ends a target."""
    max_length: int
    """The most tokens in a prompt and its target together."""
    width: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    hidden: int
    activation: Literal["relu", "gelu", "gelu_new", "silu"]
    epsilon: float
    initial_std: float
    tied: bool
    rotary_base: float = 10_000.0
    lora_rank: int = 0

    recurrent_layers: ClassVar[int] = 0

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero=("end", "lora_rank"))
        if self.heads % self.key_heads or self.end >= self.vocab_size:
            raise ValueError("its heads do not divide among its key heads, or its end token is not in its vocabulary")

    @property
    def has_biases(self) -> bool:
        return self.style == "gpt2"

    @property
    def inner(self) -> int:
        """The width of all heads' queries together."""
        return self.heads * self.head_width

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head_width

    @property
    def cached_values(self) -> int:
        return 2 * self.layers * self.key_width

    @property
    def scoring_values(self) -> int:
        return 2 * self.vocab_size + 4 * self.hidden + 3 * 1024 * self.heads

    @property
    def source_weights(self) -> int:
        feed_forward = (2 + (self.style == "llama")) * self.hidden
        return self.layers * self.width * (2 * self.inner + 2 * self.key_width + feed_forward)

    @property
    def target_weights(self) -> int:
        return self.source_weights + self.vocab_size * self.width

    @property
    def parameters(self) -> int:
        """The number of parameters, leaving out norms and biases."""
        rows = self.vocab_size * (not self.tied) + self.max_length * (self.style == "gpt2")
        return self.target_weights + rows * self.width + self.adapter_parameters

    @property
    def adapter_parameters(self) -> int:
        projections = 2 if self.style == "gpt2" else 4  # GPT-2 has one for its queries, keys and values.
        return self.layers * self.lora_rank * (projections * self.width + 2 * self.inner + 2 * self.key_width)

    def longest_target(self, source: Any) -> Any:
        """The end token is never read, so it needs no position."""
        return self.max_length + 1 - source

    def forward_flops(self, source: Any, target: Any) -> Any:
        attention = 2 * self.layers * self.inner * (source + target) ** 2
        return 2 * (source * self.source_weights + target * self.target_weights + attention)

    def activations(self, source: Any, target: Any) -> Any:
        block, tokens = (
            (2 + 2 * (self.style == "llama")) * self.hidden + 4 * self.inner + 6 * self.width,
            source + target,
        )
        return self.layers * tokens * (block + 3 * self.heads * tokens) + 2 * target * self.vocab_size
