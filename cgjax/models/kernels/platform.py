"""How each platform computes fastest. The kernels choose their forms from this, and every form is right anywhere.

Besides, they mark with `materialize` the arrays that a CPU should store. XLA would recompute those in every reader.
"""

from dataclasses import dataclass

from cgjax.engine.cpu import on_cpu


@dataclass(frozen=True)
class Platform:
    stores_bf16: bool
    """Whether bfloat16 matmuls write bfloat16, and memory traffic sets the speed. Rounding early then pays.

    A CPU uses its bfloat16 instructions only for a float32 result.
    """
    transposes_operands: bool
    """Whether a matmul may read its left operand transposed. XLA's fast CPU kernels cannot, so there it is copied."""
    scatters: bool
    """Whether a scatter is both fast and repeatable. On a GPU it is only one of the two."""
    fuses_reductions: bool
    """Whether any reduction is fast, and fuses with its input. A CPU vectorises only plain sums and maxima."""


CPU = Platform(stores_bf16=False, transposes_operands=False, scatters=True, fuses_reductions=False)
ACCELERATOR = Platform(stores_bf16=True, transposes_operands=True, scatters=False, fuses_reductions=True)


def current_platform() -> Platform:
    """Return the platform of the program that is being traced."""
    return CPU if on_cpu() else ACCELERATOR
