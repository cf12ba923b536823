"""The speed of screening and of greedy selection on COGS, and how it grows with ten times the rows.

    python -m bench.selection

The larger pools repeat COGS's easy pool with a number after each source, so their pairs are those of real
examples. Reading and measuring the pool, which is cached on disk, is not timed.
"""

import time
from dataclasses import replace

import numpy as np

from cgjax.data import cogs
from cgjax.data.dataset import Dataset
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select

SCREENING = Select(strategy="screened", n_unique=2000, quantile=0.99, draws=10_000)
GREEDY = Select(strategy="greedy", n_unique=4000)


def enlarged(dataset: Dataset, times: int) -> Dataset:
    pool = [dataset.splits["train"][row] for row in dataset.pool]
    train = [example._replace(source=f"{example.source} {copy}") for copy in range(times) for example in pool]
    larger = replace(dataset, splits={"train": train, "gen": dataset.splits["gen"]}, pool=np.arange(len(train)))
    assert choose(larger, Select(n_unique=1), 0).summary
    return larger


def seconds(dataset: Dataset, settings: Select, repeats: int) -> tuple[float, float]:
    """The least wall-clock and CPU time. Only the first screening runs its pilot, so that cannot be repeated."""
    times = []
    for seed in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        choose(dataset, settings, seed)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in times), min(cpu for _, cpu in times)


def main() -> None:
    for pairs in ("verb_role", "binding"):
        easy = cogs.load("easy", pairs)
        small, large = enlarged(easy, 1), enlarged(easy, 10)
        print(f"pairs = {pairs}: {len(easy.reference):,} types to cover")
        for name, settings, repeats in (("screening 10,000 draws", SCREENING, 1), ("greedy", GREEDY, 3)):
            tenfold = settings.model_copy(update={"n_unique": 10 * (settings.n_unique or 0)})
            first = 0.0
            for dataset, sized in ((small, settings), (large, tenfold)):
                wall, cpu = seconds(dataset, sized, repeats)
                first = first or cpu
                print(
                    f"  {name:<22} N = {sized.n_unique:>6,} of {dataset.n_unique:>7,}: {wall:7.3f} s, "
                    f"{cpu:7.3f} s of CPU ({cpu / first:.1f}x)",
                    flush=True,
                )


if __name__ == "__main__":
    main()
