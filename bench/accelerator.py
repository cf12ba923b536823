"""All that a GPU should show, in one command and under 8 minutes. docs/doctor.md describes it.

python -m bench.accelerator [--record FILE.json] [--minutes M]

The stages are `cgjax doctor`; a whole launch that is killed and resumed; and the time of an update against PyTorch's.
They use T5-small on an accelerator. On a CPU the same code is rehearsed with `tiny`. A stage that runs past its
deadline is ended, and the next one goes on. The exit status is 0 if every stage passed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from bench.stages import Stage
from cgjax.doctor.record import anonymous

FORMAT = "bench.accelerator 1"
DEADLINES = {"doctor": 0.36, "launch": 0.87, "contenders ready": 0.88, "ratio": 0.98}
"""As shares of the whole time, counted from the start, so that a stage may use what earlier ones leave."""
MEMORY_TO_OVERLAP = 50e9
"""A launch and three contenders hold about 40 GB of a GPU between them."""
PROBE = """
from cgjax.doctor.examination import find_hardware
from cgjax.execution.backend import start_jax
hardware = find_hardware()
print(hardware.devices[0].platform, hardware.memory, int(bool(start_jax())))
"""


class Machine(NamedTuple):
    platform: str
    memory: int
    accelerator_failed: bool

    @classmethod
    def probe(cls) -> "Machine":
        """Ask in another process, so that this one never holds a device."""
        platform, memory, failed = subprocess.check_output([sys.executable, "-c", PROBE], text=True).split()[-3:]
        return cls(platform, int(memory), failed == "1")

    @property
    def model(self) -> str:
        return "tiny" if self.platform == "cpu" else "t5-small"

    @property
    def can_overlap(self) -> bool:
        """Whether the contenders may compile while the launch runs. Neither of those is timed."""
        return self.platform == "cpu" or (self.platform == "gpu" and self.memory >= MEMORY_TO_OVERLAP)


def run_stages(machine: Machine, folder: Path, deadlines: dict[str, float]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each stage's name and outcome as it ends."""
    # The stages share a cache of programs that starts empty, and take a GPU's memory only as they need it.
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "programs"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": str(folder),
    }
    doctor_file, launch_file, ratio_file = (folder / f"{name}.json" for name in ("doctor", "launch", "ratio"))
    model = "--model", machine.model
    with ExitStack() as stack:

        def begin(record: Path | None, *arguments: Any, quiet: bool = False) -> Stage:
            return stack.enter_context(Stage(["-m", *arguments], record, environment, quiet=quiet))

        def begin_ratio() -> Stage:
            ready_within = deadlines["contenders ready"] - time.monotonic()
            return begin(ratio_file, "bench.ratio", ratio_file, *model, f"--ready-within={ready_within}")

        # The doctor times the device, so only the download, which needs none, runs beside it.
        download = begin(None, "cgjax", "data", "e5", "--set", f"model.name={machine.model}", quiet=True)
        _heading("doctor")
        yield "doctor", begin(doctor_file, "cgjax", "doctor", "--json", doctor_file).finish(deadlines["doctor"])
        if machine.accelerator_failed:
            return
        yield "data", download.finish(deadlines["launch"])
        has_peer = machine.platform != "tpu"  # PyTorch's peer runs on a GPU or a CPU.
        ratio = begin_ratio() if has_peer and machine.can_overlap else None
        _heading(f"launch: five seeds of {machine.model} on COGS, killed and resumed")
        updates = "--updates", 50 if machine.platform == "cpu" else 200
        launch = begin(launch_file, "bench.killed_launch", folder / "store", launch_file, *model, *updates)
        yield "launch", launch.finish(deadlines["launch"])
        if has_peer:
            _heading("ratio: an update against PyTorch's")
            yield "ratio", (ratio or begin_ratio()).finish(deadlines["ratio"])


def _heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def _anonymous(value: Any) -> Any:
    """Only the reasons for a missing contender quote text from outside. The doctor cleans its own record."""
    if not (value and value.get("missing")):
        return value
    return value | {"missing": {who: anonymous(reason) for who, reason in value["missing"].items()}}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", type=Path, default=Path("accelerator.json"), metavar="FILE.json")
    parser.add_argument("--minutes", type=float, default=8, metavar="M", help="the time for all stages together")
    options = parser.parse_args()
    if not 0 < options.minutes < 24 * 60:
        parser.error("--minutes must be above 0, and under a day.")
    if not (find_spec("torch") and find_spec("transformers")):
        parser.error("PyTorch and transformers are missing. Install them with: pip install '.[reference]'")
    try:
        if options.record.exists() and FORMAT not in options.record.read_text(errors="replace")[:100]:
            parser.error(f"{options.record} exists, and is not this command's record. Name another with --record.")
        options.record.write_text(json.dumps({"format": FORMAT}))
    except OSError as error:
        parser.error(f"{options.record} cannot be written: {error.strerror}. Name another with --record.")
    return options


def main() -> None:
    options, began = _arguments(), time.monotonic()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the stages are ended too.
    deadlines = {name: began + share * 60 * options.minutes for name, share in DEADLINES.items()}
    machine = Machine.probe()
    record: dict[str, Any] = {"format": FORMAT, "platform": machine.platform, "model": machine.model, "stages": {}}
    if machine.platform == "cpu" and not machine.accelerator_failed:
        print("There is no accelerator, so this is a rehearsal on the CPU with `tiny`.")
    with tempfile.TemporaryDirectory(prefix="cgjax-accelerator-") as folder:
        for name, outcome in run_stages(machine, Path(folder), deadlines):
            record["stages"][name] = outcome | {"results": _anonymous(outcome["results"])}
            record["programs_compiled"] = len(list(Path(folder, "programs").glob("*-cache")))
            record["seconds"] = round(time.monotonic() - began, 1)
            options.record.write_text(json.dumps(record, indent=2) + "\n")
            print(f"-- {name}: {outcome['status']}, at {record['seconds']:.0f} s", flush=True)
    _heading(f"{record['seconds']:.0f} s and {record['programs_compiled']} compiled programs in all")
    print(*(f"{name}: {stage['status']}" for name, stage in record["stages"].items()), sep="\n")
    print(f"Record: {options.record}")
    sys.exit(any(stage["status"] != "passed" for stage in record["stages"].values()))


if __name__ == "__main__":
    main()
