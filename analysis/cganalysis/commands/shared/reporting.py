"""Writes a report's files, unless those in the folder are already of the same runs."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.render.figure_queue import FigureQueue, reduced_garbage_collection
from cganalysis.render.tables import runs_to_csv
from cganalysis.results import Results, load_results
from cganalysis.results.wording import join_words, natural_order
from cganalysis.store import layout
from cganalysis.store.reader import LEADING, Store

FIGURE_OR_TABLE_PATH = rf"(?:{layout.FIGURES}|{layout.TABLES})/[a-z0-9-]+\.(?:png|pdf|csv|tex)"
NO_FINGERPRINT = "-"
STAMP = re.compile(rb'<meta name="cganalysis" content="([^"]*)">')


@reduced_garbage_collection()
def write_report(
    store: Store | Results | pd.DataFrame | str | Path,
    out: str | Path,
    *,
    replicates: bool = False,
    wide: bool | None = None,
) -> Path:
    """Write a report into the folder `out`, and return the path of its report.html.

    It is on a store, on loaded results, or on what `load_results` takes. Beside it go methods.txt, figures/ and
    tables/, and for a store results.csv and groups.csv. If none of a store's runs or grids has changed since the report
    there, only results.csv is written again.
    """
    folder = layout.locate(out)
    if not isinstance(store, Store):
        results = store if isinstance(store, Results) else load_results(store, replicates=replicates, wide=wide)
        with _explain_write_errors(folder, "RESULTS"), FigureQueue(len(results.frame)) as figure_queue:
            _write_files(results, "results", folder, NO_FINGERPRINT, {}, figure_queue)
        return folder / layout.REPORT
    fingerprint = _make_fingerprint(store)
    with _explain_write_errors(folder, str(store.folder)):
        earlier = _read_stamp(folder)
        is_current = earlier.fingerprint == fingerprint and all((folder / name).exists() for name in earlier.files)
        with FigureQueue(0 if is_current else len(store.records)) as figure_queue:
            results_file = {layout.RESULTS: runs_to_csv(store.results()).encode(errors="replace")}
            if (folder / layout.MARKER).exists():  # First, so that a failure of the report does not cost the table.
                layout.write_file(folder / layout.RESULTS, results_file.pop(layout.RESULTS))
            if not (is_current and (folder / layout.RESULTS).exists()):
                _write_files(load_results(store), store.folder.name, folder, fingerprint, results_file, figure_queue)
    return folder / layout.REPORT


def show(
    results: Store | Results | pd.DataFrame | str | Path,
    *,
    details: bool = False,
    replicates: bool = False,
    wide: bool | None = None,
) -> "Shown":
    """Return the report's findings and figures, which a notebook displays. `details` adds every other section."""
    from cganalysis.analyses.assembly import Report
    from cganalysis.render.page import Page

    loaded = results if isinstance(results, Results) else load_results(results, replicates=replicates, wide=wide)
    with FigureQueue(len(loaded.frame)) as figure_queue:
        return Shown(Page(Report(loaded, "results"), figure_queue, details=details).write_fragment())


class Shown(NamedTuple):
    html: str

    def __repr__(self) -> str:
        return "<findings and figures, which a notebook displays>"

    def _repr_html_(self) -> str:
        return self.html


class Stamp(NamedTuple):
    """A `<meta>` tag in report.html, which tells the next report whether it is out of date and which files it owns."""

    fingerprint: str
    """A hash of all that the report was made from."""
    files: list[str]
    """Those that were written with it, except results.csv."""


