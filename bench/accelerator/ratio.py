"""Times each variant of PyTorch on the study of `bench.accelerator.update`, and compares the fastest with that.

python -m bench.accelerator.ratio RECORD.json UPDATE.json [--shape NAME] [--no-compile]

The likeliest winners come first, and the record is written after each, so a deadline loses only the last ones.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

from bench.accelerator.study import SHAPES
from bench.accelerator.update import ROUNDS, UPDATES
from bench.interfaces.table import spread
from bench.interfaces.training import COMPILED, CUDA_GRAPHS, EAGER, MICROBATCHES, TorchVariants
from bench.workers import CORES, ONE_THREAD, Workers
from cgjax.doctor.record import anonymous

TRAINER = "bench.accelerator.study:make_torch_trainer"


def list_variants(alone: Workers, sharing: Workers) -> list[Any]:
    """A CUDA graph writes its gradients in place, so it cannot add up microbatches."""
    one, several = (TorchVariants(workers, UPDATES, gpu=True) for workers in (alone, sharing))
    return [
        *one.of([EAGER], MICROBATCHES),
        *one.of([CUDA_GRAPHS], [1]),
        *several.of([CUDA_GRAPHS, EAGER], [1]),
        *one.of([COMPILED], MICROBATCHES),
        *several.of([COMPILED], [1]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("record", type=Path, metavar="RECORD.json")
    parser.add_argument("update", type=Path, metavar="UPDATE.json")
    parser.add_argument("--shape", choices=SHAPES, default="t5-small")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    ours = json.loads(options.update.read_text())
    trainer = TRAINER, options.shape, ours["precision"], UPDATES
    times: dict[str, list[float]] = {}
    record: dict[str, Any] = {"update_seconds": times, "failures": {}}
    with (
        Workers(*trainer, environment={}) as alone,
        Workers(*trainer, count=min(ours["seeds"], CORES), environment=ONE_THREAD) as sharing,
    ):
        if ours["device"] != "cpu" and not alone.call("sees_gpu").results[0]:
            sys.exit("PyTorch sees no GPU, so there is nothing to compare. Install a CUDA build of torch.")
        variants = [each for each in list_variants(alone, sharing) if not (each.compiled and options.no_compile)]
        for index, variant in enumerate(variants):
            try:
                variant.trial()
                times[variant.name] = [variant.timer().seconds for _ in range(ROUNDS)]
            except Exception as error:
                reason = anonymous(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
                record["failures"][variant.name] = reason
                print(f"{variant.name} failed: {reason}", flush=True)
            else:
                ratio = median(times[variant.name]) / median(ours["update_seconds"])
                milliseconds = spread([1e3 * seconds for seconds in times[variant.name]], " ms")
                print(f"{variant.name}: {milliseconds}, or {ratio:.2f}x cgjax's time", flush=True)
                if ratio < record.get("ratio", float("inf")):
                    record |= {"strongest": variant.name, "ratio": ratio}
            record["not_timed"] = [each.name for each in variants[index + 1 :]]
            options.record.write_text(json.dumps(record))
    if not times:
        sys.exit("No variant of the peer works.")
    print(f"The strongest peer is {record['strongest']}, and cgjax is {record['ratio']:.2f}x as fast.")


if __name__ == "__main__":
    main()
