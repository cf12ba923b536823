"""What a column is called, and whether it was set or measured."""

import re

import pandas as pd

from cganalysis import metrics
from cganalysis.delimited import name_key

DOSES = ("n_unique", "exposure", "updates")
TEXT = ("dataset", "status", "failure", "grid", "scale", "cell_name", "cell", "run")
SECTIONS = ("data.", "select.", "model.", "train.", "fairness.")
SAID_ELSEWHERE = ("data.name", "select.n_unique")
SPELLINGS = {name_key(name): name for name in (*DOSES, *TEXT)} | {
    "exactmatch": "em",
    "tokenaccuracy": "ta",
    "targetaccuracy": "ta",
}
PERCENT = re.compile(r"[\s_]*[(\[]\s*(in\s+)?(%|pct|percent)\s*[)\]]$|(\s+in)?[\s_]*%$|[\s_](pct|percent)$", re.I)
SCORE = re.compile(r"(.+[_./])?(em|ta|sem|acc|accuracy|f1|exact_match)|(em|ta|acc|accuracy)_(gen|ood|test|dev|val)")
MOST_CANDIDATES = 50


def canonical(name: str) -> str:
    """Lower case, with underscores and without a unit: `N Unique` is `n_unique`, and `Exact match (%)` is `em`."""
    name = PERCENT.sub("", name.strip()) or name
    return SPELLINGS.get(name_key(name).replace(".", "")) or re.sub(r"[\s-]+", "_", name.casefold())


def is_score(name: str) -> bool:
    """Whether the name says that its values are a share of some whole."""
    return metrics.is_share(name) or bool(SCORE.fullmatch(name))


def is_outcome(frame: pd.DataFrame, name: str) -> bool:
    scored = (is_score(name) and not name.startswith("coverage")) or name.endswith("loss")
    return scored and pd.api.types.is_numeric_dtype(frame[name])


def is_ours(frame: pd.DataFrame) -> bool:
    """Whether it has the columns of a store, or of the results.csv beside one."""
    return {"run", "cell", "train.exposure"} <= set(frame)


def find_settings(frame: pd.DataFrame) -> list[str]:
    """The columns that define a cell.

    Another trainer's file does not say, so after the doses they are as many as leave no seed twice in a cell.
    """
    if is_ours(frame):
        keys = [name for name in frame.columns if name.startswith(SECTIONS) and name not in SAID_ELSEWHERE]
        settings, others = ["dataset", "n_unique", *keys], ["cell"]
        if frame["cell"].isna().any():  # Another trainer's runs are among them.
            others = ["exposure", *possible_settings(frame)]
    else:
        settings = ["dataset", "n_unique", "exposure" if "exposure" in frame else "updates"]
        others = possible_settings(frame)
    settings = [name for name in settings if name in frame]
    if "seed" not in frame:
        return settings
    done = frame[frame["status"] == "done"]
    while left := done.duplicated([*settings, "seed"]).sum():
        counts = {name: done.duplicated([*settings, name, "seed"]).sum() for name in others if name in frame}
        if not counts or min(counts.values()) == left:
            break
        settings.append(min(counts, key=counts.__getitem__))
    return settings


def possible_settings(frame: pd.DataFrame) -> list[str]:
    """The columns whose values repeat and are not scores, those with the fewest values first."""
    skipped = ("seed", "status", "failure", "signatures", "templates")
    levels = {name: frame[name].nunique(dropna=False) for name in frame.columns if name not in skipped}
    repeating = [name for name, count in levels.items() if 1 < count <= len(frame) / 2 and not is_outcome(frame, name)]
    return sorted(repeating, key=levels.__getitem__)[:MOST_CANDIDATES]


def varying(frame: pd.DataFrame, names: list[str]) -> list[str]:
    return [name for name in names if name in frame and frame[name].nunique(dropna=False) > 1]
