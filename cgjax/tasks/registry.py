"""The tasks, by the name that a model family gives as its `task`. This module does not import JAX."""

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.protocol import ModelFamily, PolicyFamily, TextFamily
from cgjax.models.registry import built_in_names
from cgjax.tasks.imitation.workload import ImitationWorkload
from cgjax.tasks.masked.workload import MaskedWorkload
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Workload

WORKLOADS: dict[str, type[Workload]] = {
    "seq2seq": Seq2SeqWorkload,
    "masked": MaskedWorkload,
    "imitation": ImitationWorkload,
}


def make_workload(dataset: Dataset, family: ModelFamily, prefix: str = "") -> Workload:
    """Return the workload of the model's task on this data set, or refuse a pair that does not go together."""
    name = family.settings.name
    if dataset.is_text and not isinstance(family, TextFamily):
        raise InputError(
            f"model.name = '{name}' is a policy, and {dataset.name} is text. Set data.name to tabletop, or name a "
            "model of text."
        )
    if not dataset.is_text and not isinstance(family, PolicyFamily):
        raise InputError(
            f"model.name = '{name}' is a model of text, and {dataset.name} needs a policy. Use one of "
            f"{', '.join(built_in_names(PolicyFamily))}, or launch the grids of text apart."
        )
    return WORKLOADS[family.task].of(dataset, family, prefix)
