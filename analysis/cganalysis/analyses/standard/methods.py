"""A methods paragraph, written from the settings of the runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from cganalysis.analyses.sequential import follow, rules
from cganalysis.analyses.standard import notices, tuning
from cganalysis.results.columns import SECTIONS, SOURCES, flagged
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, counted, level_text, listed, number

MAX_LEVELS = 8
PHRASES = {
    "The data were": {
        "dataset": "{}",
        "data.split": "{} split",
        "data.pool": "with the pool set to {}",
        "data.eval_limit": "with each evaluation set cut to a stratified sample of at most {} examples",
    },
    "Each manifest had": {
        "n_unique": "{} distinct examples",
        "select.strategy": "chosen by the {} strategy",
        "select.budget": "repeated to {} rows",
    },
    "The model was": {"model.name": "{}"},
    "Training used {optimizer} with": {
        "train.learning_rate": "a learning rate of {}",
        "train.warmup": "{} warm-up updates",
        "train.schedule": "a {} schedule",
        "train.weight_decay": "weight decay {}",
        "train.clip": "gradient clipping at {}",
        "train.dropout": "dropout {}",
        "train.batch_size": "batches of {}",
        "train.precision": "{} arithmetic",
    },
}
OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "adafactor": "Adafactor", "sgd": "SGD"}
LENGTHS = {"train.exposure": "{} passes over each example", "train.updates": "{} updates"}
UNSAID = ("data.name", "select.n_unique", "train.curve_points", "data.content", "model.content")
DEFINITIONS = {
    "em": "Exact match is the share of greedy outputs that equal the gold, token for token.",
    "ta": "Token accuracy is the mean share of the gold's content words that the output has in the same place.",
    "sem": "Semantic exact match also ignores the order of conjuncts and the names of variables.",
    "success": "Success is the share of unseen contexts in which one closed-loop rollout leaves the named block at the "
    "goal. An example is a context, and each of its rows in a manifest is another noisy episode of the expert's.",
}
STATISTICS = (
    "Intervals are at 95%, over seeds. A mean proportion's is Wilson's, at the effective sample size that the seeds' "
    "spread implies. A difference's is Welch's unless it is said to be paired. No proportion's SD counted as less than "
    "half an example."
)


def paragraph(runs: Runs) -> str:
    return " ".join(_sentences(runs))


def settings(runs: Runs) -> dict[str, str]:
    """The values that each setting takes in these runs."""
    keys = [name for name in runs.frame.columns if name.startswith(SECTIONS)]
    return {key: text for key in keys if (text := _levels(runs, key, "and"))}


def _levels(runs: Runs, column: str, word: str = "or") -> str:
    texts = [text for level in runs.levels(column) if (text := level_text(column, level))]
    return listed(texts, word) if len(texts) <= MAX_LEVELS else f"{texts[0]} to {texts[-1]} ({len(texts)} values)"


def _decoded(runs: Runs) -> bool:
    """Whether every model wrote outputs, which a masked language model does not."""
    stores = runs.sources.store_of
    stored = runs.done[runs.done["run"].isin(stores.keys()) & runs.values("em").notna()]
    return all("prediction" in stores[run].examples(run) for run in stored.drop_duplicates("model.name")["run"])


def _phrases(runs: Runs, phrases: Mapping[str, str]) -> list[str]:
    return [phrase.format(text) for key, phrase in phrases.items() if (text := _levels(runs, key))]


def _length(runs: Runs) -> Iterator[str]:
    planned, patience = ", or ".join(_phrases(runs, LENGTHS)), _levels(runs, "train.patience")
    watched = listed([runs.metric(name).label for name in runs.levels("train.monitor")] or ["loss"], "or")
    if planned:
        yield f"It lasted for {'at most ' * bool(patience)}{planned}."
    if patience:
        yield f"It stopped early after {patience} curve points without a better {watched} on the dev set."
        if made := runs.only(runs.frame["status"] == "done").levels("updates"):
            yield f"The finished runs made {' to '.join(map(number, sorted({made[0], made[-1]})))} updates."


def _scored_weights(runs: Runs) -> Iterator[str]:
    if not (restored := flagged(runs.frame, "train.restore_best")).any():
        yield "A run's last weights were scored."
    else:
        yield f"The weights scored were those of the dev curve's best point{', or the last' * (not all(restored))}."
    if found := tuning.searches(runs):
        tried = {key: replace(runs, frame=pd.concat(each.runs.frame for each in found)) for key in found[0].keys}
        among = "; ".join(f"{key} among {_levels(rivals, key, 'and')}" for key, rivals in tried.items())
        yield f"For each cell, the best mean {runs.metric(f'dev_{found[0].metric}').label} chose {among}."


def _added_seeds(runs: Runs) -> Iterator[str]:
    for spec, own in rules([runs]):
        rule, contrasts = follow(spec, own)
        if took := [f"{each.looks[-1].seeds} for “{each.pair.name}”" for each in contrasts if each.looks]:
            yield (
                f"A sequential rule, with looks planned at {listed(map(str, rule.looks))} seeds and a level of "
                f"{rule.level:.2%} at each, set the seeds of a cell to {listed(took)}."
            )


def _sentences(runs: Runs) -> Iterator[str]:
    counts = runs.frame.groupby("cell").size()
    each = " to ".join(map(number, sorted({counts.min(), counts.max()})))
    seeds = f" ({_levels(runs, 'seed', 'and')})" if "seed" in runs.frame else ""
    each += " seeds" if counts.max() > 1 else " seed"
    yield f"The design had {counted(len(counts), 'cell')} with {each} each{seeds}: {counted(len(runs.frame), 'run')}."
    yield from _added_seeds(runs)
    optimizer = listed([OPTIMIZERS.get(name, name) for name in runs.levels("train.optimizer")] or ["AdamW"], "or")
    for opening, phrases in PHRASES.items():
        if parts := _phrases(runs, phrases):
            yield f"{opening.format(optimizer=optimizer)} {', '.join(parts)}."
    yield from _length(runs)
    yield from notices.overlap(runs)
    said = {
        *UNSAID,
        *LENGTHS,
        "train.patience",
        "train.optimizer",
        *(key for phrases in PHRASES.values() for key in phrases),
    }
    records = [runs.sources.records[run] for run in runs.frame["run"] if run in runs.sources.records]
    # A default may belong to a strategy or an intervention that is not in use, and so mislead.
    changed = {key for record in records for key in record.get("changed", ())}
    chosen = {key: text for key, text in settings(runs).items() if key in changed or len(runs.levels(key)) > 1}
    if others := [f"{key} = {text}" for key, text in chosen.items() if key not in said]:
        yield f"Further settings were: {'; '.join(others)}."
    if records:
        pinned = [source for key, source in SOURCES.items() if runs.levels(key)]
        free = listed(source for source in SOURCES.values() if source not in pinned)
        yield from [f"A run's seed fixed its {free}."] * bool(free)
        yield from [f"Seeds of their own fixed the {listed(pinned)}."] * bool(pinned)
        yield from _scored_weights(runs)
        if _decoded(runs):
            yield from (text for metric, text in DEFINITIONS.items() if not explain_missing(runs, metric))
        versions = pd.DataFrame([record["versions"] for record in records]).reindex(columns=["cgjax", "jax"])
        software = [f"{name} {listed(found.dropna().unique(), 'or')}" for name, found in versions.items()]
        yield f"The runs used {listed(software)}, on {listed(sorted({record['devices'] for record in records}))}."
    yield STATISTICS
    yield from map(capital, notices.of_chapter(runs))
