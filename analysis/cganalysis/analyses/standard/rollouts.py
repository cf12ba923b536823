"""Pictures of a policy's episodes on unseen contexts, at the fewest and the most training contexts."""

from collections.abc import Iterator, Sequence

from cganalysis.analyses.blocks import Figure, Section
from cganalysis.analyses.plots import Episodes
from cganalysis.results.grouping import split_cells, split_panels
from cganalysis.results.runs import Runs

KEY = (
    "Each picture is the first frame of an episode on an unseen context, at the resolution that a camera policy sees. "
    "The named block is to be moved to the grey goal. The line is the gripper's path: white while it is empty, and "
    "yellow while it holds a block."
)


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    for chapter in chapters:
        is_policy = chapter.values("success").notna()
        if not is_policy.any():
            continue
        runs = chapter.only(is_policy & chapter.done["run"].isin(chapter.sources.records.keys()))
        figures = list(_draw(runs)) if len(runs.frame) else []
        if figures:
            yield Section(runs, "Rollouts", blocks=[KEY, *figures])
            if runs.main_figures_only:
                return


def _draw(runs: Runs) -> Iterator[Figure]:
    """Draw two cells that differ in nothing but N_unique."""
    panel = max(split_panels(runs), key=lambda panel: len(panel.levels("n_unique")))
    cells = sorted(split_cells(panel), key=lambda cell: cell.done["n_unique"].iloc[0])
    shown = {"fewest": cells[0], "most": cells[-1]} if len(cells) > 1 else {"fewest": cells[0]}
    for name, cell in shown.items():
        run = cell.done.iloc[0]
        episodes = runs.sources.store_of[run["run"]].rollouts(run["run"])
        if episodes:
            which = ", ".join(part for part in (f"Seed {run['seed']}", panel.title, cell.title) if part)
            caption = f"{which}. It succeeds on {run['success']:.1%} of unseen contexts."
            yield Figure(f"rollouts-{name}", caption, Episodes(episodes))
