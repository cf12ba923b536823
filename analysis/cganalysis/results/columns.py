"""What a column is called, and whether it was set or measured."""

import math
import re
from collections.abc import Iterable
from enum import Enum, auto

import pandas as pd

from cganalysis.io.text import name_key
from cganalysis.results import run_names
from cganalysis.stats.estimates import label
from cganalysis.store import metrics
from cganalysis.store.reader import ADDED, TRAILING
from cganalysis.store.tuning import CHOSEN, TUNED

DOSES = ("n_unique", "exposure", "updates")
UNPREFIXED = ("seed", "dataset", *DOSES)
"""The columns of another trainer that lose any prefix when they are read."""
LENGTHS = ("train.exposure", "train.updates", "exposure", "updates")
"""The columns that give the length of training: as it was set, and as it came out."""
SOURCES = {
    "select.seed": "manifest",
    "train.init_seed": "initial weights",
    "train.order_seed": "batch order",
    "train.dropout_seed": "dropout",
}
"""The settings that pin one source of chance, which otherwise follows the run's seed."""
HELD = "fixed"
"""The column that `with_held` adds."""
TEXT = ("dataset", "status", "failure", "grid", "scale", "cell_name", "cell", "run", run_names.PATH_COLUMN)
SECTIONS = ("data.", "select.", "intervene.", "model.", "train.")
SAID_ELSEWHERE = {"data.name": "dataset", "select.n_unique": "n_unique"}
BOOKKEEPING = (
    *TRAILING,
    ADDED,
    TUNED,
    CHOSEN,
    *DOSES,
    *SAID_ELSEWHERE,
    "seed",
    "examples",
    "constant_em",
    "constant_ta",
    "column_1",
)
SPELLINGS = {name_key(name): name for name in (*DOSES, *TEXT)} | {
    "seed": "seed",
    "randomseed": "seed",
    "runseed": "seed",
    "seeds": "seed",
    "exactmatch": "em",
    "tokenaccuracy": "ta",
    "targetaccuracy": "ta",
}
PERCENT = re.compile(r"[\s_]*[(\[]\s*(in\s+)?(%|pct|percent)\s*[)\]]$|(\s+in)?[\s_]*%$|[\s_](pct|percent)$", re.I)
FRACTION = re.compile(r"[\s_]*[(\[]\s*fractions?\s*[)\]]$", re.I)
FACT = re.compile(
    r"(tail_)?coverage(_ceiling)?|(pair|atom)_types|mean_(depth|characters|length)|typical|reads_evaluation|templates"
    r"|signatures|radius(_.+)?|dimension(_estimate)?|d_eff"
)
"""The names of facts about a manifest. A store says which its facts are, but its results.csv does not."""
TRACKED = re.compile(
    r"(metrics|summary)\..+|tags\.mlflow\..+|_?(runtime|timestamp)|_wandb.*|created|updated|duration|(start|end)_time|date|user(_id)?"
    r"|host(name)?|node_ip|pid|time_(total|this_iter)_s|time_since_restore|artifact_uri|logdir"
)
"""What a tracker records of every run. It is never a setting, though its values may repeat."""
MAX_CANDIDATES = 50
"""The columns of a wide export that are tried as settings."""
PARAMETER = re.compile(r"((params|config|args|hparams|hyperparameters)[./]|params?_).+")
"""What a tracker says was set."""
INCIDENTAL = re.compile(r"(.*[_./])?(seed|id|idx|index|port|local_rank|gpu|device|run|trial|rep|time|timestamp|date)")
"""Parameters that may differ between the replicates of one cell."""
RECORDED = re.compile(
    r"(.*[./])?(column_1|unnamed:_0|number|num|no\.?|nr|#|row|fold|job|trial|exp(eriment)?|sweep|port"
    r"|((run|job|trial|exp|experiment|sweep|process|gpu|device|slurm\w*)_)?(id|idx|index|uuid)"
    r"|local_rank|(gpu|device|node|host|machine|worker)(_(name|type))?|(git_)?(commit|sha|hash)|git_\w+|\w*url"
    r"|(start|end|finish|creat|updat|complet)\w*_(at|on)|started|ended|finished|(\w+_)?(date|datetime|timestamp))"
    r"|_.+|(train|trainer|eval|val|valid|validation|dev|test|system)/.+"
)
"""Bookkeeping, which may differ between the seeds of a cell: numbers of rows and jobs, machines, dates and logs."""
MEASURED = re.compile(
    r"(.*[_./])?(best|final|elapsed|time|runtime|duration|wall(clock|time)?|seconds?|secs?|minutes|hours|peak|mem(ory)?"
    r"|[mg]i?b|throughput|speed|latency|flops|converged|diverged|grokked|solved|stopped)([_./].*)?"
)
RUN_NAME = re.compile(
    r"(.*[./])?(name|label|group|run|id|(run|job|trial|exp|experiment|display|wandb)(_?(name|id|tag))?"
    r"|(\w+_)?(dir|directory|folder|path|file|filename|checkpoint|ckpt)|(log|out|save|work)dir|out|output)"
)
"""Columns whose text names a run, and may spell out its settings."""
REMARK = re.compile(r"(.*[./])?(notes?|comments?|remarks?|description|tags?|message|warnings?|errors?|result|failure)")
USUAL_SETTINGS = (
    *("method", "model", "arch", "architecture", "algorithm", "optimizer", "optimiser", "variant", "condition", "task"),
    *("lr", "learning_rate", "batch_size", "weight_decay", "dropout"),
)
STEP = re.compile(r"(.*[_./])?(steps?|epochs?|iter(ation)?|checkpoint|ckpt)")
SEED = re.compile(r"(.*[_./])?(seed(_(id|idx|index|number|value))?|random_state|replicate)")
"""Columns that tell replicates apart."""
COUNTER = re.compile(r"(run|rep)(_(idx|index|no|num|number))?")
"""Columns that do so if they count each cell's runs anew."""
SCORE = re.compile(
    r"(.*[\W_])?(scores?|accs|accuracies|losses|rewards?|returns?|err(or)?s?|precision|recall|auc|auroc|bleu|chrf"
    r"|rouge\w*|ppl|perplexity|nll|r?mse|mae|r2|wer|cer|m?iou|map|mcc|top\d|results?|values?)([\W_].*)?"
)
"""The usual names of scores that need not be proportions."""
SUMMARY = re.compile(r"(.*[\W_])?(mean|average|avg|median|sd|std|stdev|stderr|ci(95)?)([\W_].*)?")


