"""Small folders of causal language models with random weights, written without transformers."""

import json

import numpy as np
import tokenizers
from safetensors.numpy import save_file

from cgjax.models.weights import links
from cgjax.models.weights.causal import CausalCheckpoint, transformers_format

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 24, "max_position_embeddings": 64}
CONFIGS = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64},
    "gpt_neox": SIZES | {"num_attention_heads": 2},
    "llama": SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2},
    "qwen2": SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2},
}


def save_language_model(folder, style, texts, **changes):
    """Llama's tokenizer adds a start token. None has its end token at id 1."""
    folder.mkdir()
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    options = {"special_tokens": ["<end>", "<start>"], "initial_alphabet": tokenizer.pre_tokenizer.alphabet()}
    tokenizer.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(vocab_size=300, show_progress=False, **options))
    if style == "llama":
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<start> $A", None, [("<start>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"model_type": style, "vocab_size": 300, "eos_token_id": 0, **CONFIGS[style]}
    (folder / "config.json").write_text(json.dumps(config))
    shapes = links.shapes_of(transformers_format(CausalCheckpoint(str(folder)).architecture, {}).links)
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    scales = {name: 1 + tensor for name, tensor in tensors.items() if tensor.ndim == 1 and name.endswith("weight")}
    save_file(tensors | scales, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder
