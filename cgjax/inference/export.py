"""Writes a saved model as a folder that transformers loads."""

import json
import shutil
import tempfile
from pathlib import Path

import tokenizers
from safetensors.numpy import save_file

from cgjax.errors import InputError
from cgjax.inference.saved_model import TOKENIZER, WEIGHTS, SavedModel
from cgjax.text.tokenizer import END

TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "clean_up_tokenization_spaces": False,
    "model_input_names": ["input_ids", "attention_mask"],
}


def write_transformers(saved: SavedModel, out: Path) -> None:
    """Write the model and its tokenizer into `out`, which must be new or empty. It appears whole, or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} exists, and an export writes over nothing. Name a new or empty folder.")
    if saved.custom_code:
        raise InputError(
            f"The model of the run {saved.folder.name} is not a T5, but a class of your own that transformers cannot "
            f"load. Use `cgjax predict`, or read its {WEIGHTS} yourself."
        )
    if saved.pattern or saved.respells:
        cause = "sets model.tokens" if saved.pattern else "spells some words otherwise than its tokenizer.json"
        raise InputError(f"The run {saved.folder.name} {cause}, so transformers would misread it. Use `cgjax predict`.")
    if saved.tokens:
        raise InputError(
            f"The run {saved.folder.name} has model.vocabulary = 'task', so T5's tokenizer no longer fits it. Use "
            "`cgjax predict`, or train with the full vocabulary."
        )
    try:
        config, tensors = saved.family.to_transformers(saved.arch, saved.tensors())
    except KeyError as name:
        raise InputError(f"{saved.folder / WEIGHTS} lacks the parameter {name}. Restore that folder.") from None
    config |= {"cgjax_escapes": dict(saved.escapes)} if saved.escapes else {}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            (folder := Path(scratch, "model")).mkdir()
            save_file(tensors, folder / "model.safetensors", {"format": "pt"})
            (folder / "config.json").write_text(json.dumps(config, indent=1))
            (folder / "tokenizer_config.json").write_text(json.dumps(TOKENIZER_CONFIG, indent=1))
            if saved.words is None:
                shutil.copyfile(saved.folder / TOKENIZER, folder / TOKENIZER)
            else:
                _word_tokenizer(saved.words).save(str(folder / TOKENIZER))
            folder.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Use another --out.") from None


def _word_tokenizer(words: list[str]) -> tokenizers.Tokenizer:
    vocabulary = {word: index for index, word in enumerate(["<pad>", "</s>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    return tokenizer
