"""Prints the tables of docs/calibration.md.

python -m bench.calibration [--seed-scores FILE] [real|shapes|designs|times]...
"""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from bench.calibration import designs, populations, rates, times
from bench.calibration.populations import Population, shift_inward
from bench.calibration.rates import CONTRAST, DIFFERENT, EFFECT, EQUIVALENT, MARGIN, TOST, Studies
from cganalysis.results.wording import pluralize
from cganalysis.stats.intervals import WITHIN_MARGIN

SEEDS = 3, 5, 10, 20
TIME_SEEDS = 3, 4, 6, 10
PARTS = "real", "shapes", "designs", "times"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Return a table whose first `labels` columns are text, and the rest numbers."""
    rule = "|---" * labels + "|--:" * (len(header) - labels) + "|"
    return "\n".join([f"| {' | '.join(header)} |", rule, *(f"| {' | '.join(row)} |" for row in rows)])


def percents(*found: float) -> str:
    return " / ".join(f"{100 * rate:.1f}" for rate in found)


def by_seeds(title: str, rows: Mapping[str, Sequence[str]]) -> str:
    return markdown([title, *(f"{seeds} seeds" for seeds in SEEDS)], ([name, *cells] for name, cells in rows.items()))


def real_table(title: str, real: Mapping[str, Population], repeats: int) -> str:
    found = [rates.measure_real(real, Studies(seeds, repeats)) for seeds in SEEDS]

    def row(field: str, worst: Callable[[np.ndarray], float] | None = None) -> list[str]:
        columns = [getattr(each, field) for each in found]
        return [percents(own.mean()) + (f" ({percents(worst(own))})" if worst else "") for own in columns]

    near = len(found[0].false_equivalence_of_pairs)
    rows = {
        "**False findings,** for two samples of one population": row("false_findings", np.max),
        f"**Power:** gaps of 5 to 20 points found, in {len(found[0].power)} pairs": row("power", np.min),
        "The same by SciPy's Welch test": row("welch_power", np.min),
        "**False “equivalent”,** for a population moved by the margin": row("false_equivalence", np.max),
    }
    if near:
        rows[f"The same, in {pluralize(near, 'pair')} with a gap of 3 to 6 points"] = row(
            "false_equivalence_of_pairs", np.max
        )
        rows["Those pairs called “both at the floor” or “ceiling”"] = row("false_limit_of_pairs", np.max)
    rows["**Power:** two samples of one population shown within the margin"] = row("within_margin", np.min)
    rows["**Coverage** of a mean's interval"] = row("coverage", np.min)
    return by_seeds(f"{title}, %: average (worst)", rows)


def shape_tables(repeats: int) -> Iterator[str]:
    shapes, studies = populations.simulate_shapes(), [Studies(seeds, repeats) for seeds in SEEDS]

    def table(
        title: str, measure: Callable[[Studies, Population], Sequence[float]], names: Iterable[str] = shapes
    ) -> str:
        return by_seeds(title, {name: [percents(*measure(each, shapes[name])) for each in studies] for name in names})

    def against_steady(each: Studies, one: Population) -> Sequence[float]:
        steady = populations.mix(one.mean())
        return each.rate(CONTRAST, one, steady, DIFFERENT), each.power(one, shift_inward(steady, EFFECT))

    def against_usual(each: Studies, one: Population) -> Sequence[float]:
        usual = populations.mix(float(np.median(one)))
        return [each.rate(TOST, one, usual, wanted) for wanted in (EQUIVALENT, WITHIN_MARGIN[1:])]

    yield table(
        "different, %: false / power for 10 points",
        lambda each, one: [each.rate(CONTRAST, one, one, DIFFERENT), each.power(one, shift_inward(one, EFFECT))],
    )
    twenty = populations.Random(0).normal(0.2, 0.03, populations.SIZE)
    yield table(
        "a cell at 20%, with an SD of 3 points, found against",
        lambda each, one: [each.power(twenty, one)],
        [populations.FLOOR],
    )
    yield table(
        "equivalent, %: false / power",
        lambda each, one: [
            each.rate(TOST, one, shift_inward(one, MARGIN), EQUIVALENT),
            each.rate(TOST, one, one, WITHIN_MARGIN),
        ],
    )
    yield table("coverage of a mean's interval, %", lambda each, one: [each.coverage(one)])
    some = ["normal, SD 3 points", populations.RARE_ESCAPES, "lognormal, sigma 0.6", populations.TWO_HUMPS]
    yield table(
        "different, under a sequential rule, %: false / power for 10 points",
        lambda each, one: [each.sequential_rate(one, shift_inward(one, gap), DIFFERENT) for gap in (0, EFFECT)],
        some,
    )
    yield table(
        "equivalent, under a sequential rule, %: false / power",
        lambda each, one: [
            each.sequential_rate(one, shift_inward(one, MARGIN), EQUIVALENT),
            each.sequential_rate(one, one, WITHIN_MARGIN),
        ],
        some,
    )
    rare = [name for name in shapes if "15%" in name]
    yield table("against a steady cell of the same mean, %: false / power for 10 points", against_steady, rare)
    yield table("against a cell without the rare seeds, %: “equivalent” / “both at” a limit", against_usual, rare)


def design_tables(repeats: int) -> Iterator[str]:
    null, planted = {}, {}
    for scenario in designs.WITH_TESTS:
        null |= designs.simulate(scenario, 0, repeats)
    for scenario in (*designs.WITH_TESTS, *designs.INTERVALS_ONLY):
        planted |= designs.simulate(scenario, 1, repeats)
    tests, coverages = [], []
    for check, rate in planted.items():
        name = check.statistic if check.default else f"*{check.statistic}*"
        if check.effect:
            tests.append([name, check.data, check.effect, percents(null[check]), percents(rate)])
        else:
            coverages.append([name, check.data, percents(rate)])
    yield markdown(["test", "scores", "planted effect", "false findings, %", "power, %"], tests, labels=3)
    yield markdown(["interval", "scores", "coverage, %"], coverages, labels=2)


def time_table(repeats: int) -> str:
    """For runs of ten times the sooner cell's median update, and of just that median."""
    rows = []
    for censored, last_update in (("", 10 * times.MEDIAN_UPDATE), (", censored", times.MEDIAN_UPDATE)):
        false = [times.measure(seeds, 1, last_update, repeats) for seeds in TIME_SEEDS]
        power = [times.measure(seeds, 2, last_update, repeats) for seeds in TIME_SEEDS]
        for field, test in (("mid_p", "mid-p"), ("permutation", "*permutation*"), ("chi_square", "*chi-square*")):
            cells = [percents(getattr(a, field), getattr(b, field)) for a, b in zip(false, power, strict=True)]
            rows.append([test + censored, *cells])
    header = ["log-rank, %: false / power", *(f"{seeds} seeds" for seeds in TIME_SEEDS)]
    return markdown(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: {' '.join(PARTS)}")
    usual = Path(os.environ.get("CGJAX_DATA", "."), "seed-scores", "mccoy2020.csv")
    parser.add_argument("--seed-scores", type=Path, default=usual, help="Columns: model, seed, and each score.")
    parser.add_argument(
        "--repeats",
        type=int,
        default=20_000,
        help="For a shape. Designs get a twentieth, and the rest a tenth.",
    )
    arguments = parser.parse_args()
    parts, repeats = arguments.parts or PARTS, arguments.repeats
    unknown = set(parts) - set(PARTS)
    if unknown:
        parser.error(f"there is no part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    if "real" in parts:
        if not arguments.seed_scores.exists():
            parser.error(
                f"{arguments.seed_scores} does not exist. Name it with --seed-scores: see docs/calibration.md."
            )
        real = {
            arguments.seed_scores.name: populations.read_mccoy(arguments.seed_scores),
            "power-scan": populations.read_power_scan(),
        }
        for title, each in real.items():
            print(real_table(title, each, repeats // 10), end="\n\n", flush=True)
    if "shapes" in parts:
        print(*shape_tables(repeats), sep="\n\n", end="\n\n", flush=True)
    if "designs" in parts:
        print(*design_tables(repeats // 20), sep="\n\n", end="\n\n", flush=True)
    if "times" in parts:
        print(time_table(repeats // 10))


if __name__ == "__main__":
    main()
