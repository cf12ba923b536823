"""Kills a launch with SIGKILL at random moments, and compares what it resumes to with an uninterrupted launch.

python -m bench.faults [--kills 50] [--seed 0] [--transformer]

Each store is launched and killed until it is finished, and then the next one begins. After every kill, each run
and each checkpoint in the store must be whole, and must have the uninterrupted launch's bits. Needs `fork`.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from importlib import import_module
from pathlib import Path
from unittest import mock

from cganalysis.store import layout
from cgjax import cli
from cgjax.store.checkpoints import Checkpoints
from cgjax.store.writer import StoreWriter
from tests.support.small_study import BIGRAMS, TRANSFORMER, fingerprints, write_study

FLAGS = ["--checkpoint-minutes", "0", "--keep-weights", "--set", "select.n_unique=[10, 20, 30]"]
# Imported before forking, which saves most of a launch's start. JAX starts no thread until it is used.
PRELOADED = (
    "cgjax.store.saving",
    "pandas",
    "cgjax.commands.shared.launching",
    "cgjax.execution.launcher",
    "cgjax.execution.runner",
    "cgjax.tasks.seq2seq.task",
)


def fork(work) -> int:
    sys.stdout.flush()
    pid = os.fork()
    if pid:
        return pid
    try:
        work()
    except SystemExit as ended:
        os._exit(ended.code or 0)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(70)
    os._exit(0)


def start(grid: Path, out: Path) -> int:
    def launch() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.argv = ["cgjax", "launch", "--grid", str(grid), "--out", str(out), *FLAGS]
        with mock.patch("cganalysis.write_report"):
            cli.main()

    return fork(launch)


def saving(out: Path, known: set[str]) -> bool:
    """Whether a process other than the dead ones `known` has a save or a deletion under way."""
    try:
        return any(path.parent.name not in known for path in (out / layout.WORKERS).glob("*/*"))
    except FileNotFoundError:
        return False


def kill_at_random(grid: Path, out: Path, chance: random.Random, start_seconds: float) -> str | None:
    """Launch and kill, and say when. None if the launch finished first."""
    known = {path.name for path in (out / layout.WORKERS).glob("*")}
    early, saves_to_see = chance.random() < 0.15, chance.randint(1, 8)
    deadline = time.monotonic() + chance.uniform(0, start_seconds) if early else float("inf")
    pid, was_saving = start(grid, out), False
    while time.monotonic() < deadline:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            assert status == 0, f"a resumed launch ended with status {os.waitstatus_to_exitcode(status)}"
            return None
        is_saving = saving(out, known)
        saves_to_see -= is_saving and not was_saving
        was_saving = is_saving
        if saves_to_see == 0 and deadline == float("inf"):
            deadline = time.monotonic() + chance.uniform(0, 0.25)
        time.sleep(0.005)
    os.kill(pid, signal.SIGKILL)
    if not os.WIFSIGNALED(os.waitpid(pid, 0)[1]):
        return None
    return "during a save" if saving(out, known) else "at the start" if early else "between saves"


def check(out: Path, reference: Path, *, finished: bool) -> None:
    """Check the store in a child, so that this process stays free of Tensorstore's threads and can go on forking."""

    def compare() -> None:
        found, expected = fingerprints(out), fingerprints(reference)
        assert found == expected if finished else found.items() <= expected.items(), f"{out} differs"
        checkpoints = StoreWriter(out).checkpoints
        assert not checkpoints.unreadable()
        assert not (finished and (checkpoints.usable() or list((out / layout.WORKERS).iterdir()))), "files are left"
        for checkpoint in checkpoints.usable():
            checkpoints.load(checkpoint)
            twin = reference / "all-checkpoints" / checkpoint.path.name
            assert twin.read_text() == str(layout.read_record(checkpoint.path)["crc32"]), f"{checkpoint.path} differs"

    if os.waitpid(fork(compare), 0)[1]:
        sys.exit("The resumed launch is not bit-identical.")


def run_reference(grid: Path, out: Path) -> None:
    """An uninterrupted launch, which also notes the checksum of every checkpoint that it saves."""
    save = Checkpoints.save

    def noting(checkpoints, lanes, snapshot) -> None:
        save(checkpoints, lanes, snapshot)
        for each in checkpoints.usable():
            checksum = str(layout.read_record(each.path)["crc32"]).encode()
            layout.write_file(out / "all-checkpoints" / each.path.name, checksum)

    with mock.patch.object(Checkpoints, "save", noting):
        assert os.waitpid(start(grid, out), 0)[1] == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--transformer", action="store_true", help="train one of 1+1 layers, not a bigram model")
    options = parser.parse_args()
    for name in PRELOADED:
        import_module(name)
    chance, kills, stores = random.Random(options.seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder:
        grid = write_study(Path(folder), TRANSFORMER if options.transformer else BIGRAMS)
        reference = Path(folder, "reference")
        run_reference(grid, reference)
        while kills.total() < options.kills:
            out, stores = Path(folder, f"store{stores}"), stores + 1
            while kills.total() < options.kills:
                moment = kill_at_random(grid, out, chance, start_seconds=2)
                if not moment:
                    break
                kills[moment] += 1
                check(out, reference, finished=False)
            if kills.total() == options.kills:
                assert os.waitpid(start(grid, out), 0)[1] == 0
            check(out, reference, finished=True)
            print(f"store {stores}: bit-identical after {kills.total()} kills in all")
    moments = ", ".join(f"{count} {moment}" for moment, count in kills.most_common())
    print(f"{kills.total()} kills ({moments}): every run and checkpoint was bit-identical")


if __name__ == "__main__":
    main()
