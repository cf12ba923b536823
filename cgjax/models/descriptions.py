"""Each architecture in words, as `ModelFamily.describe` returns them. This module does not import JAX."""

from cgjax.models.architecture import SMALL_INIT_TABLE_RANGE, Architecture
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.recurrent.architecture import RecurrentArchitecture

ACTIVATIONS = {"relu": "ReLU", "gelu": "GELU", "gelu_new": "GELU", "silu": "SiLU"}
GATED_ACTIVATIONS = {"relu": "ReGLU", "gelu": "GEGLU", "gelu_new": "GEGLU", "silu": "SwiGLU"}
CAUSAL_STYLES = {"gpt2": "GPT-2", "gpt_neox": "GPT-NeoX", "llama": "Llama", "qwen2": "Qwen2"}
NORMS = {"pre": "layer norm before each sublayer", "post": "layer norm after each sublayer", "none": "no layer norm"}
BIASES = {
    "all": "bias vectors",
    "feed_forward": "bias vectors only in the feed-forward layers",
    "none": "no bias vectors",
}


def describe_transformer(arch: Architecture, *, pretrained: bool) -> dict[str, str]:
    if not arch.encoder_layers:
        kind, layers = "decoder-only transformer", _count(arch.decoder_layers, "layer")
    elif not arch.decoder_layers:
        kind, layers = "encoder-only transformer", _count(arch.encoder_layers, "layer")
    else:
        kind, layers = "encoder-decoder transformer", f"{arch.encoder_layers} + {arch.decoder_layers} layers"
    if arch.shared_layers:
        layers += " that share their weights within a stack"
    parts = {
        "kind": _kind(kind, pretrained),
        "layers": layers,
        "width": f"width {arch.width:,}",
        "heads": _count(arch.heads, "head"),
        "feed_forward": _feed_forward(arch.activation, arch.gated, arch.hidden),
        "norm": "RMS norm before each sublayer" if arch.style == "t5" else NORMS[arch.norm_place],
        "positions": _positions(arch),
        "tables": _tables(arch),
    }
    if arch.embedding_scale != 1:
        parts["embedding_scale"] = f"embeddings multiplied by {arch.embedding_scale:g}"
    if arch.has_dense_head:
        parts["head"] = "a dense layer before the output layer"
    if arch.style == "bert":
        parts |= {"biases": BIASES[arch.biases], "init": _init(arch), "dropout": _dropout(arch)}
    elif not pretrained:
        parts["init"] = "T5's initialisation"
    return parts | _adapters(arch.lora_rank)


def describe_causal(arch: CausalArchitecture, *, pretrained: bool) -> dict[str, str]:
    heads = _count(arch.heads, "head")
    if arch.key_heads < arch.heads:
        heads += f" that share {_count(arch.key_heads, 'key-value head')}"
    rotary = "scaled rotary" if arch.rotary_factor != 1 else "rotary"
    return {
        "kind": _kind(f"decoder-only transformer of the {CAUSAL_STYLES[arch.style]} family", pretrained),
        "layers": _count(arch.layers, "layer"),
        "width": f"width {arch.width:,}",
        "heads": heads,
        "feed_forward": _feed_forward(arch.activation, arch.is_like_llama, arch.hidden),
        "positions": "learned positions" if arch.style == "gpt2" else f"{rotary} positions",
        **_adapters(arch.lora_rank),
    }


def describe_recurrent(arch: RecurrentArchitecture) -> dict[str, str]:
    return {
        "kind": _kind(f"encoder-decoder {arch.cell.upper()}", pretrained=False),
        "layers": f"{arch.recurrent_layers} + {arch.recurrent_layers} layers",
        "width": f"width {arch.width:,}",
        "attention": "Luong's attention" if arch.attention else "no attention",
    }


def _kind(noun: str, pretrained: bool) -> str:
    if pretrained:
        return f"a pretrained {noun}"
    return f"{'an' if noun.startswith('e') else 'a'} {noun} from random weights"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _feed_forward(activation: str, gated: bool, hidden: int) -> str:
    names = GATED_ACTIVATIONS if gated else ACTIVATIONS
    return f"{names[activation]} feed-forward layers of width {hidden:,}"


def _adapters(rank: int) -> dict[str, str]:
    return {"adapters": f"only LoRA adapters of rank {rank} trained"} if rank else {}


def _positions(arch: Architecture) -> str:
    kind = arch.position_kind
    if kind == "none":
        return "no positions"
    if kind == "relative":
        return "T5's relative position biases"
    if kind == "rotary":
        where = ", in cross-attention too" if arch.rotary_cross_attention else ""
        return f"rotary positions (theta {arch.rotary_theta:,.10g}{where})"
    if arch.position_scale is None:
        return "learned positions" if kind == "learned" else "sinusoidal positions as large as the initial embeddings"
    if kind == "learned":
        return f"learned positions multiplied by {arch.position_scale:g}"
    return f"sinusoidal positions of amplitude {arch.position_scale:g}"


def _tables(arch: Architecture) -> str:
    if not arch.has_source_table:
        return "one table for the embeddings and the output" if arch.tied else "separate embedding and output tables"
    if arch.tied:
        return "one table for the source and one for the target and the output"
    return "separate source, target and output tables"


def _init(arch: Architecture) -> str:
    if arch.init != "small":
        return f"initial weights of SD {arch.initial_std:.3g}"
    tables = f"tables uniform within ±{arch.init_scale * SMALL_INIT_TABLE_RANGE:.3g}"
    return f"initial weights of SD {arch.initial_std:.3g} (cut at two SDs; {tables})"


def _dropout(arch: Architecture) -> str:
    optional = {
        "the embeddings": arch.drop_embeddings,
        "the attention weights": arch.drop_attention,
        "the feed-forward activations": arch.drop_hidden,
    }
    sites = ", ".join(site for site, is_dropped in optional.items() if is_dropped)
    return f"any dropout on {sites} and each sublayer's output" if sites else "any dropout on each sublayer's output"
