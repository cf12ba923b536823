"""Finds and reads a model's files, on the Hugging Face hub or in a folder."""

import hashlib
import json
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from cgjax.errors import InputError

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_location(name: str) -> bool:
    """Whether this is a hub id, or the absolute path of a folder."""
    return bool(HUB_ID.fullmatch(name)) or (Path(name).is_absolute() and Path(name).is_dir())


def find(location: str, name: str, key: str = "model.name") -> Path | None:
    """Return a file of a folder or a hub repository, or None if it has none. `key` is the setting that named it."""
    if Path(location).is_absolute():
        path = Path(location, name)
        return path if path.is_file() else None

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    # A cached file wins, so that a launch needs no network and an upstream edit cannot change a study.
    if isinstance(cached := try_to_load_from_cache(location, name), str):
        return Path(cached)
    if cached is not None:  # The cache records that the repository has no such file.
        return None
    try:
        return Path(hf_hub_download(location, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        raise InputError(
            f"Could not fetch {name} of the model '{location}' from the Hugging Face hub "
            f"({type(error).__name__}), and no folder has that name. Check the name and the network, or set "
            f"{key} to a folder that holds the model."
        ) from None


def model_file(location: str, name: str) -> Path:
    """Return a file that the model must have."""
    if path := find(location, name):
        return path
    raise InputError(
        f"The model '{location}' has no {name}. cgjax needs config.json, tokenizer.json and safetensors weights, as "
        "transformers' save_pretrained writes them for the model and its tokenizer, or else a T5X checkpoint_N folder."
    )


def weight_files(location: str) -> list[Path]:
    """Return a model's safetensors file, or its shards."""
    if not find(location, "model.safetensors") and (index := find(location, "model.safetensors.index.json")):
        return [model_file(location, shard) for shard in sorted(set(read_json(index)["weight_map"].values()))]
    return [model_file(location, "model.safetensors")]


def is_cached(hub_id: str, *names: str) -> bool:
    """Whether these files of a hub model can be read without a download."""
    from huggingface_hub import try_to_load_from_cache

    return all(isinstance(try_to_load_from_cache(hub_id, name), str) for name in names)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Download or save the model again.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object. Download or save the model again.")
    return content


def read_tensors(path: Path, wanted: Container[str] | None = None) -> dict[str, np.ndarray]:
    """Return the tensors of a safetensors file, or the wanted ones among them, in float32."""
    with _opened(path) as file:
        names = [name for name in file.keys() if wanted is None or name in wanted]  # noqa: SIM118
        return {name: file.get_tensor(name).astype("float32", copy=False) for name in names}


def read_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor of a safetensors file, from its header alone."""
    with _opened(path) as file:
        return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Replace it with a whole copy.") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
