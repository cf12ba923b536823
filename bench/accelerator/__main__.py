"""All that a GPU should show, from a checkout alone and with no network. docs/doctor.md describes it.

python -m bench.accelerator [STAGE]... [--record FILE.json] [--minutes M]

update  The time of an update, for T5-small's shape.
ratio   That time against each variant of PyTorch.
doctor  `cgjax doctor`.
launch  A whole launch that is killed and resumed.

On a CPU the same code is rehearsed with a narrow T5. A stage that runs past its deadline is ended, one that lacks a
package is skipped, and the next one goes on. The exit status is 0 if every stage passed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any

from bench.accelerator.packages import CHECKOUT, NOT_FOR_TRAINING, find_missing
from bench.accelerator.stages import Stage

FORMAT = "bench.accelerator 2"
WEIGHTS = {"update": 120, "ratio": 150, "doctor": 135, "launch": 165}
"""The seconds of each, by default. Deadlines count from the start, so a stage may use what earlier ones leave."""
PEER_PACKAGES = "torch", "transformers"
PROBE = """
import jax
from cgjax.execution.backend import start_jax
failed = start_jax()
print("failed" if failed else jax.default_backend())
"""


def find_platform(environment: dict[str, str]) -> str:
    """Ask in another process, so that this one never holds a device."""
    probe = subprocess.run([sys.executable, "-c", PROBE], env=environment, stdout=subprocess.PIPE, text=True)
    if probe.returncode:
        sys.exit("JAX could not be started, as the error above says.")
    return probe.stdout.split()[-1]


def reason_to_skip(name: str, platform: str, folder: Path) -> str:
    """Return why a stage cannot run here, or an empty string."""
    missing = find_missing()
    if name in ("update", "ratio"):
        missing = [package for package in missing if package not in (*NOT_FOR_TRAINING, "plotly")]
    if name == "ratio":
        missing += [package for package in PEER_PACKAGES if not find_spec(package)]
    if missing:
        return f"It needs {', '.join(missing)}. To carry them here, run elsewhere: pip download {' '.join(missing)}"
    if platform == "failed" and name != "doctor":
        return "The accelerator did not start. The doctor says why."
    if name == "ratio" and not (folder / "update.json").exists():
        return "The first stage gave no time to compare with."
    return ""


def arguments_of(name: str, platform: str, folder: Path, *, no_compile: bool) -> list[Any]:
    """Return Python's arguments for a stage, which writes NAME.json in the folder."""
    record, shape = folder / f"{name}.json", "--shape=narrow" if platform == "cpu" else "--shape=t5-small"
    flags = ["--no-compile"] if no_compile else []
    return {
        "update": ["-m", "bench.accelerator.update", record, shape],
        "ratio": ["-m", "bench.accelerator.ratio", record, folder / "update.json", shape, *flags],
        "doctor": ["-m", "cgjax", "doctor", "--json", record],
        "launch": ["-m", "bench.accelerator.killed_launch", folder / "launch", record, shape],
    }[name]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="default: all. `ratio` brings `update` with it")
    parser.add_argument("--record", type=Path, default=Path("accelerator.json"), metavar="FILE.json")
    parser.add_argument("--minutes", type=float, default=9.5, metavar="M", help="the time for all stages together")
    parser.add_argument("--no-compile", action="store_true", help="leave out the peer's variants with torch.compile")
    options = parser.parse_args()
    unknown = [name for name in options.stages if name not in WEIGHTS]
    if unknown:
        parser.error(f"there is no stage '{unknown[0]}'. Choose from {', '.join(WEIGHTS)}.")
    if not 0 < options.minutes < 24 * 60:
        parser.error("--minutes must be above 0, and under a day.")
    try:
        start = options.record.read_text(errors="replace")[:100] if options.record.exists() else FORMAT
        if "bench.accelerator " not in start:
            parser.error(f"{options.record} exists, and is not this command's record. Name another with --record.")
        options.record.write_text(json.dumps({"format": FORMAT}))
    except OSError as error:
        parser.error(f"{options.record} cannot be written: {error.strerror}. Name another with --record.")
    return options


def main() -> None:
    options, began = parse_arguments(), time.monotonic()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the stages are ended too.
    paths = [str(CHECKOUT), str(CHECKOUT / "analysis"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUNBUFFERED": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    platform, wanted = find_platform(environment), set(options.stages or WEIGHTS)
    if platform == "cpu":
        print("There is no accelerator, so this is a rehearsal on the CPU with a narrow T5.")
    if "ratio" in wanted:
        wanted.add("update")
    if platform == "tpu":  # PyTorch's peer runs on a GPU or a CPU.
        wanted.discard("ratio")
    weights = {name: weight for name, weight in WEIGHTS.items() if name in wanted}
    record: dict[str, Any] = {"format": FORMAT, "platform": platform, "stages": {}}
    with tempfile.TemporaryDirectory(prefix="cgjax-accelerator-") as temporary:
        folder = Path(temporary)
        # The stages share a cache of programs that starts empty.
        environment |= {"JAX_COMPILATION_CACHE_DIR": str(folder / "programs"), "TMPDIR": temporary}
        for name, so_far in zip(weights, accumulate(weights.values()), strict=True):
            print(f"\n== {name}", flush=True)
            reason = reason_to_skip(name, platform, folder)
            if reason:
                print(reason)
                outcome = {"status": "skipped", "reason": reason}
            else:
                arguments = arguments_of(name, platform, folder, no_compile=options.no_compile)
                with Stage(arguments, folder / f"{name}.json", environment) as stage:
                    outcome = stage.finish(began + 60 * options.minutes * so_far / sum(weights.values()))
            record["stages"][name] = outcome
            record["seconds"] = round(time.monotonic() - began, 1)
            options.record.write_text(json.dumps(record, indent=2) + "\n")
            print(f"-- {name}: {outcome['status']}, at {record['seconds']:.0f} s", flush=True)
    print("", *(f"{name}: {stage['status']}" for name, stage in record["stages"].items()), sep="\n")
    print(f"Record: {options.record}")
    sys.exit(any(stage["status"] != "passed" for stage in record["stages"].values()))


if __name__ == "__main__":
    main()
