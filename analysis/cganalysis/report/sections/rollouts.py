"""Pictures of a policy's episodes on unseen contexts, at the fewest and the most training contexts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from cganalysis.report.content import Figure, Section
from cganalysis.report.scope import Scope
from cganalysis.report.study import Study
from cganalysis.store.layout import COLOURS

ORDER = 70
ACROSS = 3
PITCH = np.array([1.06, 1.2])
"""From one frame to the next, on a table of side 1."""
KEY = (
    "Each picture is the first frame of an episode on an unseen context, at the resolution that a camera policy sees. "
    "The named block is to be moved to the grey goal. The line is the gripper's path: white while it is empty, and "
    "yellow while it holds a block."
)


def sections(study: Study) -> Iterator[Section]:
    for chapter in study.chapters:
        if chapter.lacks("success"):
            continue
        stored = chapter.done[chapter.values("success").notna() & chapter.done["run"].isin(study.records.keys())]
        scope = replace(chapter, runs=stored)
        if figures := list(_figures(scope)) if len(stored) else []:
            yield Section(scope, "Rollouts", blocks=[KEY, *figures])
            if study.crowded:
                return


def _figures(scope: Scope) -> Iterator[Figure]:
    """Two cells that differ in nothing else."""
    panel = max(scope.panels(), key=lambda panel: len(panel.levels("n_unique")))
    cells = sorted(panel.cells(), key=lambda cell: cell.done["n_unique"].iloc[0])
    for name, cell in {"fewest": cells[0], **({"most": cells[-1]} if cells[1:] else {})}.items():
        run = cell.done.iloc[0]
        if episodes := scope.study.store_of(run["run"]).rollouts(run["run"]):
            which = ", ".join(filter(None, [f"Seed {run['seed']}", panel.title, cell.title]))
            caption = f"{which}. It succeeds on {run['success']:.1%} of unseen contexts."
            yield Figure(f"rollouts-{name}", caption, partial(_draw, episodes))


def _draw(episodes: Mapping[str, np.ndarray], axes: Axes) -> None:
    count = len(episodes["frame"])
    for index in range(count):
        x, y = corner = PITCH * (index % ACROSS, -(index // ACROSS))
        axes.imshow(episodes["frame"][index], origin="lower", extent=(x, x + 1, y, y + 1), interpolation="nearest")
        path = corner + episodes["gripper"][index]
        for step, holding in enumerate(episodes["holding"][index][1:]):
            axes.plot(*path[step : step + 2].T, color="gold" if holding else "white", linewidth=1)
        outcome = "done" if episodes["success"][index] else "failed"
        axes.text(x, y + 1.02, f"{COLOURS[episodes['instruction'][index]]}: {outcome}", size=10.5, va="bottom")
    axes.set(xlim=(0, PITCH[0] * ACROSS), ylim=(-PITCH[1] * ((count - 1) // ACROSS), PITCH[1]))
    axes.set_axis_off()
