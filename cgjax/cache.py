"""Where downloads and compiled programs are kept between launches."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """A subfolder of `CGJAX_CACHE`, or of the user's cache. It may not exist yet."""
    return Path(os.environ.get("CGJAX_CACHE") or platformdirs.user_cache_dir("cgjax")).expanduser() / name
