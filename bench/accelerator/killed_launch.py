"""A whole launch that is killed after its first checkpoint, resumed, and checked through to its report.

python -m bench.accelerator.killed_launch FOLDER RECORD.json [--shape NAME]

It is a stage of `bench.accelerator`. Each manifest is one batch, so a run's updates all have one shape, and the launch
compiles one training program. The resumed launch finds that program in the cache.

It trains T5-small on COGS if both are at hand or can be fetched, and otherwise stand-ins for them.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cganalysis
from bench import stand_ins
from bench.accelerator.study import SHAPES
from bench.interfaces.checkout import write_grid
from bench.interfaces.saved_models import write_examples
from cganalysis.store import layout
from cgjax.store.writer import StoreWriter

SEEDS = (42, 123, 456, 789, 1024)
SCORED = 21
CELL = {"select.n_unique": 32, "train.warmup": 0, "train.curve_points": 0, "data.eval_limit": SCORED}
REAL_INPUTS = {"data.name": "cogs", "data.pool": "easy", "model.name": "t5-small"}
SECONDS_TO_FETCH = 40
LEARNED = 0.9
"""A run's last loss must be below this share of its first."""


def can_fetch_real_inputs() -> bool:
    try:
        fetch = [sys.executable, "-m", "cgjax", "data", "e5"]
        return subprocess.run(fetch, capture_output=True, timeout=SECONDS_TO_FETCH).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def choose_inputs(folder: Path, shape: str) -> tuple[dict[str, Any], str]:
    """Return the settings that name the data and the model, and what they are in words."""
    if shape == "t5-small" and can_fetch_real_inputs():
        return REAL_INPUTS, "pretrained T5-small, and COGS"
    settings = {
        "data.train": str(write_examples(folder / "train.tsv", stand_ins.generate_text(1024))),
        "data.eval": str(write_examples(folder / "eval.tsv", stand_ins.generate_text(SCORED, seed=1))),
        "model.name": str(stand_ins.write_t5(folder / "t5", SHAPES[shape])),
    }
    return settings, f"random weights in the shape `{shape}`, and generated text of COGS's lengths"


def kill_after_a_checkpoint(command: list[str], out: Path) -> dict[str, np.ndarray]:
    """Launch, and send SIGKILL once a checkpoint is whole. Return the losses so far of each run that was saved."""
    with subprocess.Popen([*command, "--checkpoint-minutes", "0"]) as launch:
        while not layout.whole_folders(out / layout.CHECKPOINTS):
            if launch.poll() is not None:
                sys.exit(f"The launch ended with status {launch.returncode} before it saved a checkpoint.")
            time.sleep(0.05)
        launch.kill()
    saved = {}
    for checkpoint in reversed(StoreWriter(out).checkpoints.usable()):
        losses = layout.read_arrays(checkpoint.path, lambda name: name == "train_loss")["train_loss"]
        saved |= {
            lane[0]: own for lane, own in zip(checkpoint.lanes, losses.reshape(len(checkpoint.lanes), -1), strict=True)
        }
    return saved


def resume(command: list[str]) -> tuple[int, str]:
    """Launch again, showing its lines as they come. Return its exit status and those lines."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launch:
        lines = []
        for line in launch.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return launch.returncode, "".join(lines)


def expectations(out: Path, updates: int, saved: dict[str, np.ndarray]) -> dict[str, bool]:
    """Return each thing that the finished store should hold, and whether it does."""
    store, table = cganalysis.open_store(out), pd.read_csv(out / layout.RESULTS)
    losses = {run: store.train_loss(run) for run in store.records}
    report = out / layout.REPORT
    return {
        "results.csv has a finished run for each seed": sorted(table["seed"]) == sorted(SEEDS)
        and set(table["status"]) == {"done"},
        "each run has a finite loss for every update": all(
            len(own) == updates and np.isfinite(own).all() for own in losses.values()
        ),
        "the losses from before the kill are kept to the bit": bool(saved)
        and all(np.array_equal(losses.get(run, [])[: len(own)], own) for run, own in saved.items()),
        "every run's loss falls": all(own[-1] < LEARNED * own[0] for own in losses.values()),
        "the seeds give different runs": len({own.tobytes() for own in losses.values()}) == len(SEEDS),
        "each run is scored on every example": bool(table[["em", "ta", "loss"]].notna().all(axis=None))
        and all(len(store.examples(run)) == SCORED for run in losses),
        "no checkpoint is left": not layout.whole_folders(out / layout.CHECKPOINTS),
        "the report is whole": report.is_file() and "</html>" in report.read_text(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("record", type=Path, metavar="RECORD.json")
    parser.add_argument("--shape", choices=SHAPES, default="t5-small")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists. Name a new folder for the store and its inputs.")
    folder = options.folder.resolve()
    folder.mkdir(parents=True)
    settings, inputs = choose_inputs(folder, options.shape)
    print(f"{len(SEEDS)} seeds, killed and resumed, with {inputs}.", flush=True)
    updates, rate = (200, 1e-3) if options.shape == "t5-small" else (100, 1e-2)
    grid = write_grid(folder / "killed.toml", settings | CELL | {"train.updates": updates, "train.learning_rate": rate})
    out, seeds = folder / "store", ",".join(map(str, SEEDS))
    command = [sys.executable, "-m", "cgjax.launch", "--grid", str(grid), "--out", str(out), "--seeds", seeds]
    began = time.monotonic()
    saved = kill_after_a_checkpoint(command, out)
    killed, reached = time.monotonic(), max(map(len, saved.values()), default=0)
    print(f"Killed after {killed - began:.0f} s, with a checkpoint at update {reached}. Launching again.", flush=True)
    record: dict[str, Any] = {"inputs": inputs, "updates": updates, "killed_at_update": reached}
    record["seconds_to_checkpoint"] = round(killed - began, 1)
    options.record.write_text(json.dumps(record))
    status, printed = resume(command)
    record["seconds_to_report"] = round(time.monotonic() - killed, 1)
    checks = {"the launch resumes from the checkpoint": "resuming" in printed, "its exit status is 0": status == 0}
    if status == 0:
        checks |= expectations(out, updates, saved)
        first = next(iter(cganalysis.open_store(out).records.values()))
        record |= {"devices": first["devices"], "precision": first["settings"]["train.precision"]}
    for claim, holds in checks.items():
        print(f"{'ok' if holds else 'FAILED':<8}{claim}")
    options.record.write_text(json.dumps(record | {"checks": checks}))
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
