"""A transformer's `TextArchitecture`: its sizes, its options, and what it costs. This module does not import JAX."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, get_args, get_origin

FUSED_LAYERS = {"/attention/query_key_value": 3, "/cross_attention/key_value": 2}
"""The dense layers that compute several of attention's projections, and how many."""
FUSED_AXES = {"kernel": 1, "bias": 0, "lora_a": 1, "lora_b": 0}
"""The axis along which each of their parameters joins those projections."""
FUSED_PROJECTIONS = {
    f"{layer}/{name}": (axis, count) for layer, count in FUSED_LAYERS.items() for name, axis in FUSED_AXES.items()
}
BERT_STD = 0.02
SMALL_INIT_TABLE_RANGE = 0.1
BERT_OPTIONS = (
    "norm",
    "biases",
    "dense_head",
    "shared_embeddings",
    "init",
    "init_scale",
    "embedding_scale",
    "position_scale",
    "rotary_theta",
    "rotary_cross_attention",
    "drop_embeddings",
    "drop_attention",
    "drop_hidden",
)
"""The fields of `Architecture` that the `t5` style does not take."""


def check_fields(arch: Any, may_be_zero: Collection[str] = ()) -> None:
    """Raise `ValueError` if one of a dataclass's sizes is no whole number, or one of its names is not allowed."""
    for field in fields(arch):
        value = getattr(arch, field.name)
        options = get_args(field.type) if get_origin(field.type) is Literal else ()
        minimum = 0 if field.name in may_be_zero else 1
        if options and value not in options:
            raise ValueError(f"{field.name} is {value!r}, but must be one of {', '.join(filter(None, options))}")
        if field.type is int and (type(value) is not int or value < minimum):
            raise ValueError(f"{field.name} is {value!r}, but must be a whole number from {minimum}")
        if field.type is float and not (isinstance(value, Real) and float(value) >= 0):
            raise ValueError(f"{field.name} is {value!r}, but must be a number from 0")


