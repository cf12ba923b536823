"""A pretrained decoder-only model's `TextArchitecture`: its sizes and its costs. This module does not import JAX."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from jaxtyping import Float

from cgjax.models.architecture import check_fields


@dataclass(frozen=True)
class CausalArchitecture:
    """Every style has a norm before each sublayer. The styles are named by transformers' `model_type`.

    `gpt2`: layer norms, learned positions and bias vectors.
    `gpt_neox` (Pythia): the same, but with rotary positions on a part of each head.
    `llama`: RMS norms, rotary positions, a gated feed-forward layer, and heads that may share their keys and values.
    `qwen2`: the same, with bias vectors on the queries, keys and values.
    """

    style: Literal["gpt2", "gpt_neox", "llama", "qwen2"]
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
    other_ends: tuple[int, ...] = ()
    """Further tokens that end an output."""
    parallel_residual: bool = False
    """Whether the feed-forward layer reads the layer's input, beside attention, and not attention's result."""
    rotary_fraction: float = 1.0
    """Of each head's features, those that are rotated."""
    rotary_factor: float = 1.0
    """Llama 3.1 slows the slowest rotations by this factor. The next three fields say which those are."""
    low_frequency_factor: float = 1.0
    high_frequency_factor: float = 4.0
    original_length: int = 8192

    recurrent_layers: ClassVar[int] = 0
    init: ClassVar[str] = "normal"
    drop_attention: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "other_ends", tuple(self.other_ends))  # JSON has them as a list.
        check_fields(self, may_be_zero=("end", "lora_rank"))
        if self.heads % self.key_heads:
            raise ValueError(f"its {self.heads} heads do not divide among its {self.key_heads} key heads")
        if not all(type(token) is int and 0 <= token < self.vocab_size for token in (self.end, *self.other_ends)):
            raise ValueError("an end token is not in its vocabulary")
        if self.style != "gpt2" and (self.rotary_width % 2 or not 0 < self.rotary_width <= self.head_width):
            raise ValueError(f"its rotary positions would turn {self.rotary_width} of {self.head_width} features")
        if not (self.rotary_factor > 0 and 0 < self.low_frequency_factor < self.high_frequency_factor):
            raise ValueError("its rotary scaling needs positive factors, with low_freq_factor under high_freq_factor")

    @property
    def is_like_llama(self) -> bool:
        return self.style in ("llama", "qwen2")

    @property
    def has_biases(self) -> bool:
        return not self.is_like_llama

    @property
    def has_query_key_value_biases(self) -> bool:
        return self.style != "llama"

    @property
    def output_gain(self) -> float:
        """GPT-2 starts the layers that write to the residual stream smaller, the more of them there are."""
        return (2 * self.layers) ** -0.5 if self.style == "gpt2" else 1.0

    @property
    def attention_scale(self) -> float:
        return self.head_width**-0.5

    @property
    def rotary_width(self) -> int:
        return int(self.head_width * self.rotary_fraction)

    def scale_frequencies(self, frequencies: Float[np.ndarray, " half"]) -> Float[np.ndarray, " half"]:
        """Slow the rotations that made few turns within the original length, keep the fast ones, and blend between."""
        if self.rotary_factor == 1:
            return frequencies
        turns = self.original_length * frequencies / (2 * np.pi)
        kept = np.interp(turns, [self.low_frequency_factor, self.high_frequency_factor], [0, 1])
        return (frequencies * (kept + (1 - kept) / self.rotary_factor)).astype(np.float32)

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
        matrices = 3 if self.is_like_llama else 2
        return self.layers * self.width * (2 * self.inner + 2 * self.key_width + matrices * self.hidden)

    @property
    def target_weights(self) -> int:
        return self.source_weights + self.vocab_size * self.width

    @property
    def parameters(self) -> int:
        """The number of parameters, leaving out norms and biases."""
        output_rows = 0 if self.tied else self.vocab_size
        position_rows = self.max_length if self.style == "gpt2" else 0
        return self.target_weights + (output_rows + position_rows) * self.width + self.adapter_parameters

    @property
    def adapter_parameters(self) -> int:
        projections = 4 if self.is_like_llama else 2  # The others have one for their queries, keys and values.
        return self.layers * self.lora_rank * (projections * self.width + 2 * self.inner + 2 * self.key_width)

    def longest_target(self, source: Any) -> Any:
        """The end token is never read, so it needs no position."""
        return self.max_length + 1 - source

    def forward_flops(self, source: Any, target: Any) -> Any:
        attention = 2 * self.layers * self.inner * (source + target) ** 2
        return 2 * (source * self.source_weights + target * self.target_weights + attention)

    def activations(self, source: Any, target: Any) -> Any:
        hidden_arrays = 4 if self.is_like_llama else 2
        block = hidden_arrays * self.hidden + 4 * self.inner + 6 * self.width
        tokens = source + target
        return self.layers * tokens * (block + 3 * self.heads * tokens) + 2 * target * self.vocab_size
