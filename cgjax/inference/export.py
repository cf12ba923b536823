"""Writes a kept T5 run as a folder that transformers loads."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers
from safetensors.numpy import save_file

from cgjax.errors import InputError
from cgjax.inference.saved_model import TOKENIZER, WEIGHTS, SavedModel
from cgjax.models.pretrained import FEED_FORWARDS
from cgjax.models.weights import as_transformers
from cgjax.text.tokenizer import END, START

TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "clean_up_tokenization_spaces": False,
    "model_input_names": ["input_ids", "attention_mask"],
}


def write_transformers(run: SavedModel, out: Path) -> None:
    """`out` must be new or empty. It appears whole, or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} exists, and an export writes over nothing. Name a new or empty folder.")
    arch, config = run.arch, _config(run)
    try:
        flat = run.tensors()
        if not config["tie_word_embeddings"]:
            # transformers scales the output only where it ties, so any other scale goes into the head itself.
            scale = arch.width**-0.5 if arch.scale_output else 1.0
            flat["output_embedding"] = scale * flat["embedding" if arch.tied else "output_embedding"]
        tensors = as_transformers(replace(arch, tied=config["tie_word_embeddings"]), flat)
    except KeyError as name:
        raise InputError(f"{run.folder / WEIGHTS} lacks the parameter {name}. Restore that folder.") from None
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            (folder := Path(scratch, "model")).mkdir()
            save_file(tensors, folder / "model.safetensors", {"format": "pt"})
            (folder / "config.json").write_text(json.dumps(config, indent=1))
            (folder / "tokenizer_config.json").write_text(json.dumps(TOKENIZER_CONFIG, indent=1))
            if run.words is None:
                shutil.copyfile(run.folder / TOKENIZER, folder / TOKENIZER)
            else:
                _word_tokenizer(run.words).save(str(folder / TOKENIZER))
            folder.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Use another --out.") from None


def _config(run: SavedModel) -> dict[str, Any]:
    arch = run.arch
    layer = {"activation": arch.activation, "gated": arch.gated}
    kind = next((name for name, fields in FEED_FORWARDS.items() if fields == layer), None)
    if arch.style != "t5" or run.custom_code or not kind:
        raise InputError(
            f"The model of the run {run.folder.name} is not a T5 1.0 or 1.1, so transformers' T5 cannot load it. Use "
            f"`cgjax predict`, or read its {WEIGHTS} yourself."
        )
    if run.tokens:
        raise InputError(
            f"The run {run.folder.name} has model.vocabulary = 'task', so T5's tokenizer no longer fits it. Use "
            "`cgjax predict`, or train with the full vocabulary."
        )
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        "vocab_size": arch.vocab_size,
        "d_model": arch.width,
        "num_heads": arch.heads,
        "d_kv": arch.head_width,
        "d_ff": arch.hidden,
        "num_layers": arch.encoder_layers,
        "num_decoder_layers": arch.decoder_layers,
        "feed_forward_proj": kind,
        "tie_word_embeddings": arch.tied and arch.scale_output,
        "relative_attention_num_buckets": arch.buckets,
        "relative_attention_max_distance": arch.max_distance,
        "layer_norm_epsilon": arch.epsilon,
        "decoder_start_token_id": START,
        "pad_token_id": START,
        "eos_token_id": END,
    } | ({"cgjax_escapes": dict(run.escapes)} if run.escapes else {})


def _word_tokenizer(words: list[str]) -> tokenizers.Tokenizer:
    vocabulary = {word: index for index, word in enumerate(["<pad>", "</s>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    return tokenizer
