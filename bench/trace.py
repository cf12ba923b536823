"""Where a compiled program's time goes on a CPU, from JAX's trace of it."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import jax

KINDS = {
    "matrix products": r"ynn|dot",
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
        with jax.profiler.trace(folder):
            run()
        planes = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))).planes
        events = [event for plane in planes for line in plane.lines for event in line.events]
    times: Counter[str] = Counter()
    for event in events:
        if "hlo_op" in dict(event.stats) and not LOOPS.match(event.name):
            times[next(kind for kind, pattern in KINDS.items() if re.search(pattern, event.name))] += event.duration_ns
    return {kind: time / times.total() for kind, time in times.most_common()}
