"""A model's files, on the Hugging Face hub or in a folder."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cgjax.errors import InputError

if TYPE_CHECKING:
    import numpy as np

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_place(name: str) -> bool:
    return bool(HUB_ID.fullmatch(name)) or (Path(name).is_absolute() and Path(name).is_dir())


def find(place: str, name: str, key: str) -> Path | None:
    """The file, if the repository or folder has it. `key` is the setting that named the place."""
    if Path(place).is_absolute():
        path = Path(place, name)
        return path if path.is_file() else None

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    # A cached file wins, so that a launch needs no network and an upstream edit cannot change a study.
    if isinstance(cached := try_to_load_from_cache(place, name), str):
        return Path(cached)
    if cached is not None:  # The cache records that the repository has no such file.
        return None
    try:
        return Path(hf_hub_download(place, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        raise InputError(
            f"Could not fetch {name} of the model '{place}' from the Hugging Face hub "
            f"({type(error).__name__}), and no folder has that name. Check the name and the network, or set "
            f"{key} to a folder that holds the model."
        ) from None


def read_tensors(path: Path) -> dict[str, "np.ndarray"]:
    """A safetensors file, in float32."""
    import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name).astype("float32", copy=False) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and fetch or make the model again.") from None


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
