"""Which columns define a cell, and what it means if another column of another trainer's varies within one."""

import math
import re
from enum import Enum, auto

import pandas as pd

from cganalysis.results import columns, run_names
from cganalysis.stats.estimates import label

INCIDENTAL = re.compile(r"(.*[_./])?(seed|id|idx|index|port|local_rank|gpu|device|run|trial|rep|time|timestamp|date)")
"""Numbers that may differ between the seeds of one cell, even if a tracker lists them as parameters."""
RECORDED = re.compile(
    r"(.*[./])?("
    r"column_1|unnamed:_0|number|num|no\.?|nr|#|row|_step"  # running numbers
    r"|fold|job|trial|exp(eriment)?|sweep|rng"
    r"|((run|job|trial|exp|experiment|sweep|process|gpu|device|slurm\w*)_)?(id|idx|index|uuid)"
    r"|port|local_rank|(gpu|device|node|host|machine|worker)(_(name|type))?"  # machines
    r"|(git_)?(commit|sha|hash)|git_\w+|\w*url"  # versions of the code
    r"|(start|end|finish|creat|updat|complet)\w*_(at|on)|started|ended|finished|(\w+_)?(date|datetime|timestamp)"
    r")"
)
"""Bookkeeping, which may differ between the seeds of a cell."""
MEASURED = re.compile(
    r"(.*[_./])?("
    r"elapsed|time|runtime|duration|wall(clock|time)?|seconds?|secs?|minutes|hours"
    r"|peak|mem(ory)?|[mg]i?b|throughput|speed|latency|flops|flos"
    r"|best|final|converged|diverged|grokked|solved|stopped|trained|correct|(step|epoch|update)s_to"
    r")([_./].*)?"
    r"|(train|trainer|eval|val|valid|validation|dev|test|system)/.+"  # what a tracker logs
)
"""Names of what a run measures of itself: its time, its costs and how it ended."""
HYPERPARAMETER = re.compile(
    r"(.*[_./])?(lr|learning_rate|coef\w*|weight|scale|size|limit|clip|decay|dropout|threshold|temperature)([_./].*)?"
)
"""Words that put a measure's name in doubt, as in `peak_lr` and `reward_scale`."""
RUN_NAME = re.compile(
    r"(.*[./])?(name|label|group|sweep|run|id|(run|job|trial|exp|experiment|display|wandb)(_?(name|id|tag))?"
    r"|(\w+_)?(dir|directory|folder|path|file|filename|checkpoint|ckpt)|(log|out|save|work)dir|out|output)"
)
"""Columns whose text names a run, and may spell out its settings."""
REMARK = re.compile(r"(.*[./])?(notes?|comments?|remarks?|description|tags?|message|warnings?|errors?|result|failure)")


class Variation(Enum):
    """What it means that a column differs between the runs of one cell."""

    EXPECTED = auto()
    """It is a score or bookkeeping."""
    UNEXPLAINED = auto()
    """It may have been measured or set."""
    SET = auto()
    """It holds what a person chooses: words, or round numbers."""


def find_settings(frame: pd.DataFrame, metric: str = "") -> list[str]:
    """Return the columns that define a cell.

    In another trainer's file they are the doses, those whose names say that they were set, and as many more as leave
    no seed twice in a cell. The `metric` that a user named is never one of them.
    """
    if columns.is_from_cgjax(frame):
        return _find_cgjax_settings(frame, metric)
    frame = frame.drop(columns=metric, errors="ignore")
    settings = [name for name in ("dataset", "n_unique", "exposure", *_find_named_settings(frame)) if name in frame]
    candidates = columns.find_possible_settings(frame)
    if "exposure" not in frame and "updates" in candidates:  # If few runs share a value, they stopped early.
        settings.append("updates")
    if "seed" not in frame:
        return settings
    if "group" in frame:
        candidates.append("group")
    return _extend_until_seeds_differ(frame[frame["status"] == "done"], settings, candidates)


def _extend_until_seeds_differ(frame: pd.DataFrame, settings: list[str], candidates: list[str]) -> list[str]:
    """Add candidates to the settings, one at a time, for as long as that leaves fewer seeds twice in a cell."""
    repeats = frame.duplicated([*settings, "seed"]).sum()
    while repeats:
        repeats_with = {name: frame.duplicated([*settings, name, "seed"]).sum() for name in candidates}
        dividing = [name for name in candidates if repeats_with[name] < repeats]
        if not dividing:
            break
        # A measured column may tell runs apart too, but it leaves some of them alone in a cell.
        isolates = {name: not frame.duplicated([*settings, name], keep=False).all() for name in dividing}
        best = min(dividing, key=lambda name: (isolates[name], repeats_with[name]))
        settings = [*settings, best]
        repeats = repeats_with[best]
    return settings


def _find_cgjax_settings(frame: pd.DataFrame, metric: str) -> list[str]:
    keys = [
        name for name in frame.columns if name.startswith(columns.SECTIONS) and name not in columns.DUPLICATE_SETTINGS
    ]
    settings = [name for name in ("dataset", "n_unique", *keys) if name in frame]
    if frame.groupby(settings, dropna=False)["cell"].nunique().max() > 1:
        settings.append("cell")  # Cells with different ids are never pooled.
    foreign = frame[frame["cell"].isna()].dropna(axis=1, how="all")
    if len(foreign):
        settings += columns.find_varying(foreign, find_settings(foreign, metric))
    return list(dict.fromkeys(settings))


