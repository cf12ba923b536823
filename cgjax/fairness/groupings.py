"""The labels that a COGS or ReCOGS run's scores on gen are split by."""

from functools import lru_cache

import numpy as np
from jaxtyping import Int

from cgjax.data.dataset import Dataset
from cgjax.fairness.check import Evidence
from cgjax.fairness.grammar import is_readable
from cgjax.fairness.uses import SUBJECT_PP, uses


def groupings(dataset: Dataset, rows: Int[np.ndarray, " manifest"]) -> dict[str, dict[str, np.ndarray]]:
    """By split and by grouping, a label for each of the split's rows. Other data sets have none."""
    if not is_readable(dataset):
        return {}
    train = dataset.splits["train"]
    evidence = Evidence(train[row] for row in np.unique(rows).tolist())
    verdicts = np.array([evidence.verdict(example) for example in dataset.splits["gen"]])
    return {"gen": {"fairness": verdicts, "subject_pp": _subject_pps(dataset)}}


@lru_cache(maxsize=4)
def _subject_pps(dataset: Dataset) -> np.ndarray:
    """Sentences with a subject PP, by whether they have the preposition that Jabbar et al. add to train."""
    labels = []
    for example in dataset.splits["gen"]:
        words, contexts = zip(*uses(example), strict=True)
        labels.append("none" if SUBJECT_PP not in contexts else "beside" if "beside" in words else "other")
    return np.array(labels)
