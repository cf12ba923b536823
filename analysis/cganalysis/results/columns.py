"""The names of the columns of results, and what a name says of its column."""

import re
from collections.abc import Iterable

import pandas as pd

from cganalysis.io.text import name_key
from cganalysis.results import run_names
from cganalysis.stats.estimates import label
from cganalysis.store import metrics
from cganalysis.store.reader import ADDED, TRAILING
from cganalysis.store.tuning import CHOSEN, TUNED

DOSES = ("n_unique", "exposure", "updates")
"""How much training a run had: its unique examples, its passes over them, and its optimizer steps."""
UNPREFIXED = ("seed", "dataset", *DOSES)
"""The columns of another trainer that lose any prefix when they are read."""
LENGTHS = ("train.exposure", "train.updates", "exposure", "updates")
"""The columns that give the length of training: as it was set, and as it came out."""
SEED_SETTINGS = {
    "select.seed": "manifest",
    "train.init_seed": "initial weights",
    "train.order_seed": "batch order",
    "train.dropout_seed": "dropout",
}
"""The settings that fix one source of randomness, which otherwise follows the run's seed."""
LENGTH_UNIT = "fixed"
"""The column that says whether a run's length of training was set as an `exposure` or in `updates`."""
TEXT_COLUMNS = ("dataset", "status", "failure", "grid", "scale", "cell_name", "cell", "run", run_names.PATH_COLUMN)
SECTIONS = ("data.", "select.", "intervene.", "model.", "train.")
"""The prefixes of cgjax's settings."""
DUPLICATE_SETTINGS = {"data.name": "dataset", "select.n_unique": "n_unique"}
"""The settings that a leading column repeats, each with that column."""
BOOKKEEPING = (
    *TRAILING,
    ADDED,
    TUNED,
    CHOSEN,
    *DOSES,
    *DUPLICATE_SETTINGS,
    "seed",
    "examples",
    "constant_em",
    "constant_ta",
    "column_1",
)
SPELLINGS = {name_key(name): name for name in (*DOSES, *TEXT_COLUMNS)} | {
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
MANIFEST_STATISTIC = re.compile(
    r"(tail_)?coverage(_ceiling)?|(pair|atom)_types|mean_(depth|characters|length)|typical|reads_evaluation|templates"
    r"|signatures|radius(_.+)?|dimension(_estimate)?|d_eff"
)
"""The columns that describe a manifest. A store's records list them, but its results.csv does not."""
TRACKED = re.compile(
    r"(metrics|summary)\..+|tags\.mlflow\..+|_?(runtime|timestamp)|_wandb.*|created|updated|duration|(start|end)_time|date|user(_id)?"
    r"|host(name)?|node_ip|pid|time_(total|this_iter)_s|time_since_restore|artifact_uri|logdir"
)
"""What a tracker records of every run. It is never a setting, though its values may repeat."""
MAX_CANDIDATES = 50
"""The columns of a wide export that are tried as settings."""
PARAMETER = re.compile(r"((params|config|args|hparams|hyperparameters)[./]|params?_).+")
"""What a tracker says was set."""
USUAL_SETTINGS = (
    *("method", "model", "arch", "architecture", "algorithm", "optimizer", "optimiser", "variant", "condition", "task"),
    *("lr", "learning_rate", "batch_size", "weight_decay", "dropout"),
)
STEP = re.compile(r"(.*[_./])?(steps?|epochs?|iter(ation)?|checkpoint|ckpt)")
SEED = re.compile(r"(.*[_./])?(seed(_(id|idx|index|number|value))?|random_state|replicate)")
"""Columns that tell replicates apart."""
COUNTER = re.compile(r"(run|rep)(_(idx|index|no|num|number))?")
"""Columns that tell replicates apart if they start again in each cell."""
SCORE = re.compile(
    r"(.*[\W_])?(scores?|accs|accuracies|losses|rewards?|returns?|err(or)?s?|precision|recall|auc|auroc|bleu|chrf"
    r"|rouge\w*|ppl|perplexity|nll|r?mse|mae|r2|wer|cer|m?iou|map|mcc|top\d|results?|values?)([\W_].*)?"
)
"""The usual names of scores that need not be proportions."""
SUMMARY = re.compile(r"(.*[\W_])?(mean|average|avg|median|sd|std|stdev|stderr|ci(95)?)([\W_].*)?")


def canonicalize(name: str) -> str:
    """Return a name in lower case and without a unit: `N Unique` is `n_unique`, and `Exact match (%)` is `em`."""
    name = drop_unit(name.strip()) or name
    return SPELLINGS.get(name_key(name).replace(".", "")) or re.sub(r"[\s-]+", "_", name.casefold())


def drop_unit(name: str) -> str:
    return FRACTION.sub("", PERCENT.sub("", name))


def shorten_name(name: str) -> str:
    """Return the canonical name without a tracker's prefixes: `params.seed` is `seed`, and `eval/exact_match` is `em`.

    transformers' Trainer writes a score as `eval_exact_match`, and MLflow keeps that spelling.
    """
    last = canonicalize(re.split(r"[./](?=\w)", name)[-1])
    bare = canonicalize(last.removeprefix("eval_"))
    return bare if names_a_score(bare) else last


def names_a_score(name: str) -> bool:
    name = canonicalize(name)
    if PARAMETER.fullmatch(name):
        return False
    return metrics.describe(name).is_share or name.endswith("loss") or bool(SCORE.fullmatch(name.rpartition(".")[2]))


def names_a_summary(name: str) -> bool:
    """Whether a column's name says that it sums up other columns, as `mean` or `em_std` does."""
    return bool(SUMMARY.fullmatch(canonicalize(name)))


def names_a_key(name: str) -> bool:
    """Whether a column's name says that it tells which run a row is, and holds no score."""
    patterns = (SEED, COUNTER, STEP, PARAMETER, TRACKED)
    named = name in (*DOSES, *USUAL_SETTINGS, "column_1", "id", "index", "trial", "fold", "size")
    return named or any(pattern.fullmatch(name) for pattern in patterns)


def is_usual_name(header: str) -> bool:
    """Whether a header is one that tables of results often have."""
    return names_a_score(header) or names_a_key(canonicalize(header))


def find_main_score(frame: pd.DataFrame, usual: str) -> str:
    """Return the column that stands for `em` or `ta` in another trainer's table. For `em`, its only score will do."""
    found = [name for name in frame.columns if shorten_name(name) == usual]
    if not found and usual == "em":
        found = [name for name in frame.select_dtypes("number").columns if names_a_score(name)]
    return found[0] if len(found) == 1 and usual not in frame else usual


def resolve_column(name: str) -> str:
    """Return the column that a grid's analysis means: there, `cell` is a cell's name and not its id."""
    return "cell_name" if name == "cell" else name


def add_length_unit(frame: pd.DataFrame) -> pd.DataFrame:
    """Add the column `LENGTH_UNIT` to a table of cgjax's runs."""
    return frame.assign(**{LENGTH_UNIT: frame["train.exposure"].notna().map({True: "exposure", False: "updates"})})


def is_flagged(frame: pd.DataFrame, name: str) -> pd.Series:
    """Whether each run has `true` in a column, which may be absent or have been read as text."""
    return frame.reindex(columns=[name])[name].astype(str).str.casefold() == "true"


def is_outcome(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column is numeric, and named as a score or a loss. Coverage describes a manifest, so it is not."""
    scored = (metrics.describe(name).is_share and "coverage" not in name) or name.endswith(("loss", "score"))
    return scored and pd.api.types.is_numeric_dtype(frame[name])


def is_from_cgjax(names: Iterable[object]) -> bool:
    """Whether these are the columns of a store, or of the results.csv beside one."""
    return {"run", "cell", "train.exposure"} <= set(names)


def find_possible_settings(frame: pd.DataFrame) -> list[str]:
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


def find_confounded(frame: pd.DataFrame, factors: list[str]) -> list[str]:
    """In another trainer's file, return the columns that differ between the factors' cells and never within one."""
    if is_from_cgjax(frame) or not factors:
        return []
    implied = ["updates"] if {"n_unique", "exposure"} <= set(factors) else []
    names = [name for name in find_possible_settings(frame) if name not in (*factors, *implied)]
    return [name for name in names if frame.groupby(factors, dropna=False)[name].nunique(dropna=False).max() == 1]


def find_varying(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return those of the columns that have more than one value. A missing value counts as one."""
    return [name for name in names if name in frame and frame[name].nunique(dropna=False) > 1]
