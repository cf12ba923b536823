"""Where the compiled programs of a launch spend their time on a CPU, from JAX's trace of them.

python -m bench.trace GRID [--num-seeds N]

The trace is held in memory, so give it a grid of a few updates.
"""

import argparse
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import jax

import cgjax

KINDS = {
    "matmuls": r"ynn|dot",
    "copies and transposes": r"^(wrapped_)?(copy|transpose|concatenate)|(transpose|copy)_\w*fusion",
    "reductions": r"reduce",
    "gathers and slices": r"gather|scatter|slice",
    "elementwise": r"",
}
"""By the first pattern that an operation's name has. XLA names a fusion after its last operations."""
LOOPS = re.compile(r"while|call|conditional")


def shares(run: Callable[[], object]) -> dict[str, float]:
    """Each kind's share of the time in operations."""
    with tempfile.TemporaryDirectory() as folder:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with jax.profiler.trace(folder, profiler_options=options):
            run()
        planes = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))).planes
        events = [event for plane in planes for line in plane.lines for event in line.events]
    times: Counter[str] = Counter()
    for event in events:
        if "hlo_op" in dict(event.stats) and not LOOPS.match(event.name):
            times[next(kind for kind, pattern in KINDS.items() if re.search(pattern, event.name))] += event.duration_ns
    return {kind: time / times.total() for kind, time in times.most_common()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("grid", metavar="GRID")
    parser.add_argument("--num-seeds", type=int, default=2, metavar="N")
    options = parser.parse_args()
    grid = cgjax.load_grid(options.grid, num_seeds=options.num_seeds)
    with tempfile.TemporaryDirectory() as store:
        found = shares(lambda: cgjax.run(grid, store))
    print("Time in operations:", ", ".join(f"{kind} {fraction:.0%}" for kind, fraction in found.items()))


if __name__ == "__main__":
    main()
