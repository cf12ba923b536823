"""Times cgjax's interfaces on a CPU, each against its strongest peer. docs/performance.md gives the method.

python -m bench.interfaces [ROW]... [--rounds N] [--against CHECKOUT]

A short trial of each of the peer's variants picks the fastest, which then takes turns with cgjax. Each row is printed
as it ends, and saved in the work folder. The exit status is 1 if a row failed, or if its outputs were not the peer's.
"""

import argparse
import json
import sys
import time
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.interfaces import machine, table
from bench.interfaces.checkout import HERE, Checkout
from bench.interfaces.race import AGAINST, OURS, outputs_agree
from bench.interfaces.rows import MAIN_ROWS, ROWS, Row
from bench.interfaces.training import Training
from bench.interfaces.workbench import Workbench

LIBRARIES = "jax", "torch", "transformers", "ctranslate2"


def time_row(bench: Workbench, row: Row, rounds: int, matmul_rates: Callable[[str], Any]) -> dict[str, Any]:
    """Return the row's record."""
    commits = {who: checkout.commit for who, checkout in bench.checkouts.items()}
    with bench.stack:
        race = row.race(bench)
        record = race.run(rounds)
    with bench.stack:
        if race.flops:
            record |= {"flops": race.flops, "precision": race.precision, "matmul_rates": matmul_rates(race.precision)}
    return record | {
        "work": row.work,
        "machine": machine.describe(),
        "libraries": ", ".join(f"{library} {version(library)}" for library in LIBRARIES if find_spec(library)),
        "commits": commits,
        "compile_left_out": isinstance(row.race, Training) and not bench.compile_peers,
    }


def read_records(folder: Path) -> dict[str, Any]:
    paths = {name: folder / f"{name}.json" for name in ROWS}
    return {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}


def parse_arguments() -> argparse.Namespace:
    listing = "rows:\n" + "\n".join(f"  {name:<17}{row.work}" for name, row in ROWS.items())
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=formatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all. `main` is the first {len(MAIN_ROWS)}")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="also time this older checkout of cgjax")
    parser.add_argument("--no-compile", action="store_true", help="leave out the peer's variants with torch.compile")
    parser.add_argument("--work", type=Path, default=HERE / "runs" / "bench", metavar="DIR", help="default: runs/bench")
    parser.add_argument("--prepare", action="store_true", help="only make the models and fill the compilers' caches")
    parser.add_argument("--show", action="store_true", help="only print the table of all rows that are saved")
    parser.add_argument("--rehearse", action="store_true", help="shrink every size, to try the benchmark itself")
    options = parser.parse_args()
    options.rows = [name for given in options.rows or ROWS for name in (MAIN_ROWS if given == "main" else [given])]
    unknown = [name for name in options.rows if name not in ROWS]
    if unknown:
        parser.error(f"there is no row '{unknown[0]}'. --help lists them.")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1.")
    if options.against and not (options.against / "cgjax" / "launch.py").is_file():
        parser.error(f"{options.against} is not a checkout of cgjax. Make one with `git worktree add`.")
    only_training = all(isinstance(ROWS[name].race, Training) for name in options.rows)
    for library in () if options.show else LIBRARIES:
        if not find_spec(library) and not (library == "ctranslate2" and only_training):
            parser.error(f"{library} is missing. Install the peers with: pip install '.[bench]'")
    return options


def main() -> None:
    options = parse_arguments()
    work = options.work.resolve() / "rehearsal" if options.rehearse else options.work.resolve()
    results = work / "results"
    if options.show:
        print(table.render(read_records(results)))
        return
    results.mkdir(parents=True, exist_ok=True)
    folders = {OURS: HERE, AGAINST: options.against}
    checkouts = {who: Checkout(folder.resolve(), work / f"cache-{who}") for who, folder in folders.items() if folder}
    bench = Workbench(work, checkouts, not options.no_compile, options.rehearse)
    matmul_rates, records, failed = cache(partial(machine.time_matmuls, bench)), {}, []
    for name in options.rows:
        row, began = ROWS[name], time.monotonic()
        print(f"\n== {name}: {row.work}", flush=True)
        if row.needs_bf16 and not machine.has_bf16():
            print("  left out, as this CPU has no bf16")
            continue
        try:
            if options.prepare:
                with bench.stack:
                    row.race(bench).prepare()
            else:
                records[name] = time_row(bench, row, options.rounds, matmul_rates)
                (results / f"{name}.json").write_text(json.dumps(records[name], indent=1))
                print(table.render({name: records[name]}))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"-- {name} took {time.monotonic() - began:.0f} s", flush=True)
    if len(records) > 1:
        print("\n" + table.render(records))
    failed += [name for name, record in records.items() if not outputs_agree(record)]
    if failed:
        sys.exit(f"These rows failed, or their outputs were not the peer's: {', '.join(failed)}")


if __name__ == "__main__":
    main()
