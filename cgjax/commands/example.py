"""`cgjax example`."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cgjax.errors import InputError


def example(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path()) -> None:
    """Write the data and the notebook that the manual's tutorials use."""
    from cgjax.config.grid import find_bundled

    with tempfile.TemporaryDirectory() as made:
        with contextlib.chdir(made):
            runpy.run_path(str(find_bundled("examples") / "numerals.py"))
        shutil.copy(find_bundled("examples") / "study.ipynb", made)
        files = sorted(Path(made).iterdir())
        for file in files:
            there = folder / file.name
            if there.exists() and there.read_bytes() != file.read_bytes():
                raise InputError(f"{there} exists, and would be written over. Name another folder.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file in files:
                shutil.copyfile(file, folder / file.name)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    print(*(folder / file.name for file in files), sep="\n")