@dataclass(frozen=True)
class Architecture:
    """An encoder-decoder transformer in one of two styles.

    `t5`: RMS norm before each sublayer, relative position biases, no bias vectors, one embedding table.
    `bert`: layer norm after each sublayer, learned positions, bias vectors, a table for each side, and a
    dense head before the output layer. The fields from `norm` on change that, as the `[model]` keys of the same
    names do.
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

    norm: Literal["", "post", "pre", "none"] = ""
    """By default, the style's."""
    biases: Literal["all", "feed_forward", "none"] = "all"
    dense_head: bool | None = None
    """By default, a post-norm model with an encoder has one."""
    shared_embeddings: bool = False
    init: Literal["bert", "width", "small"] = "bert"
    init_scale: float = 1.0
    embedding_scale: float = 1.0
    position_scale: float | None = None
    """By default, learned positions are not scaled, and sinusoids have the size at which the embeddings start."""
    rotary_theta: float = 10_000.0
    rotary_cross_attention: bool = False
    drop_embeddings: bool = True
    drop_attention: bool = True
    drop_hidden: bool = False

    recurrent_layers: ClassVar[int] = 0
    may_be_zero: ClassVar[tuple[str, ...]] = ("vocab_size", "decoder_layers", "lora_rank")

    def __post_init__(self) -> None:
        check_fields(self, self.may_be_zero)
        if self.positions == "rotary" and self.head_width % 2:
            raise ValueError(f"rotary positions need an even width for each head, not {self.head_width}")
        scales = {"init_scale": self.init_scale, "embedding_scale": self.embedding_scale}
        if self.position_scale is not None:
            scales["position_scale"] = self.position_scale
        for name, scale in scales.items():
            if not (isinstance(scale, Real) and scale > 0):
                raise ValueError(f"{name} is {scale!r}, but must be a number above 0")
        if self.rotary_theta <= 1:
            raise ValueError(f"rotary_theta is {self.rotary_theta!r}, but must be a number above 1")
        for name in BERT_OPTIONS:
            if self.style == "t5" and getattr(self, name) != getattr(Architecture, name):
                raise ValueError(f"{name} is set, but only the style 'bert' takes it")

    @property
    def position_kind(self) -> str:
        return self.positions or ("relative" if self.style == "t5" else "learned")

    @property
    def norm_place(self) -> str:
        return self.norm or ("pre" if self.style == "t5" else "post")

    @property
    def has_dense_head(self) -> bool:
        if self.dense_head is None:
            return self.norm_place == "post" and self.encoder_layers > 0
        return self.dense_head

    @property
    def has_source_table(self) -> bool:
        """Whether the encoder embeds with another table than the decoder."""
        has_two_sides = self.encoder_layers > 0 and self.decoder_layers > 0
        return self.style == "bert" and has_two_sides and not self.shared_embeddings

    @property
    def has_biases(self) -> bool:
        """Whether attention's projections and the output layer have bias vectors."""
        return self.style == "bert" and self.biases == "all"

    @property
    def has_feed_forward_biases(self) -> bool:
        return self.style == "bert" and self.biases != "none"

    @property
    def initial_std(self) -> float | None:
        """The SD of the normal distribution of each dense layer's kernel. T5 scales it to each layer instead."""
        if self.style == "t5":
            return None
        stds = {"bert": BERT_STD, "width": self.width**-0.5, "small": (2 / (5 * self.width)) ** 0.5}
        return self.init_scale * stds[self.init]

    @property
    def table_std(self) -> float:
        """The SD at which the tables of tokens and of positions start."""
        if self.init == "small":
            return self.init_scale * SMALL_INIT_TABLE_RANGE / 3**0.5
        return self.initial_std or 1.0

    @property
    def attention_scale(self) -> float:
        """What attention's scores are multiplied by. T5 starts its queries smaller instead."""
        return 1.0 if self.style == "t5" else self.head_width**-0.5

    def longest_target(self, source: Any) -> Any:
        return self.max_length

    def with_vocabulary(self, size: int) -> "Architecture":
        return replace(self, vocab_size=size)

    @property
    def inner(self) -> int:
        """The width of all heads together."""
        return self.heads * self.head_width

    @property
    def key_heads(self) -> int:
        """Each head has keys and values of its own."""
        return self.heads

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
    def projection_weights(self) -> int:
        """The size of one of attention's four projections."""
        return self.width * self.inner

    @property
    def layer_weights(self) -> int:
        """The weights of one self-attention and one feed-forward layer."""
        matrices = 3 if self.gated else 2
        return 4 * self.projection_weights + matrices * self.width * self.hidden

    @property
    def output_weights(self) -> int:
        head = self.width**2 if self.has_dense_head else 0
        return head + self.vocab_size * self.width

    @property
    def source_weights(self) -> int:
        return self.encoder_layers * self.layer_weights + self.decoder_layers * 2 * self.projection_weights

    @property
    def target_weights(self) -> int:
        return self.decoder_layers * (self.layer_weights + 2 * self.projection_weights) + self.output_weights

    @property
    def parameters(self) -> int:
        """The number of parameters, leaving out norms and biases."""
        depths = [depth for depth in (self.encoder_layers, self.decoder_layers) if depth]
        if self.shared_layers:
            depths = [1] * len(depths)
        cross_attention = depths[1] * 4 * self.projection_weights if len(depths) == 2 else 0
        target_rows = 0 if self.tied else self.vocab_size
        source_rows = self.vocab_size if self.has_source_table else 0
        position_rows = len(depths) * self.max_length if self.position_kind == "learned" else 0
        tables = (target_rows + source_rows + position_rows) * self.width
        stacks = sum(depths) * self.layer_weights + cross_attention
        return stacks + tables + self.output_weights + self.adapter_parameters

    @property
    def adapter_parameters(self) -> int:
        projections = 4 * self.encoder_layers + 8 * self.decoder_layers
        return projections * self.lora_rank * (self.width + self.inner)

    @property
    def layer_activations(self) -> int:
        """Roughly how many numbers one layer keeps for each token, besides attention's scores."""
        hidden_arrays = 4 if self.gated else 2
        return hidden_arrays * self.hidden + 4 * self.inner + 6 * self.width

    def attention_scores(self, source: float, target: float) -> float:
        """Count the attention scores in a forward pass over one row with these lengths."""
        return self.heads * (self.encoder_layers * source**2 + self.decoder_layers * target * (target + source))

    def forward_flops(self, source: float, target: float) -> float:
        attention = 2 * self.head_width * self.attention_scores(source, target)
        return 2 * (source * self.source_weights + target * self.target_weights + attention)

    def activations(self, source: float, target: float) -> float:
        cross = self.decoder_layers * (2 * self.inner * (source + target) + 3 * self.width * target)
        blocks = self.layer_activations * (source * self.encoder_layers + target * self.decoder_layers)
        return blocks + cross + 3 * self.attention_scores(source, target) + 2 * target * self.vocab_size


@dataclass(frozen=True)
class DecoderArchitecture(Architecture):
    """A decoder-only transformer, which reads the source as a prompt. `max_length` is of both sides together.

    The prompt has no labels, so of its last layer only the keys and values are computed.
    """

    may_be_zero: ClassVar[tuple[str, ...]] = ("vocab_size", "encoder_layers", "lora_rank")

    def longest_target(self, source: Any) -> Any:
        """A target's last token is never read, so it needs no position."""
        return self.max_length + 1 - source

    @property
    def source_weights(self) -> int:
        return (self.layers - 1) * self.layer_weights + 2 * self.projection_weights

    @property
    def target_weights(self) -> int:
        return self.layers * self.layer_weights + self.output_weights

    def attention_scores(self, source: float, target: float) -> float:
        return self.heads * ((self.layers - 1) * source**2 + self.layers * target * (target + source))

    def forward_flops(self, source: float, target: float) -> float:
        """The prompt's last token is the target's first input, so it is not counted twice."""
        return super().forward_flops(source - 1, target)

    def activations(self, source: float, target: float) -> float:
        blocks = self.layer_activations * (source * (self.layers - 1) + target * self.layers)
        last_prompt_layer = source * (2 * self.inner + 2 * self.width)
        return blocks + last_prompt_layer + 3 * self.attention_scores(source, target) + 2 * target * self.vocab_size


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
DECODER = DecoderArchitecture(
    width=128,
    heads=4,
    head_width=32,
    hidden=512,
    encoder_layers=0,
    decoder_layers=2,
    style="bert",
    norm="pre",
    scale_output=False,
    epsilon=1e-5,
    max_length=512,
)