def canonical(name: str) -> str:
    """Return a name in lower case and without a unit: `N Unique` is `n_unique`, and `Exact match (%)` is `em`."""
    name = drop_unit(name.strip()) or name
    return SPELLINGS.get(name_key(name).replace(".", "")) or re.sub(r"[\s-]+", "_", name.casefold())


def drop_unit(name: str) -> str:
    return FRACTION.sub("", PERCENT.sub("", name))


def short_name(name: str) -> str:
    """The canonical name without a tracker's prefixes: `params.seed` is `seed`, and `eval/exact_match` is `em`.

    transformers' Trainer writes a score as `eval_exact_match`, and MLflow keeps that spelling.
    """
    last = canonical(re.split(r"[./](?=\w)", name)[-1])
    bare = canonical(last.removeprefix("eval_"))
    return bare if names_a_score(bare) else last


def names_a_score(name: str) -> bool:
    name = canonical(name)
    if PARAMETER.fullmatch(name):
        return False
    return metrics.describe(name).is_share or name.endswith("loss") or bool(SCORE.fullmatch(name.rpartition(".")[2]))


def names_a_summary(name: str) -> bool:
    """Whether a column's name says that it sums up other columns, as `mean` or `em_std` does."""
    return bool(SUMMARY.fullmatch(canonical(name)))


def names_a_key(name: str) -> bool:
    """Whether a column's name says that it tells which run a row is, and holds no score."""
    patterns = (SEED, COUNTER, STEP, PARAMETER, TRACKED)
    named = name in (*DOSES, *USUAL_SETTINGS, "column_1", "id", "index", "trial", "fold", "size")
    return named or any(pattern.fullmatch(name) for pattern in patterns)