def _find_named_settings(frame: pd.DataFrame) -> list[str]:
    """Return the columns with the usual names of settings, and a tracker's parameters, if they vary."""
    usual = [name for name in frame.columns if re.sub(r"^(params|config)[./]", "", name) in columns.USUAL_SETTINGS]
    parameters = columns.find_varying(frame, filter(columns.PARAMETER.fullmatch, frame.columns))
    chosen = [name for name in parameters if _is_chosen_parameter(frame, name)]
    return columns.find_varying(frame, dict.fromkeys([*usual, *chosen]))


def _is_chosen_parameter(frame: pd.DataFrame, name: str) -> bool:
    """Whether a tracker's parameter is a setting, and not a seed, a device or a run's own folder."""
    if pd.api.types.is_numeric_dtype(frame[name]):
        return not INCIDENTAL.fullmatch(name)
    one_cell = pd.Series(0, frame.index)
    return not RUN_NAME.fullmatch(name) and judge_column(frame, name, one_cell) is Variation.SET


def judge_column(frame: pd.DataFrame, name: str, cells: pd.Series) -> Variation:
    """Judge a column that varies within a cell. `cells` numbers the cell of each row that is analysed."""
    values = frame[name].dropna()
    is_numeric = pd.api.types.is_numeric_dtype(values)
    is_run_name = bool(RUN_NAME.fullmatch(name)) and not (is_numeric or values.astype(str).str.isdecimal().all())
    is_bookkeeping = any(form.fullmatch(name) for form in (RECORDED, columns.TRACKED, columns.SEED, columns.COUNTER))
    if (is_bookkeeping and not is_run_name) or name in ("signatures", "templates"):
        return Variation.EXPECTED
    if values.nunique() < 2:
        return Variation.UNEXPLAINED
    if is_numeric:
        return _judge_numbers(frame, name)
    is_numbered_file = name == run_names.PATH_COLUMN and not is_run_name
    if is_numbered_file or MEASURED.fullmatch(name) or REMARK.fullmatch(name):
        return Variation.UNEXPLAINED
    return _judge_text(frame, name, cells, is_run_name)


def _judge_numbers(frame: pd.DataFrame, name: str) -> Variation:
    """Numbers were set if they are all round, or stand where a table has its settings: before the seed and scores."""
    are_round = all(map(_is_round, frame[name].dropna().unique()))
    if columns.names_a_score(name) or columns.names_a_summary(name) or MEASURED.fullmatch(name):
        return Variation.UNEXPLAINED if are_round or HYPERPARAMETER.fullmatch(name) else Variation.EXPECTED
    if INCIDENTAL.fullmatch(name) or name in columns.DOSES or ("seed" in frame and frame[name].equals(frame["seed"])):
        return Variation.UNEXPLAINED
    if _precedes_seed_and_scores(name, list(frame.columns)):
        return Variation.SET
    # Runs that stop early do so after round numbers of steps.
    return Variation.SET if are_round and not columns.STEP.fullmatch(name) else Variation.UNEXPLAINED


def _precedes_seed_and_scores(name: str, names: list[str]) -> bool:
    """Whether the columns are in the order of `alpha,seed,acc`."""
    if "seed" not in names:
        return False
    before_seed = names[: names.index("seed")]
    scores = [other for other in names if columns.names_a_score(other)]
    return name in before_seed and bool(scores) and scores[0] not in before_seed


def _judge_text(frame: pd.DataFrame, name: str, cells: pd.Series, is_run_name: bool) -> Variation:
    """Text was set if, seeds and generated ids aside, the runs of a cell differ only in words and round numbers."""
    texts = frame[name].dropna().astype(str)
    if is_run_name:
        texts = texts[~texts.isin(run_names.find_made_up(texts.tolist()))]
    rows = frame.loc[texts.index]
    seeds = [label(seed) for seed in rows["seed"]] if "seed" in rows else [""] * len(rows)
    tokens = pd.Series(run_names.tokenize(texts.tolist(), seeds), rows.index, dtype=object)
    variation = Variation.EXPECTED
    for _, in_cell in tokens.groupby(cells.reindex(tokens.index)):
        if len(set(in_cell)) == 1:
            continue
        variation = Variation.UNEXPLAINED
        differences = run_names.find_differences(in_cell)
        only_count_runs = all(_may_count_runs(token, len(frame)) for token in differences)
        if all(map(_is_word_or_round, differences)) and not (is_run_name and only_count_runs):
            return Variation.SET
    return variation


def _may_count_runs(token: str, runs: int) -> bool:
    """Whether a token of a name may be a running number or letter, as in `baseline_2` or `run_b`."""
    return int(token) <= runs if token.isdecimal() else len(token) == 1


def _is_word_or_round(token: str) -> bool:
    return not token[0].isdecimal() or _is_round(float(token))


def _is_round(number: float) -> bool:
    """Whether a number is one that a person would choose: 0.003, 0.25, 150, or a power of two or three times one."""
    if not math.isfinite(number):
        return False
    digits = f"{abs(number):.9e}".partition("e")[0].replace(".", "").rstrip("0")
    if len(digits) <= 1 or digits[1:] == "5":
        return True
    return math.frexp(abs(number))[0] in (0.5, 0.75)
