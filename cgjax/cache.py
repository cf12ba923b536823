"""Where downloads and compiled programs are kept between launches."""

import os
from pathlib import Path

import platformdirs

from cgjax.errors import InputError


def cache_folder(name: str) -> Path:
    """A subfolder of `CGJAX_CACHE`, or of the user's cache. It may not exist yet."""
    folder = os.environ.get("CGJAX_CACHE") or platformdirs.user_cache_dir("cgjax")
    if "://" in folder:
        raise InputError(f"CGJAX_CACHE is {folder}, but the cache cannot be in a bucket. Set it to a folder.")
    return Path(folder).expanduser() / name