def is_usual_name(header: str) -> bool:
    """Whether a header is one that tables of results often have."""
    return names_a_score(header) or names_a_key(canonical(header))


def find_main_score(frame: pd.DataFrame, usual: str) -> str:
    """Return the column that stands for `em` or `ta` in another trainer's table. For `em`, its only score will do."""
    found = [name for name in frame.columns if short_name(name) == usual]
    if not found and usual == "em":
        found = [name for name in frame.select_dtypes("number").columns if names_a_score(name)]
    return found[0] if len(found) == 1 and usual not in frame else usual


def column_of(name: str) -> str:
    """The column that a grid's analysis means: there, `cell` is a cell's name and not its id."""
    return "cell_name" if name == "cell" else name


def with_held(frame: pd.DataFrame) -> pd.DataFrame:
    """Add a column that says whether each of our runs was given its `exposure` or its `updates`."""
    return frame.assign(**{HELD: frame["train.exposure"].notna().map({True: "exposure", False: "updates"})})


def flagged(frame: pd.DataFrame, name: str) -> pd.Series:
    """Whether each run has `true` in a column, which may be absent or have been read as text."""
    return frame.reindex(columns=[name])[name].astype(str).str.casefold() == "true"


def is_outcome(frame: pd.DataFrame, name: str) -> bool:
    scored = (metrics.describe(name).is_share and "coverage" not in name) or name.endswith(("loss", "score"))
    return scored and pd.api.types.is_numeric_dtype(frame[name])


def is_ours(names: Iterable[object]) -> bool:
    """Whether these are the columns of a store, or of the results.csv beside one."""
    return {"run", "cell", "train.exposure"} <= set(names)


def find_settings(frame: pd.DataFrame, metric: str = "") -> list[str]:
    """Return the columns that define a cell.

    In another trainer's file they are the doses, those whose names say that they were set, and as many more as leave
    no seed twice in a cell. The `metric` that a user named is never one of them.
    """
    if is_ours(frame):
        return _find_our_settings(frame, metric)
    frame = frame.drop(columns=metric, errors="ignore")
    settings = [name for name in ("dataset", "n_unique", "exposure", *_find_named_settings(frame)) if name in frame]
    candidates = possible_settings(frame)
    if "exposure" not in frame and "updates" in candidates:  # If few runs share a value, they stopped early.
        settings.append("updates")
    if "seed" not in frame:
        return settings
    if "group" in frame:
        candidates.append("group")
    done = frame[frame["status"] == "done"]
    repeats = done.duplicated([*settings, "seed"]).sum()
    while repeats:
        repeats_with = {name: done.duplicated([*settings, name, "seed"]).sum() for name in candidates}
        dividing = [name for name in candidates if repeats_with[name] < repeats]
        if not dividing:
            break
        # A measured column may tell runs apart too, but it leaves some of them alone in a cell.
        isolates = {name: not done.duplicated([*settings, name], keep=False).all() for name in dividing}
        best = min(dividing, key=lambda name: (isolates[name], repeats_with[name]))
        settings.append(best)
        repeats = repeats_with[best]
    return settings


def _find_our_settings(frame: pd.DataFrame, metric: str) -> list[str]:
    keys = [name for name in frame.columns if name.startswith(SECTIONS) and name not in SAID_ELSEWHERE]
    settings = [name for name in ("dataset", "n_unique", *keys) if name in frame]
    if frame.groupby(settings, dropna=False)["cell"].nunique().max() > 1:
        settings.append("cell")  # Cells with different ids are never pooled.
    foreign = frame[frame["cell"].isna()].dropna(axis=1, how="all")
    if len(foreign):
        settings += varying(foreign, find_settings(foreign, metric))
    return list(dict.fromkeys(settings))


