"""Check scoring's memory budget against XLA's analysis of its programs, compiled for a GPU that is not here.

python -m bench.memory [h100] [l4]

The model has T5-small's shape. Each device's calls have its own sizes, but all are compiled for an H100. Like
`bench.compiled`, this needs JAX's CUDA plugin. The status is 1 if a call's working memory is over its budget.
"""

import sys
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench import h100
from cgjax.doctor.made_up import T5_SMALL
from cgjax.engine.compiling import COMPILER_OPTIONS
from cgjax.engine.cpu import tracing_for
from cgjax.models.transformer import Transformer
from cgjax.planning.device_kinds import named
from cgjax.planning.hardware import Hardware
from cgjax.tasks.batches import Batch, DeviceData
from cgjax.tasks.seq2seq.buckets import Bucket
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.generation import SOURCES_PER_ROW, Generate, Queue
from cgjax.tasks.seq2seq.verify import Verify
from cgjax.text.corpus import Side
from cgjax.text.packing import RowShape
from cgjax.text.tokenizer import END

CASES = [
    ("bf16", Bucket(32, 96)),
    ("fp32", Bucket(16, 16)),
    ("fp32", Bucket(512, 16)),
    ("fp32", Bucket(4096, 16)),
    ("fp32", Bucket(32, 4096)),
]
EXAMPLES = 20_000


def list_calls(precision: str, bucket: Bucket, budget: Budget) -> Iterator[tuple[Any, int, tuple[Any, ...]]]:
    """Yield the function, the rows and the arguments of a call that verifies, and of one that generates."""
    model = Transformer(T5_SMALL, jnp.float32 if precision == "fp32" else jnp.bfloat16)
    data, params = DeviceData.of(Side.of([[END]]), Side.of([[END]])), model.parameter_shapes()
    shape = RowShape(*bucket, slots=16)
    indices = np.zeros((budget.verifying_rows(T5_SMALL, shape), shape.slots), np.int32)
    yield Verify(model), len(indices), (data, params, Batch(indices.ravel(), indices, shape))
    rows = budget.decoding_rows(T5_SMALL, bucket, EXAMPLES, EXAMPLES)
    queue = Queue(*np.zeros((2, SOURCES_PER_ROW * rows), np.int32))
    yield Generate(model, bucket, rows, (END,)), rows, (data, params, queue)


def measure(function: Any, arguments: tuple[Any, ...], device: Any) -> int:
    """Return the call's working memory and results, in bytes."""
    place = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=place), arguments)
    with tracing_for("gpu"):
        used = jax.jit(function).lower(*shapes).compile(COMPILER_OPTIONS["gpu"]).memory_analysis()
    return used.temp_size_in_bytes + used.output_size_in_bytes


def main() -> None:
    (device,), is_over = h100.devices(), False
    print("device  precision  source  target  program    rows      GB  budget")
    for name in sys.argv[1:] or ("l4", "h100"):
        budget = Budget.of(T5_SMALL, True, Hardware.planned(named(name), 1).memory)
        for precision, bucket in CASES:
            for function, rows, arguments in list_calls(precision, bucket, budget):
                used = measure(function, arguments, device)
                is_over |= used > budget.memory
                case = f"{name:<8}{precision:<11}{bucket.source:>6}{bucket.target:>8}  {type(function).__name__:<9}"
                print(f"{case}{rows:>6}{used / 1e9:>8.2f}{budget.memory / 1e9:>8.2f}", flush=True)
    sys.exit(is_over)


if __name__ == "__main__":
    main()
