"""The contexts of the tabletop task: where three blocks and a goal lie, and which block is to be moved."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field

from cganalysis.store.layout import COLOURS
from cgjax.data.benchmark import Benchmark, BenchmarkSettings, Example, Splits
from cgjax.streams import Stream, integers

if TYPE_CHECKING:
    from cganalysis.geometry.contexts import Contexts

SIZES = {"gen": 1024, "train": 8192}
RESTING = np.array([[0.5, 0.4], [0.5, 0.8], [0.2, 0.5], [0.8, 0.5]])
"""The named block, the goal and the two distractors. The first `dimension` coordinates vary, and the rest stay."""
LOW, HIGH = 0.1, 0.9
MIN_GAP = 0.16
"""The least distance between any two of them."""
DIGITS = 5
DRAWS_PER_BATCH = 4096


class Scene(NamedTuple):
    """One context or several, on a table of side 1. NumPy arrays, or their copies on a device."""

    blocks: Float[Any, "*scene colour 2"]
    goal: Float[Any, "*scene 2"]
    instruction: Int[Any, "*scene"]
    """The colour of the block to move."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Scene":
        words = np.array([example.source.split() for example in examples]).reshape(len(examples), -1, 3)
        places = words[..., 1:].astype(np.float32)
        instruction = np.array([COLOURS.index(example.category) for example in examples], np.int32)
        return cls(places[:, :-1], places[:, -1], instruction)


class TabletopSettings(BenchmarkSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("dimension",)

    dimension: int = Field(4, ge=1, le=8)
    """The number of factors that vary between contexts."""


class Tabletop(Benchmark):
    """An example is a context: its source is the layout, and its target the instruction."""

    name = "tabletop"
    construct = "contexts of control"
    measures: Mapping[str, str] = {"distance": "Euclidean between layouts, plus 1 if the instructions differ"}
    is_text = False
    Settings = TabletopSettings
    settings: TabletopSettings

    @property
    def dimension(self) -> int:
        return self.settings.dimension

    def splits(self) -> Splits:
        """Draw distinct contexts from one distribution, so that no evaluation context is in the pool."""
        drawn = self._draw_distinct()
        splits = {name: list(islice(drawn, size)) for name, size in SIZES.items()}
        return {name: splits[name] for name in ("train", "gen")}

    def contexts(self, examples: Sequence[Example]) -> dict[str, "Contexts"]:
        """Return the examples under three distances: the main one, without distractors, and without instructions."""
        # SciPy is slow to import, and reading a grid needs only the settings.
        from cganalysis.geometry.contexts import euclidean, hamming, hybrid

        scene = Scene.of(examples)
        # The named block comes first, and then the distractors.
        by_role = (scene.instruction[:, None] + np.arange(len(COLOURS))) % len(COLOURS)
        blocks = np.take_along_axis(scene.blocks, by_role[..., None], 1).reshape(len(examples), -1)
        layout = np.column_stack([scene.goal, blocks]).astype(float)
        named = hamming(scene.instruction[:, None])
        return {
            "": hybrid(euclidean(layout), named),
            "task": hybrid(euclidean(layout[:, :4]), named),
            "layout": euclidean(layout),
        }

    def _draw_distinct(self) -> Iterator[Example]:
        known = set()
        for batch in count():
            for example in self._draw(batch):
                if example not in known:
                    known.add(example)
                    yield example

    def _draw(self, batch: int) -> Iterator[Example]:
        """Draw a batch of uniform layouts, and drop those that are crowded."""
        steps = round((HIGH - LOW) * 10**DIGITS)
        size = DRAWS_PER_BATCH * (RESTING.size + 1)
        # Each row has the colour, and then every coordinate.
        draws = integers(size, steps * len(COLOURS), self.dimension, Stream.SCENES, batch).reshape(DRAWS_PER_BATCH, -1)
        varied = LOW + (draws[:, 1:] % steps) / 10**DIGITS
        layouts = np.where(np.arange(RESTING.size) < self.dimension, varied, RESTING.ravel()).reshape(-1, 4, 2)
        first, second = np.triu_indices(len(RESTING), 1)
        roomy = (np.linalg.norm(layouts[:, first] - layouts[:, second], axis=-1) >= MIN_GAP).all(-1)
        for colour, (named, goal, *others) in zip(draws[roomy, 0] % len(COLOURS), layouts[roomy].tolist(), strict=True):
            blocks = [named, *others]
            by_colour = [blocks[index - colour] for index in range(len(COLOURS))]  # The named one gets `colour`.
            things = zip((*COLOURS, "goal"), (*by_colour, goal), strict=True)
            layout = " ".join(f"{thing} {x:.{DIGITS}f} {y:.{DIGITS}f}" for thing, (x, y) in things)
            yield Example(layout, f"move the {COLOURS[colour]} block to the goal", COLOURS[colour])
