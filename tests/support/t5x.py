"""Small T5X checkpoints in each layout, and T5's forward pass in NumPy to compare with."""

import numpy as np
import tensorstore as ts
import tokenizers
from flax.serialization import msgpack_serialize
from flax.traverse_util import unflatten_dict

from cgjax.text.tokenizer import END

PIECES = ["<pad>", "</s>", "<unk>", "▁", *(mark + letter for mark in ("", "▁") for letter in "abcde[]")]
WIDTH, HEADS, INNER, HIDDEN = 8, 3, 12, 10


def save_tokenizer(folder):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=2))
    tokenizer.add_special_tokens(PIECES[:3])
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    tokenizer.save(str(folder / "tokenizer.json"))


def t5x_target(gated):
    """Random parameters with T5X's names and shapes: one encoder layer and two decoder layers."""
    shapes = {"token_embedder.embedding": (len(PIECES), WIDTH)}
    shapes |= {"decoder.logits_dense.kernel": (WIDTH, len(PIECES))} if gated else {}
    for side in ("encoder", "decoder"):
        shapes |= {f"{side}.relpos_bias.rel_embedding": (HEADS, 32), f"{side}.{side}_norm.scale": (WIDTH,)}
    decoder = {"self_attention": "self_attention", "encoder_decoder_attention": "cross_attention"}
    for layer in ("encoder.layers_0", "decoder.layers_0", "decoder.layers_1"):
        for attention, norm in (decoder if "decoder" in layer else {"attention": "attention"}).items():
            shapes |= {f"{layer}.{attention}.{part}.kernel": (WIDTH, INNER) for part in ("query", "key", "value")}
            shapes |= {
                f"{layer}.{attention}.out.kernel": (INNER, WIDTH),
                f"{layer}.pre_{norm}_layer_norm.scale": (WIDTH,),
            }
        shapes |= {f"{layer}.mlp.{part}.kernel": (WIDTH, HIDDEN) for part in (("wi_0", "wi_1") if gated else ("wi",))}
        shapes |= {f"{layer}.mlp.wo.kernel": (HIDDEN, WIDTH), f"{layer}.pre_mlp_layer_norm.scale": (WIDTH,)}
    rng = np.random.default_rng(34)  # With this seed, greedy outputs end at several lengths.
    return {name: rng.normal(len(shape) == 1, 0.5, shape).astype("f") for name, shape in shapes.items()}


def t5x_logits(target, source, inputs):
    """T5's forward pass in NumPy, on T5X's parameters, for sequences short enough to have a bucket an offset."""

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * target[f"{name}.scale"]

    def attend(x, memory, name, bias):
        query, key, value = (
            (y @ target[f"{name}.{part}.kernel"]).reshape(len(y), HEADS, -1)
            for y, part in ((x, "query"), (memory, "key"), (memory, "value"))
        )
        weights = np.exp(np.einsum("qhd,khd->hqk", query, key) + bias)
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), value)
        return mixed.reshape(len(x), -1) @ target[f"{name}.out.kernel"]

    def mlp(x, layer):
        x = norm(x, f"{layer}.pre_mlp_layer_norm")
        if f"{layer}.mlp.wi.kernel" in target:
            return np.maximum(x @ target[f"{layer}.mlp.wi.kernel"], 0) @ target[f"{layer}.mlp.wo.kernel"]
        gate = x @ target[f"{layer}.mlp.wi_0.kernel"]
        gate = gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
        return (gate * (x @ target[f"{layer}.mlp.wi_1.kernel"])) @ target[f"{layer}.mlp.wo.kernel"]

    table = target["token_embedder.embedding"].astype(float)
    x, ahead = table[source], np.arange(len(source)) - np.arange(len(source))[:, None]
    bias = target["encoder.relpos_bias.rel_embedding"][:, abs(ahead) + 16 * (ahead > 0)]
    normed = norm(x, "encoder.layers_0.pre_attention_layer_norm")
    x = x + attend(normed, normed, "encoder.layers_0.attention", bias)
    memory = norm(x + mlp(x, "encoder.layers_0"), "encoder.encoder_norm")
    x, ahead = table[inputs], np.arange(len(inputs)) - np.arange(len(inputs))[:, None]
    bias = np.where(ahead > 0, -np.inf, target["decoder.relpos_bias.rel_embedding"][:, abs(ahead)])
    for layer in ("decoder.layers_0", "decoder.layers_1"):
        normed = norm(x, f"{layer}.pre_self_attention_layer_norm")
        x = x + attend(normed, normed, f"{layer}.self_attention", bias)
        x = x + attend(
            norm(x, f"{layer}.pre_cross_attention_layer_norm"), memory, f"{layer}.encoder_decoder_attention", 0
        )
        x = x + mlp(x, layer)
    return norm(x, "decoder.decoder_norm") @ target.get("decoder.logits_dense.kernel", table.T / WIDTH**0.5)


def save_t5x(folder, target, form="msgpack"):
    """A model folder, as T5X's own checkpointer or Orbax writes it."""
    step = folder / "checkpoint_1000"
    (folder / "checkpoint_900").mkdir(parents=True)
    save_tokenizer(folder)
    state = {"step": np.array(1000, np.int32)}
    if form != "msgpack":
        import orbax.checkpoint as ocp

        handler = ocp.PyTreeCheckpointHandler(use_ocdbt=form != "orbax", use_zarr3=form == "zarr3")
        ocp.Checkpointer(handler).save(step / "state", {"target": unflatten_dict(target, sep="."), "state": state})
        return folder
    leaves = dict(target)
    for name, array in target.items():
        if array.ndim == 2:
            metadata = {"compressor": {"id": "gzip"}, "shape": list(array.shape), "chunks": [4, array.shape[1]]}
            spec = {"driver": "zarr", "dtype": array.dtype.name, "metadata": metadata}
            kvstore = {"driver": "file", "path": str(step / f"target.{name}")}
            ts.open(spec | {"kvstore": kvstore}, create=True).result().write(array).result()
            leaves[name] = spec | {"kvstore": {"driver": "gfile", "path": f"target.{name}"}}
    content = {"version": 3, "optimizer": {"target": unflatten_dict(leaves, sep="."), "state": state}}
    (step / "checkpoint").write_bytes(msgpack_serialize(content))
    return folder