@reduced_garbage_collection()
def rewrite_report(results: Results, paths: Sequence[str], out: str | None) -> Path:
    """Write the report on the results that were loaded from `paths`, even if the one there is up to date.

    results.csv is written only if every path is a store. Otherwise it might replace one of the inputs.
    """
    stores = results.sources.stores
    places = [layout.locate(path) for path in paths]
    only_stores = len(stores) == len({str(place) for place in places})
    if out or only_stores:
        folder = layout.locate(out or paths[0])
    else:
        first = places[0].resolve() if places[0].is_dir() else places[0]  # "." has no name until it is resolved.
        folder = first.with_name(f"{first.stem}-report")
    with _explain_write_errors(folder, " ".join(paths)), FigureQueue(len(results.frame)) as figure_queue:
        results_file = {}
        fingerprint = NO_FINGERPRINT
        if only_stores:
            runs = pd.concat(store.results() for store in stores).drop_duplicates("run")
            results_file[layout.RESULTS] = runs_to_csv(runs).encode(errors="replace")
            if len(stores) == 1:
                fingerprint = _make_fingerprint(stores[0])
        name = join_words(place.name or str(place) for place in places)
        _write_files(results, name, folder, fingerprint, results_file, figure_queue)
    return folder / layout.REPORT


def _write_files(
    results: Results,
    name: str,
    folder: Path,
    fingerprint: str,
    results_file: Mapping[str, bytes],
    figure_queue: FigureQueue,
) -> None:
    """Write the page and its files, and delete the figures and tables that only an earlier report had.

    `results_file` has results.csv by its name, or is empty if that is not to be written.
    """
    from cganalysis.analyses.assembly import Report
    from cganalysis.render.page import Page

    page = Page(Report(results, name), figure_queue)
    explorer_data = page.gather_explorer()
    stamped_files = {}
    if results.sources.stores:
        stamped_files[layout.GROUPS] = runs_to_csv(_sort_labels(results.sources.groups)).encode()
    stamped_files |= page.collect_files()
    files = {**results_file, **stamped_files}
    earlier = _read_stamp(folder).files
    _refuse_foreign_files(folder, files, earlier)
    for place, content in files.items():
        layout.write_file(folder / place, content)
    # The page goes last, so that an interrupted report never has a stamp that says it is up to date.
    html = page.write_html(" ".join([fingerprint, *stamped_files]), explorer_data)
    layout.write_file(folder / layout.REPORT, html.encode(errors="replace"))
    for place in earlier:
        if place not in stamped_files and re.fullmatch(FIGURE_OR_TABLE_PATH, place):
            (folder / place).unlink(missing_ok=True)


def _sort_labels(groups: pd.DataFrame) -> pd.DataFrame:
    """Sort each grouping's labels as the page does, and leave the runs, sets and groupings in their order."""
    ranks = {label: rank for rank, label in enumerate(sorted(groups["label"].unique(), key=natural_order))}
    blocks = groups.groupby(["run", "set", "grouping"], sort=False).ngroup()
    return groups.iloc[np.lexsort([groups["label"].map(ranks), blocks])]


def _refuse_foreign_files(folder: Path, files: Mapping[str, bytes], earlier: Sequence[str]) -> None:
    """Outside a store, a file may be replaced only if the folder's report lists it as its own."""
    if (folder / layout.MARKER).exists():
        return
    own = {*earlier, layout.REPORT} if earlier else set()
    table = folder / layout.RESULTS
    if layout.GROUPS in own and table.exists() and table.read_bytes().startswith(",".join(LEADING).encode()):
        own.add(layout.RESULTS)  # It is written whenever groups.csv is.
    for place in (*files, layout.REPORT):
        path = folder / place
        if place not in own and path.exists() and path.read_bytes() != files.get(place):
            raise InputError(f"The report would write over {path}, which no report wrote. Name another --out folder.")


def _read_stamp(folder: Path) -> Stamp:
    page = folder / layout.REPORT
    match = STAMP.search(page.read_bytes()) if page.exists() else None
    if not match:
        return Stamp(fingerprint="", files=[])
    fingerprint, *files = match[1].decode(errors="replace").split(" ")
    return Stamp(fingerprint, files)


def _make_fingerprint(store: Store) -> str:
    """Return a hash of the runs, the grids and this package's code."""
    digest = hashlib.sha256(json.dumps([store.records, store.launches, sorted(store.superseded)]).encode())
    package = Path(__file__).parents[2]
    for path in sorted([*package.rglob("*.py"), *package.glob("render/templates/*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@contextmanager
def _explain_write_errors(folder: Path, source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename2 or error.filename or folder}: {error.strerror}. The results are unharmed. "
            f"Close the file if it is open, or run `cganalysis report {source} --out DIR` with another folder."
        ) from None
