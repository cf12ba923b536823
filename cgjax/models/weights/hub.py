"""Finds and reads a model's files, on the Hugging Face hub or in a folder."""

import hashlib
import json
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from cgjax.errors import InputError

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def is_location(name: str) -> bool:
    """Whether this is a hub id, or the absolute path of a folder."""
    return bool(HUB_ID.fullmatch(name)) or (Path(name).is_absolute() and Path(name).is_dir())


def find(location: str, name: str, key: str = "model.name", revision: str | None = None) -> Path | None:
    """Return a file of a folder or a hub repository, or None if it has none. `key` is the setting that named it."""
    if Path(location).is_absolute():
        path = Path(location, name)
        return path if path.is_file() else None

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    # A cached file wins, so that a launch needs no network and an upstream edit cannot change a study.
    cached = try_to_load_from_cache(location, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None:  # The cache records that the repository has no such file.
        return None
    try:
        return Path(hf_hub_download(location, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        at = f" at the revision '{revision}'" if revision else ""
        raise InputError(
            f"Could not fetch {name} of the model '{location}'{at} from the Hugging Face hub "
            f"({type(error).__name__}). {_suggest_remedy(error)}, or set {key} to a folder that holds the model."
        ) from None


def _suggest_remedy(error: Exception) -> str:
    from huggingface_hub import constants, errors

    sign_in = "sign in with `hf auth login` or HF_TOKEN"
    if isinstance(error, errors.GatedRepoError):
        return f"It is gated: ask for access on its page and {sign_in}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"No public model and no folder has that name. Check it, {sign_in} if the model is private"
    if isinstance(error, errors.RevisionNotFoundError):
        return "Check model.revision"
    if constants.HF_HUB_OFFLINE:
        return "It is not in the cache, and HF_HUB_OFFLINE is set. Unset that, check HF_HOME"
    if isinstance(error, OSError) and error.errno:
        return f"{error.strerror}. Check the cache in {constants.HF_HUB_CACHE}, which HF_HOME can move"
    return "No folder has that name. Check the name and the network"


class ModelFiles:
    """A model in the layout of transformers, in a folder or on the hub. Each file is fetched when first needed."""

    def __init__(self, location: str, revision: str | None = None) -> None:
        self.name, self.revision = location, revision

    def file(self, name: str) -> Path:
        """Return a file that the model must have."""
        path = self._find(name)
        if path:
            return path
        raise InputError(
            f"The model '{self.name}' has no {name}. cgjax needs config.json, tokenizer.json and safetensors weights, "
            "as transformers' save_pretrained writes them for the model and its tokenizer, or else a T5X checkpoint_N "
            "folder."
        )

    @property
    def tokenizer_file(self) -> Path:
        return self.file("tokenizer.json")

    @property
    def commit(self) -> str | None:
        """The commit that a hub model's files are from."""
        return None if Path(self.name).is_absolute() else self.file("config.json").parent.name

    @property
    def is_at_hand(self) -> bool:
        """Whether the weights can be read without a download."""
        return self.has_at_hand(WEIGHTS) or (self.has_at_hand(INDEX) and self.has_at_hand(*self._shards()))

    def has_at_hand(self, *names: str) -> bool:
        """Whether these files can be read without a download."""
        from huggingface_hub import try_to_load_from_cache

        cached = (try_to_load_from_cache(self.name, name, revision=self.revision) for name in names)
        return Path(self.name).is_absolute() or all(isinstance(path, str) for path in cached)

    def weight_files(self) -> list[Path]:
        """Return the safetensors file, or its shards."""
        # The hub alone can say that it has no single file, so a cached index is trusted without asking.
        only_index_cached = self.has_at_hand(INDEX) and not self.has_at_hand(WEIGHTS)
        if only_index_cached or (not self._find(WEIGHTS) and self._find(INDEX)):
            return [self.file(shard) for shard in self._shards()]
        return [self.file(WEIGHTS)]

    def _shards(self) -> list[str]:
        index = self.file(INDEX)
        weight_map = read_json(index).get("weight_map")
        if not isinstance(weight_map, dict):
            raise InputError(f"{index} has no weight_map. Download or save the model again.")
        return sorted(set(weight_map.values()))

    def tensors(self, wanted: Container[str] | None = None) -> dict[str, np.ndarray]:
        """Return the weights in float32, by their names in transformers."""
        return {name: tensor for path in self.weight_files() for name, tensor in read_tensors(path, wanted).items()}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for path in self.weight_files() for name, shape in read_shapes(path).items()}

    def hashes(self, *, weights: bool) -> dict[str, str]:
        """Return the sha256 of each file of the model, with or without its weights."""
        paths = [self.file("config.json"), self.tokenizer_file, *(self.weight_files() if weights else ())]
        return {path.name: file_hash(path) for path in paths}

    def _find(self, name: str) -> Path | None:
        return find(self.name, name, revision=self.revision)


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
    with _open_tensors(path) as file:
        names = [name for name in file.keys() if wanted is None or name in wanted]  # noqa: SIM118
        return {name: file.get_tensor(name).astype("float32", copy=False) for name in names}


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file. A failure, such as a full disk, raises `OSError` as any other write does."""
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(mode)  # safetensors makes a file that only its owner may read, whatever the umask.


def read_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor of a safetensors file, from its header alone."""
    with _open_tensors(path) as file:
        return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118


@contextmanager
def _open_tensors(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Replace it with a whole copy.") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
