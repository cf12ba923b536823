"""What a reader must know before trusting a section: its scale, its data's standing, and the runs left out."""

from cganalysis.results.subset import FULL_SCALE, RunSubset
from cganalysis.results.wording import clipped, counted, listed


def standing(runs: RunSubset) -> list[str]:
    """The reduced scale, changed settings and notes on the data, briefly enough to be stamped on a figure."""
    scales = sorted({runs.grid.scale, *runs.frame["scale"]} - {FULL_SCALE, ""})
    pairs = set(zip(runs.frame["dataset"], runs.frame["data_note"], strict=True))
    notes = [f"{name}: {note.rstrip('.')}." for name, note in pairs if note]
    found = [f"Reduced ({listed(scales)}) scale."] if scales else []
    if overrides := ", ".join(runs.grid.overrides):
        found.append(f"Launched with {clipped(overrides, 120)}.")
    return found + sorted(notes)


def gaps(runs: RunSubset) -> list[str]:
    found, planned = [], runs.grid.planned
    if failed := len(runs.frame) - len(runs.done):
        found.append(f"{failed:,} of {counted(len(runs.frame), 'run')} failed, and no mean or figure counts them.")
    if missing := len(planned & runs.sources.missing):
        found.append(f"{missing:,} of the {counted(len(planned), 'run')} planned have no result yet.")
    return found


def of_chapter(runs: RunSubset) -> list[str]:
    found = standing(runs)
    if runs.grid.scale not in (FULL_SCALE, ""):
        found[0] += " These are not results of the full grid, and they reproduce no published result."
    return found + gaps(runs)
