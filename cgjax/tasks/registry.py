"""The tasks, by the name that a model family gives as its `task`, with what each one needs. JAX is not imported."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.protocol import ModelFamily, PolicyFamily
from cgjax.models.registry import built_in_names
from cgjax.tasks.imitation.workload import ImitationWorkload
from cgjax.tasks.masked.workload import MaskedWorkload
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Workload

if TYPE_CHECKING:
    from cgjax.engine.task import Task


class TaskEntry(NamedTuple):
    """A name of the form `module:name` is imported only when it is used, since its module needs JAX."""

    workload: type[Workload]
    task: str
    """Its `Task` for the engine, whose `of` takes the arguments of `make_task`."""
    reads_text: bool = True
    """Whether its data is text, or else the tabletop's scenes."""
    writes_text: bool = False
    """Whether its models have outputs to predict, and to score with a user's metrics."""
    network_check: str | None = None
    """A function of the workload that refuses a user's network, if its scores could not be trusted."""


TASKS = {
    "seq2seq": TaskEntry(
        Seq2SeqWorkload,
        "cgjax.tasks.seq2seq.task:Seq2Seq",
        writes_text=True,
        network_check="cgjax.tasks.seq2seq.soundness:check",
    ),
    "masked": TaskEntry(MaskedWorkload, "cgjax.tasks.masked.task:Masked"),
    "imitation": TaskEntry(ImitationWorkload, "cgjax.tasks.imitation.task:Imitation", reads_text=False),
}


def make_workload(dataset: Dataset, family: ModelFamily, prefix: str = "") -> Workload:
    """Return the workload of the model's task on this data set, or refuse a pair that does not go together."""
    name, entry = family.settings.name, TASKS[family.task]
    if dataset.is_text and not entry.reads_text:
        raise InputError(
            f"model.name = '{name}' is a policy, and {dataset.name} is text. Set data.name to tabletop, or name a "
            "model of text."
        )
    if entry.reads_text and not dataset.is_text:
        raise InputError(
            f"model.name = '{name}' is a model of text, and {dataset.name} needs a policy. Use one of "
            f"{', '.join(built_in_names(PolicyFamily))}, or launch the grids of text apart."
        )
    return entry.workload.of(dataset, family, prefix)


def make_task(workload: Workload, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Task":
    """Build the model, with any pretrained weights, and its task for devices that each have `memory` bytes."""
    return resolve_name(TASKS[workload.family.task].task).of(workload, dropout, dtype, accelerator, memory)


@lru_cache(maxsize=64)
def check_network(workload: Workload) -> None:
    """Refuse a network of the user's whose scores could not be trusted."""
    check = TASKS[workload.family.task].network_check
    if check:
        resolve_name(check)(workload)