def _find_named_settings(frame: pd.DataFrame) -> list[str]:
    """Return the columns with the usual names of settings, and a tracker's parameters, if they vary."""
    usual = [name for name in frame.columns if re.sub(r"^(params|config)[./]", "", name) in USUAL_SETTINGS]
    parameters = [name for name in frame.columns if PARAMETER.fullmatch(name) and not INCIDENTAL.fullmatch(name)]
    one_cell = pd.Series(0, frame.index)
    settings = []
    for name in varying(frame, parameters):
        is_numeric = pd.api.types.is_numeric_dtype(frame[name])
        if is_numeric or (not RUN_NAME.fullmatch(name) and judge_column(frame, name, one_cell) is Variation.SET):
            settings.append(name)
    return varying(frame, dict.fromkeys([*usual, *settings]))


def possible_settings(frame: pd.DataFrame) -> list[str]:
    """Return the columns whose values repeat and are not scores, those with the fewest values first."""
    skipped = ("seed", "status", "failure", "signatures", "templates", run_names.PATH_COLUMN)
    names = [name for name in frame.columns if name not in skipped and not TRACKED.fullmatch(name)]
    levels = {name: frame[name].nunique(dropna=False) for name in names}
    repeating = [name for name, count in levels.items() if 1 < count <= len(frame) / 2 and not is_outcome(frame, name)]
    if "seed" in frame:  # A column that only spells the seed again, such as the folder `out/seed1`, is no setting.
        repeating = [name for name in repeating if not _spells_seed(frame, name)]
    return sorted(repeating, key=levels.__getitem__)[:MAX_CANDIDATES]


def _spells_seed(frame: pd.DataFrame, name: str) -> bool:
    pairs = frame[[name, "seed"]].drop_duplicates()
    if not pairs["seed"].is_unique:
        return False
    return all(label(seed) in run_names.TOKEN.findall(label(value)) for value, seed in pairs.itertuples(index=False))


def confounded(frame: pd.DataFrame, factors: list[str]) -> list[str]:
    """In another trainer's file, return the columns that differ between the factors' cells and never within one."""
    if is_ours(frame) or not factors:
        return []
    implied = ["updates"] if {"n_unique", "exposure"} <= set(factors) else []
    names = [name for name in possible_settings(frame) if name not in (*factors, *implied)]
    return [name for name in names if frame.groupby(factors, dropna=False)[name].nunique(dropna=False).max() == 1]


def varying(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return those of the columns that have more than one value. A missing value counts as one."""
    return [name for name in names if name in frame and frame[name].nunique(dropna=False) > 1]


class Variation(Enum):
    """What it means that a column of another trainer's differs between the runs of one cell."""

    EXPECTED = auto()
    """It is a score or bookkeeping."""
    UNEXPLAINED = auto()
    SET = auto()
    """It holds what a person chooses: words, or round numbers."""


def judge_column(frame: pd.DataFrame, name: str, cells: pd.Series) -> Variation:
    """Judge a column that varies within a cell. `cells` numbers the cell of each row that is analysed."""
    values = frame[name].dropna()
    is_numeric = pd.api.types.is_numeric_dtype(values)
    is_run_name = bool(RUN_NAME.fullmatch(name)) and not (is_numeric or values.astype(str).str.isdecimal().all())
    is_bookkeeping = any(pattern.fullmatch(name) for pattern in (TRACKED, RECORDED, SEED, COUNTER))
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
    if names_a_score(name) or names_a_summary(name) or MEASURED.fullmatch(name) or INCIDENTAL.fullmatch(name):
        return Variation.UNEXPLAINED if are_round else Variation.EXPECTED  # As `peak_lr` or `reward_scale`.
    if name in DOSES or ("seed" in frame and frame[name].equals(frame["seed"])):
        return Variation.UNEXPLAINED
    names = list(frame.columns)
    before_seed = names[: names.index("seed")] if "seed" in frame else []
    if name in before_seed and not any(map(names_a_score, before_seed)) and any(map(names_a_score, names)):
        return Variation.SET
    # Runs that stop early do so after round numbers of steps.
    return Variation.SET if are_round and not STEP.fullmatch(name) else Variation.UNEXPLAINED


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
