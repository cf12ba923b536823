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
from cganalysis.render.tables import runs_to_csv
from cganalysis.results import Results, load_results
from cganalysis.results.wording import listed, natural_order
from cganalysis.store import layout
from cganalysis.store.reader import LEADING, Store

OWN_FILE = rf"(?:{layout.FIGURES}|{layout.TABLES})/[a-z0-9-]+\.(?:png|pdf|csv|tex)"
STAMP = re.compile(rb'<meta name="cganalysis" content="([^"]*)">')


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
    if not isinstance(store, Store):
        results = store if isinstance(store, Results) else load_results(store, replicates=replicates, wide=wide)
        folder = layout.locate(out)
        with _writing(folder, "RESULTS"):
            _write(results, "results", folder, "-", {})
        return folder / layout.REPORT
    folder, fingerprint = layout.locate(out), _fingerprint(store)
    with _writing(folder, str(store.folder)):
        earlier, *files = _stamp(folder)
        table = {layout.RESULTS: runs_to_csv(store.results()).encode(errors="replace")}
        if (folder / layout.MARKER).exists():  # First, so that a failure of the report does not cost the table.
            layout.write_file(folder / layout.RESULTS, table.pop(layout.RESULTS))
        if earlier != fingerprint or not all((folder / name).exists() for name in (*files, *table)):
            _write(load_results(store), store.folder.name, folder, fingerprint, table)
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
    return Shown(Page(Report(loaded, "results"), details=details).fragment())


class Shown(NamedTuple):
    html: str

    def __repr__(self) -> str:
        return "<findings and figures, which a notebook displays>"

    def _repr_html_(self) -> str:
        return self.html


def write_anew(results: Results, paths: Sequence[str], out: str | None) -> Path:
    """Write the report on the results from `paths`. With a file among them, write no results.csv: it may be that."""
    stores, places = results.sources.stores, [layout.locate(path) for path in paths]
    only_stores = len(stores) == len(set(map(str, places)))
    beside = places[0].resolve() if not only_stores and places[0].is_dir() else places[0]
    folder = layout.locate(out or (paths[0] if only_stores else beside.with_name(f"{beside.stem}-report")))
    alone = only_stores and len(stores) == 1
    with _writing(folder, " ".join(paths)):
        table = {}
        if only_stores:
            runs = pd.concat(store.results() for store in stores).drop_duplicates("run")
            table[layout.RESULTS] = runs_to_csv(runs).encode(errors="replace")
        name = listed(place.name or str(place) for place in places)
        _write(results, name, folder, _fingerprint(stores[0]) if alone else "-", table)
    return folder / layout.REPORT


def _write(results: Results, name: str, folder: Path, fingerprint: str, table: Mapping[str, bytes]) -> None:
    from cganalysis.analyses.assembly import Report
    from cganalysis.render.page import Page

    page, sources = Page(Report(results, name)), results.sources
    beside = page.files | (
        {layout.GROUPS: runs_to_csv(_in_label_order(sources.groups)).encode()} if sources.stores else {}
    )
    files, earlier = {**table, **beside}, _stamp(folder)[1:]
    _refuse_foreign_files(folder, files, earlier)
    for place, content in files.items():
        layout.write_file(folder / place, content)
    # The page goes last, as it vouches for the other files.
    layout.write_file(folder / layout.REPORT, page.html(" ".join([fingerprint, *beside])).encode(errors="replace"))
    for place in earlier:
        if place not in beside and re.fullmatch(OWN_FILE, place):
            (folder / place).unlink(missing_ok=True)


def _in_label_order(groups: pd.DataFrame) -> pd.DataFrame:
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
        if place not in own and (path := folder / place).exists() and path.read_bytes() != files.get(place):
            raise InputError(f"The report would write over {path}, which no report wrote. Name another --out folder.")


def _stamp(folder: Path) -> list[str]:
    """The fingerprint of the folder's report, and then the files that were written with it."""
    page = folder / layout.REPORT
    found = STAMP.search(page.read_bytes()) if page.exists() else None
    return found[1].decode(errors="replace").split(" ") if found else [""]


def _fingerprint(store: Store) -> str:
    """A hash of the runs, the grids and this package's code."""
    digest = hashlib.sha256(json.dumps([store.records, store.launches, sorted(store.superseded)]).encode())
    package = Path(__file__).parents[2]
    for path in sorted([*package.rglob("*.py"), *package.glob("render/templates/*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@contextmanager
def _writing(folder: Path, source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename2 or error.filename or folder}: {error.strerror}. The results are unharmed. "
            f"Close the file if it is open, or run `cganalysis report {source} --out DIR` with another folder."
        ) from None
