"""Prints the tables of docs/calibration.md, and fails if a default is out of its bounds.

python -m bench.calibration [--repeats 1000] [SCENARIO]...
"""

import argparse
from collections import defaultdict

from bench.calibration import normal, shapes, studies
from bench.calibration.checks import BOUNDS, Check, simulate, within_bounds

SEEDS = 3, 5, 10, 30, 100
SCENARIOS = {scenario.__name__: scenario for module in (shapes, studies, normal) for scenario in module.SCENARIOS}


def seeds_of(name: str) -> tuple[int, ...]:
    return (normal.SEEDS,) if SCENARIOS[name] in normal.SCENARIOS else SEEDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"Default: {' '.join(SCENARIOS)}")
    parser.add_argument("--repeats", type=int, default=1000)
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {min(unknown)}")
    tables: dict[tuple[tuple[int, ...], str], dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    missed: list[tuple[Check, int]] = []
    for name in arguments.scenarios or SCENARIOS:
        for seeds in seeds_of(name):
            for check, rate in simulate(SCENARIOS[name], seeds, arguments.repeats).items():
                tables[seeds_of(name), check.kind][check[1:3]].append(f"{100 * rate:.1f}" + " *" * (not check.default))
                missed += [(check, seeds)] * (check.default and not within_bounds(check, rate, arguments.repeats))
    for counts, kind in sorted(tables, key=lambda key: (-len(key[0]), [*BOUNDS].index(key[1]))):
        print(
            f"\n| {kind}, % | scores |", " | ".join(f"{n} seeds" for n in counts), "|\n|---|---|" + "--:|" * len(counts)
        )
        rows, order, previous = tables[counts, kind], [statistic for statistic, _ in tables[counts, kind]], ""
        for statistic, data in sorted(rows, key=lambda row: order.index(row[0])):
            print(f"| {statistic * (statistic != previous)} | {data} | {' | '.join(rows[statistic, data])} |")
            previous = statistic
    if missed:
        raise SystemExit("Out of bounds: " + "; ".join(f"{c.statistic} ({c.data}, {n} seeds)" for c, n in missed))


if __name__ == "__main__":
    main()
