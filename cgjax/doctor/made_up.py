"""The small studies that the doctor trains. Their data is made up, and is read from files as a user's would be.

Each pool is exactly one batch. Every update then has the same shape, so one training program serves them all.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cgjax.config import grid
from cgjax.models.architecture import Architecture
from cgjax.planning.prepare import PreparedCell, prepare

BATCH_SIZE = 32
ALTERED = 12
CHECKED_MODEL = Architecture(width=64, heads=2, head_width=32, hidden=128, encoder_layers=1, decoder_layers=1)
"""In T5's style, as that is what most launches on an accelerator train."""
T5_SMALL = Architecture(
    width=512, heads=8, head_width=64, hidden=2048, encoder_layers=6, decoder_layers=6, vocab_size=32_128
)
TIMED_ON_A_CPU = CHECKED_MODEL.with_vocabulary(800)

Pair = tuple[list[str], list[str]]
"""The words of a source and of its target."""


def checked_study(folder: Path) -> PreparedCell:
    """Return a cell whose model learns its pool by heart in a few seconds.

    The evaluation set has a part of the pool, which the model gets right; the pool's other sources with altered
    targets, where it leaves the gold early, late or at the end; and new sources, on which it is unsure. No source comes
    twice, since its targets would then be one example's references.
    """
    rng, words = random.Random(0), [f"w{number}" for number in range(60)]
    pairs = [
        (rng.sample(words, rng.randint(2, 8)), rng.sample(words, rng.randint(2, 22))) for _ in range(BATCH_SIZE + 8)
    ]
    pool, new = pairs[:BATCH_SIZE], pairs[BATCH_SIZE:]
    unaltered, altered = pool[ALTERED:], []
    for number, (source, target) in enumerate(pool[:ALTERED]):
        at = rng.randrange(1, len(target))
        versions = [*target[:at], "other", *target[at + 1 :]], target[:at], [*target, "more"]
        altered.append((source, versions[number % len(versions)]))
    settings = {"updates": 200, "learning_rate": 1e-2, "warmup": 0, "schedule": "linear"}
    return _prepare_cell(folder, pool, unaltered + altered + new, CHECKED_MODEL, settings)


def timed_study(folder: Path, model: Architecture) -> PreparedCell:
    """Return a cell for this model, from random weights, with examples about as long as COGS's in T5's tokens."""
    rng = random.Random(0)
    words = [f"w{number}" for number in range(model.vocab_size - 2)]  # The start and end tokens are the other two.
    lengths = [5 + number % 13 for number in range(BATCH_SIZE)]
    pool = [(rng.sample(words, length), rng.sample(words, 5 * length)) for length in lengths]
    # The vocabulary is made of the words in the data, so the evaluation set, which is never scored, lists them all.
    trained_source, _ = pool[0]
    every_word = [([*trained_source, words[start]], words[start : start + 64]) for start in range(0, len(words), 64)]
    return _prepare_cell(folder, pool, every_word, model, {"updates": 1_000_000})


def _prepare_cell(
    folder: Path, pool: Sequence[Pair], evaluation: Sequence[Pair], model: Architecture, train: dict[str, Any]
) -> PreparedCell:
    folder.mkdir(parents=True, exist_ok=True)
    for name, pairs in (("train.tsv", pool), ("eval.tsv", evaluation)):
        (folder / name).write_text("".join(f"{' '.join(source)}\t{' '.join(target)}\n" for source, target in pairs))
    (folder / "model.py").write_text(f"from {Architecture.__module__} import Architecture\nARCHITECTURE = {model!r}\n")
    lines = ['data.train = "train.tsv"', 'data.eval = "eval.tsv"', 'model.name = "model.py"']
    lines += ['data.columns = "1, 2"', 'data.overlap = "keep"']
    settings = train | {"batch_size": BATCH_SIZE, "dropout": 0.1, "curve_points": 0}
    lines += [f"train.{key} = {value!r}" for key, value in settings.items()]
    (folder / "doctor.toml").write_text("\n".join(lines))
    (cell,) = prepare(grid.load(str(folder / "doctor.toml")))
    return cell
