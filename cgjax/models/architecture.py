"""A transformer's `TextArchitecture`: its sizes, and what it costs. This module does not import JAX."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, get_args

OPTIONAL = ("positions", "shared_layers", "lora_rank")
FUSED_PROJECTIONS = {
    f"{layer}/{name}": (axis, count)
    for layer, count in (("/attention/query_key_value", 3), ("/cross_attention/key_value", 2))
    for name, axis in (("kernel", 1), ("bias", 0), ("lora_a", 1), ("lora_b", 0))
}


def check_fields(arch: Any, may_be_zero: Collection[str] = ()) -> None:
    """Raise `ValueError` if one of a dataclass's sizes is no whole number, or one of its names is not allowed."""
    for field in fields(arch):
        value, least = getattr(arch, field.name), int(field.name not in may_be_zero)
        if (options := get_args(field.type)) and value not in options:
            raise ValueError(f"{field.name} is {value!r}, but must be one of {', '.join(filter(None, options))}")
        if field.type is int and (type(value) is not int or value < least):
            raise ValueError(f"{field.name} is {value!r}, but must be a whole number from {least}")
        if field.type is float and not (isinstance(value, Real) and float(value) >= 0):
            raise ValueError(f"{field.name} is {value!r}, but must be a number from 0")


@dataclass(frozen=True)
class Architecture:
    """An encoder-decoder transformer in one of two styles.

    `t5`: RMS norm before each sublayer, relative position biases, no bias vectors, one embedding table.
    `bert`: layer norm after each sublayer, learned positions, bias vectors, a table for each side, and a
    dense head before the output layer.
    """

    width: int
    heads: int
    head_width: int
    hidden: int
    encoder_layers: int
    decoder_layers: int
    """With 0, the model is an encoder that learns to fill in masked words."""
    vocab_size: int = 0
    style: Literal["t5", "bert"] = "t5"
    activation: Literal["relu", "gelu", "gelu_new", "silu"] = "relu"
    gated: bool = False
    tied: bool = True
    scale_output: bool = True
    buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6
    max_length: int = 4096
    """The most tokens in a source or a target, with the end token. Attention's memory grows with its square."""
    positions: Literal["", "learned", "sinusoidal", "relative", "rotary", "none"] = ""
    """By default, the style's."""
    shared_layers: bool = False
    """Whether each stack applies one layer again and again."""
    lora_rank: int = 0

    recurrent_layers: ClassVar[int] = 0

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero=("vocab_size", "decoder_layers", "lora_rank"))
        if self.positions == "rotary" and self.head_width % 2:
            raise ValueError(f"rotary positions need an even width for each head, not {self.head_width}")

    def __repr__(self) -> str:
        """A model file's identity may hold this text, so the optional fields are in it only if they are set."""
        shown = (field.name for field in fields(self) if field.name not in OPTIONAL or getattr(self, field.name))
        return f"Architecture({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def position_kind(self) -> str:
        return self.positions or ("relative" if self.style == "t5" else "learned")

    @property
    def has_biases(self) -> bool:
        return self.style == "bert"

    @property
    def initial_std(self) -> float | None:
        """That of every matrix. T5 has none, as it scales each to its layer."""
        return None if self.style == "t5" else 0.02

    def longest_target(self, source: Any) -> int:
        return self.max_length

    def with_vocabulary(self, size: int) -> "Architecture":
        return replace(self, vocab_size=size)

    @property
    def inner(self) -> int:
        """The width of all heads together."""
        return self.heads * self.head_width

    @property
    def layers(self) -> int:
        return self.encoder_layers + self.decoder_layers

    @property
    def cached_values(self) -> int:
        return 2 * self.decoder_layers * self.inner

    @property
    def scoring_values(self) -> int:
        return 2 * self.vocab_size + 4 * self.hidden + 3 * 1024 * self.heads

    @property
    def source_weights(self) -> int:
        layer = 4 * self.width * self.inner + (2 + self.gated) * self.width * self.hidden
        return self.encoder_layers * layer + self.decoder_layers * 2 * self.width * self.inner

    @property
    def target_weights(self) -> int:
        layer = 6 * self.width * self.inner + (2 + self.gated) * self.width * self.hidden
        head = self.width**2 if self.style == "bert" else 0
        return self.decoder_layers * layer + head + self.vocab_size * self.width

    @property
    def parameters(self) -> int:
        """The number of parameters, leaving out norms and biases."""
        stacks, rows = 1 + (self.decoder_layers > 0), 0 if self.tied else self.vocab_size
        rows += self.vocab_size * (stacks - 1) * (self.style == "bert")
        rows += self.max_length * stacks * (self.position_kind == "learned")
        held = replace(self, encoder_layers=1, decoder_layers=stacks - 1) if self.shared_layers else self
        return held.source_weights + held.target_weights + rows * self.width + self.adapter_parameters

    @property
    def adapter_parameters(self) -> int:
        projections = 4 * self.encoder_layers + 8 * self.decoder_layers
        return projections * self.lora_rank * (self.width + self.inner)

    def attention_scores(self, source: float, target: float) -> float:
        """Count the attention scores in a forward pass over one row with these lengths."""
        return self.heads * (self.encoder_layers * source**2 + self.decoder_layers * target * (target + source))

    def forward_flops(self, source: float, target: float) -> float:
        attention = 2 * self.head_width * self.attention_scores(source, target)
        return 2 * (source * self.source_weights + target * self.target_weights + attention)

    def activations(self, source: float, target: float) -> float:
        block = (2 + 2 * self.gated) * self.hidden + 4 * self.inner + 6 * self.width
        cross = self.decoder_layers * (2 * self.inner * (source + target) + 3 * self.width * target)
        blocks = block * (source * self.encoder_layers + target * self.decoder_layers)
        return blocks + cross + 3 * self.attention_scores(source, target) + 2 * target * self.vocab_size


