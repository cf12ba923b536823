"""The processor: its name, whether it has bf16, and the matmul rate of its fastest library."""

import platform
import re
import timeit
from collections.abc import Callable
from pathlib import Path

from bench.interfaces.workbench import Workbench
from bench.workers import CORES

ROWS, INNER, COLUMNS = 2048, 512, 2048
BF16_FLAGS = "amx_bf16", "avx512_bf16", "bf16"


def _field(name: str) -> str:
    found = re.search(rf"^(?:{name})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def _flags(*wanted: str) -> list[str]:
    present = _field("flags|Features").split()
    return [flag for flag in wanted if flag in present]


def has_bf16() -> bool:
    return bool(_flags(*BF16_FLAGS))


def describe() -> str:
    name = _field("model name") or platform.machine()
    family = f", family {_field('cpu family')}" if _field("cpu family") else ""
    return f"{CORES} cores of {name}{family} ({', '.join(_flags('avx2', 'avx512f', *BF16_FLAGS))})"


def time_matmuls(bench: Workbench, precision: str) -> dict[str, float]:
    """Return each library's FLOP/s. They take turns in one process."""
    with bench.workers(f"{__name__}:Matmuls") as worker:
        return worker.call("rates", precision).results[0]


class Matmuls:
    def rates(self, precision: str) -> dict[str, float]:
        import jax
        import numpy as np
        import torch

        chance = np.random.default_rng(0)
        left, right = (chance.standard_normal(shape, np.float32) for shape in ((ROWS, INNER), (INNER, COLUMNS)))
        dtype = {"fp32": "float32", "bf16": "bfloat16"}[precision]
        in_jax = [jax.numpy.asarray(matrix, dtype) for matrix in (left, right)]
        in_torch = [torch.from_numpy(matrix).to(getattr(torch, dtype)) for matrix in (left, right)]
        matmul = jax.jit(lambda a, b: jax.numpy.matmul(a, b, preferred_element_type=np.float32))
        rates = {
            "XLA": _best_rate(lambda: matmul(*in_jax).block_until_ready()),
            "PyTorch": _best_rate(lambda: torch.matmul(*in_torch)),
        }
        if precision == "fp32":
            rates["NumPy"] = _best_rate(lambda: left @ right)
        return rates


def _best_rate(matmul: Callable[[], object]) -> float:
    return 2 * ROWS * INNER * COLUMNS / min(timeit.repeat(matmul, number=1, repeat=20))
