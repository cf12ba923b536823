"""What a reader must know before trusting a section: its scale, its data's standing, and the runs left out."""

from cganalysis.report.content import clipped, counted, listed
from cganalysis.report.scope import FULL_SCALE, Scope


def standing(scope: Scope) -> list[str]:
    """Short enough to be stamped on a figure."""
    scales = sorted({scope.chapter.scale, *scope.runs["scale"]} - {FULL_SCALE, ""})
    pairs = set(zip(scope.runs["dataset"], scope.runs["data_note"], strict=True))
    notes = [f"{name}: {note.rstrip('.')}." for name, note in pairs if note]
    found = [f"Reduced ({listed(scales)}) scale."] if scales else []
    if overrides := ", ".join(scope.chapter.overrides):
        found.append(f"Launched with {clipped(overrides, 120)}.")
    return found + sorted(notes)


def gaps(scope: Scope) -> list[str]:
    found, planned = [], scope.chapter.planned
    if failed := len(scope.runs) - len(scope.done):
        found.append(f"{failed:,} of {counted(len(scope.runs), 'run')} failed, and no mean or figure counts them.")
    if missing := len(planned & scope.study.loaded.missing):
        found.append(f"{missing:,} of the {counted(len(planned), 'run')} planned have no result yet.")
    return found


def of_chapter(scope: Scope) -> list[str]:
    chapter, found = scope.chapter, standing(scope)
    if chapter.scale not in (FULL_SCALE, ""):
        found[0] += " These are not results of the full grid, and they reproduce no published result."
    return found + gaps(scope)
