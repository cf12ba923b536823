"""Writes a saved model as a folder that transformers loads, or its adapters as one that peft loads."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import tokenizers

from cgjax.errors import InputError
from cgjax.inference.saved_model import TOKENIZER, WEIGHTS, SavedModel
from cgjax.models.weights import links
from cgjax.models.weights.hub import write_tensors
from cgjax.models.weights.links import TransformersFormat
from cgjax.text.tokenizer import END, START, read_tokenizer

TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "clean_up_tokenization_spaces": False,
    "model_input_names": ["input_ids", "attention_mask"],
}


def write_transformers(saved: SavedModel, out: Path) -> str:
    """Write the model and its tokenizer into `out`, which must be new or empty. It appears whole, or not at all.

    Return the name of the class that loads it.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} exists, and an export writes over nothing. Name a new or empty folder.")
    _check_exportable(saved)
    saved.open_base()  # peft would put the adapters on whatever has that name now.
    convert = links.to_adapters if saved.base else links.to_tensors
    try:
        model = saved.family.transformers_format(saved.arch, saved.tensors())
        tensors = convert(model.links, model.params)
    except KeyError as name:
        raise InputError(f"{saved.folder / WEIGHTS} lacks the parameter {name}. Restore that folder.") from None
    tokenizer = read_tokenizer(saved.folder / TOKENIZER, None) if saved.words is None else _word_tokenizer(saved.words)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            folder = Path(scratch, "model")
            folder.mkdir()
            weights = "adapter_model.safetensors" if saved.base else "model.safetensors"
            write_tensors(folder / weights, tensors, {"format": "pt"})
            for file, content in _make_configs(saved, model, tokenizer).items():
                (folder / file).write_text(json.dumps(content, indent=1))
            if saved.words is None:
                shutil.copyfile(saved.folder / TOKENIZER, folder / TOKENIZER)
            else:
                (folder / TOKENIZER).write_text(tokenizer.to_str(pretty=True), encoding="utf-8")
            folder.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}. Make room, or use another --out.") from None
    return "peft's PeftModel" if saved.base else model.config["architectures"][0]


def _check_exportable(saved: SavedModel) -> None:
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


def _make_configs(saved: SavedModel, model: TransformersFormat, tokenizer: tokenizers.Tokenizer) -> dict[str, Any]:
    """Return the content of each JSON file, by its name."""
    padding = START if model.config.get("is_encoder_decoder") else model.end
    special_tokens = {"eos_token": tokenizer.id_to_token(model.end), "pad_token": tokenizer.id_to_token(padding)}
    ours: dict[str, Any] = {}
    if saved.escapes:
        ours["cgjax_escapes"] = dict(saved.escapes)
    if saved.prefix:
        ours["cgjax_prefix"] = saved.prefix
    configs = {"tokenizer_config.json": TOKENIZER_CONFIG | special_tokens | ours}
    if saved.base:
        configs["adapter_config.json"] = _peft_config(saved, model)
    else:
        configs["config.json"] = model.config | ours
    return configs


def _peft_config(saved: Any, model: TransformersFormat) -> dict[str, Any]:
    adapted = links.adapted(model.links, model.params).values()
    return {
        "peft_type": "LORA",
        "task_type": "SEQ_2_SEQ_LM" if model.config.get("is_encoder_decoder") else "CAUSAL_LM",
        "base_model_name_or_path": saved.base["name"],
        "revision": saved.base["revision"],
        "r": saved.arch.lora_rank,
        "lora_alpha": saved.arch.lora_rank,
        "target_modules": sorted({".".join(module.split(".")[-2:]) for link in adapted for module in link.theirs}),
        "fan_in_fan_out": not any(link.transposed for link in adapted),
    }


def _word_tokenizer(words: list[str]) -> tokenizers.Tokenizer:
    vocabulary = {word: index for index, word in enumerate(["<pad>", "</s>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    return tokenizer
