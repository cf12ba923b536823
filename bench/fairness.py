"""What the fairness check adds to each stored run: python -m bench.fairness"""

import time

from cgjax.data import cogs
from cgjax.fairness.check import label_gen
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select


def main() -> None:
    dataset = cogs.load()
    print("| manifest | first seed, which parses | each later seed |\n|---|---|---|")
    for size in (200, 4000, dataset.n_unique):
        seconds = []
        for seed in range(5):
            rows = choose(dataset, Select(n_unique=size), seed).rows
            start = time.perf_counter()
            label_gen(dataset, rows)
            seconds.append(time.perf_counter() - start)
        print(f"| {size:,} | {seconds[0]:.2f} s | {sum(seconds[1:]) / 4:.2f} s |")


if __name__ == "__main__":
    main()
