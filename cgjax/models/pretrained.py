"""A T5 checkpoint in the transformers layout: its files and its configuration."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.hub import file_hash, find, read_tensors

if TYPE_CHECKING:
    import numpy as np

HUB_IDS = {
    **{f"t5-{size}": f"google-t5/t5-{size}" for size in ("small", "base", "large")},
    **{f"flan-t5-{size}": f"google/flan-t5-{size}" for size in ("small", "base", "large")},
}
FEED_FORWARDS: dict[str, dict[str, Any]] = {
    "relu": {"activation": "relu", "gated": False},
    "gated-gelu": {"activation": "gelu_new", "gated": True},
}


class Checkpoint(Protocol):
    """A pretrained T5, in any format."""

    name: str

    @property
    def architecture(self) -> Architecture: ...

    @property
    def tokenizer_file(self) -> Path: ...

    def tensors(self) -> dict[str, "np.ndarray"]:
        """In float32, named and shaped as transformers has them."""

    def hashes(self, *, weights: bool) -> dict[str, str]: ...


class Pretrained:
    """A checkpoint in the transformers layout. Each file is fetched when it is first needed."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def architecture(self) -> Architecture:
        """As the configuration states it. Only the tensors can settle `tied`: see `weights.load`."""
        path = self.file("config.json")
        config = _read_json(path)
        kind = config.get("feed_forward_proj", "relu")
        if config.get("model_type") != "t5" or kind not in FEED_FORWARDS:
            raise InputError(
                f"{path} describes a model of type '{config.get('model_type')}' with a '{kind}' feed-forward "
                "layer. Use a T5 1.0 or 1.1 model, such as t5-small or flan-t5-small."
            )
        tied = config.get("tie_word_embeddings", True)
        try:
            return Architecture(
                vocab_size=config["vocab_size"],
                width=config["d_model"],
                heads=config["num_heads"],
                head_width=config["d_kv"],
                hidden=config["d_ff"],
                encoder_layers=config["num_layers"],
                decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
                tied=tied,
                scale_output=config.get("scale_decoder_outputs", tied),
                buckets=config.get("relative_attention_num_buckets", 32),
                max_distance=config.get("relative_attention_max_distance", 128),
                epsilon=config.get("layer_norm_epsilon", 1e-6),
                **FEED_FORWARDS[kind],
            )
        except KeyError as key:
            raise InputError(f"{path} lacks the key {key}. Save the model again with transformers.") from None
        except ValueError as error:
            raise InputError(f"{path} is not usable: {error}. Save the model again with transformers.") from None

    @cached_property
    def weight_files(self) -> list[Path]:
        if single := self._find("model.safetensors"):
            return [single]
        if index := self._find("model.safetensors.index.json"):
            return [self.file(shard) for shard in sorted(set(_read_json(index)["weight_map"].values()))]
        return [self.file("model.safetensors")]

    @property
    def tokenizer_file(self) -> Path:
        return self.file("tokenizer.json")

    @property
    def is_described(self) -> bool:
        """Whether the hub's cache already holds this model's configuration and tokenizer."""
        from huggingface_hub import try_to_load_from_cache

        repo = HUB_IDS.get(self.name, self.name)
        return all(isinstance(try_to_load_from_cache(repo, name), str) for name in ("config.json", "tokenizer.json"))

    def tensors(self) -> dict[str, "np.ndarray"]:
        return {name: tensor for path in self.weight_files for name, tensor in read_tensors(path).items()}

    def hashes(self, *, weights: bool) -> dict[str, str]:
        """The sha256 of every file that the model is made from, with or without its weights."""
        paths = [self.file("config.json"), self.tokenizer_file, *(self.weight_files if weights else [])]
        return {path.name: file_hash(path) for path in paths}

    def file(self, name: str) -> Path:
        if path := self._find(name):
            return path
        raise InputError(
            f"The model '{self.name}' has no {name}. cgjax needs config.json, tokenizer.json and safetensors "
            "weights, as transformers' save_pretrained writes them for the model and its tokenizer, or else a "
            "T5X checkpoint_N folder."
        )

    def _find(self, name: str) -> Path | None:
        return find(HUB_IDS.get(self.name, self.name), name, "model.name")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Download or save the model again.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object. Download or save the model again.")
    return content
