"""Makes the engine's `Task` for a workload. Importing this module loads JAX."""

from functools import lru_cache
from typing import Any

from cgjax.engine.task import Task
from cgjax.tasks.imitation.task import Imitation
from cgjax.tasks.masked.task import Masked
from cgjax.tasks.seq2seq import soundness
from cgjax.tasks.seq2seq.task import Seq2Seq
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Workload

TASKS: dict[str, Any] = {"seq2seq": Seq2Seq, "masked": Masked, "imitation": Imitation}


def make_task(workload: Workload, dropout: float, dtype: Any, accelerator: bool, memory: int) -> Task:
    """Build the model, with any pretrained weights, and its task for devices that each have `memory` bytes."""
    return TASKS[workload.family.task].of(workload, dropout, dtype, accelerator, memory)


@lru_cache(maxsize=64)
def check_network(workload: Workload) -> None:
    """Refuse a network of the user's whose scores could not be trusted."""
    if isinstance(workload, Seq2SeqWorkload):
        soundness.check(workload)
