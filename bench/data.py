"""Time and memory of loading a large gSCAN-format file and a tenth of it, and the time of Semantic Exact Match.

python -m bench.data [--gigabytes 1] [--folder DIR]

The file is synthetic and unindented, so it holds more examples than the official one does in as many bytes.
"""

import argparse
import json
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from cgjax.data.loading import load
from cgjax.data.sem import semantic_match
from cgjax.data.settings import Data

COLOURS, SHAPES = ("red", "green", "blue", "yellow"), ("circle", "square", "cylinder")
ACTIONS = ("walk", "push", "pull", "stay", "turn left", "turn right")


def entry(draws: random.Random) -> str:
    agent, *cells = ({"row": str(n // 6), "column": str(n % 6)} for n in draws.sample(range(36), 13))
    objects = [
        {
            "vector": "01000101000",
            "position": cell,
            "object": {"shape": draws.choice(SHAPES), "color": draws.choice(COLOURS), "size": draws.choice("1234")},
        }
        for cell in cells[: draws.choice((2, 6, 12))]
    ]
    command = "push,a,{color},{shape},while spinning".format_map(objects[0]["object"])
    situation = {
        "grid_size": 6,
        "agent_position": agent,
        "agent_direction": 0,
        "target_object": objects[0],
        "placed_objects": dict(enumerate(objects)),
    }
    actions = ",".join(draws.choices(ACTIONS, k=draws.randint(1, 30)))
    return json.dumps({"command": command, "meaning": command, "situation": situation, "target_commands": actions})


def write(path: Path, size: float) -> None:
    draws = random.Random(0)
    block = ", ".join(entry(draws) for _ in range(2000))
    with path.open("w") as file:
        for opening, share in (('{"examples": {"train": [', 0.7), ('], "adverb_1": [', 0.3)):
            file.write(opening + block)
            for _ in range(round(share * size / len(block)) - 1):
                file.write(", " + block)
        file.write("]}}")


def measure(path: Path) -> tuple[int, float, float, float]:
    """Examples, seconds to load them, seconds for their hashes and pairs, and this process's peak in bytes."""
    start = time.perf_counter()
    dataset = load(Data(name="gscan", path=str(path)))
    loaded = time.perf_counter()
    assert dataset.measures("train").pairs.nnz
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return sum(map(len, dataset.splits.values())), loaded - start, time.perf_counter() - loaded, peak


def chain(names: list[int]) -> str:
    """The worst case for matching: every noun, and every preposition, is the same."""
    links = [f"nmod . on ( {a} , {b} )" for a, b in pairwise(names)]
    return " ; ".join([*(f"box ( {name} )" for name in sorted(names)), " AND ".join(sorted(links))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--folder", help="where to write the file (default: the system's temporary folder)")
    options = parser.parse_args()

    print("| file | examples | launch | load | us an example | hashes and pairs | peak memory |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        os.environ["CGJAX_CACHE"] = folder
        for size in (options.gigabytes * 1e8, options.gigabytes * 1e9):
            path = Path(folder) / "dataset.txt"
            write(path, size)
            for launch in ("first", "cached"):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    examples, loading, measuring, peak = fresh.submit(measure, path).result()
                print(
                    f"| {path.stat().st_size / 1e9:.2f} GB | {examples:,} | {launch} | {loading:.1f} s | "
                    f"{1e6 * loading / examples:.0f} | {measuring:.1f} s | {peak / 1e9:.2f} GB |",
                    flush=True,
                )

    names = list(range(13))
    gold, prediction = chain(names), chain(random.Random(0).sample(range(57), len(names)))
    start = time.perf_counter()
    assert all(semantic_match(prediction, gold) for _ in range(100))
    print(f"\nSEM on 12 nested phrases, as deep as ReCOGS goes: {10 * (time.perf_counter() - start):.2f} ms")


if __name__ == "__main__":
    main()