def fused_parameters(arch: Any) -> Mapping[str, tuple[int, int]]:
    """Return the parameters that hold several of attention's projections, as `engine.optimizers.Fused`.

    GPT-2's projections and a recurrent layer's gates do not count, since transformers and PyTorch join those too.
    """
    return FUSED_PROJECTIONS if isinstance(arch, Architecture) else {}


def from_scratch(layers: int, width: int, heads: int, hidden: int, **options: Any) -> Architecture:
    """Return an architecture for training from random weights, with `layers` in the encoder and in the decoder.

    `width` is the model dimension, which the `heads` divide, and `hidden` that of the feed-forward layers. `options`
    set any other field of `Architecture`. The style is `bert`, because AdamW learns T5's relative positions slowly.
    """
    if heads < 1 or width % heads:
        raise ValueError(f"a width of {width} does not divide among {heads} heads")
    shape = Architecture(
        width=width,
        heads=heads,
        head_width=width // heads,
        hidden=hidden,
        encoder_layers=layers,
        decoder_layers=layers,
        style="bert",
        scale_output=False,
        epsilon=1e-12,
        max_length=512,
    )
    return replace(shape, **options)


PRESETS = {
    "transformer": from_scratch(layers=2, width=128, heads=4, hidden=512),
    "tiny": from_scratch(layers=2, width=64, heads=4, hidden=128),
    "transformer-1m": from_scratch(layers=2, width=128, heads=4, hidden=512),
    "transformer-4m": from_scratch(layers=2, width=300, heads=4, hidden=512, activation="gelu"),
    "transformer-12m": from_scratch(layers=4, width=320, heads=5, hidden=1280, max_length=1024),
    "transformer-45m": from_scratch(layers=6, width=512, heads=8, hidden=2048, max_length=1024),
    "transformer-100m": from_scratch(layers=6, width=768, heads=12, hidden=3072, max_length=1024),
    "bert-tiny": from_scratch(layers=2, width=128, heads=2, hidden=512, activation="gelu", decoder_layers=0),
}
