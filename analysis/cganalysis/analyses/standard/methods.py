"""A methods paragraph, written from the settings of the runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.sequential import follow, rules
from cganalysis.analyses.standard import notices, tuning
from cganalysis.analyses.standard.settings import (
    CONDITIONAL,
    describe_models,
    explain_pools,
    find_settings,
    list_values,
)
from cganalysis.results.columns import SEED_SETTINGS, is_flagged, is_from_cgjax
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_number, join_words, pluralize

Settings = Mapping[str, list[Any]]

DATA = {
    "dataset": "{}",
    "data.split": "{} split",
    "data.pool": "with the pool set to {}",
    "data.eval_limit": "with each evaluation set cut to a stratified sample of at most {} examples",
}
MANIFEST = {
    "n_unique": "{} distinct examples (N_unique)",
    "select.strategy": "chosen by the {} strategy",
    "select.budget": "repeated to {} rows",
}
RECIPE = {
    "train.learning_rate": "a peak learning rate of {}",
    "train.warmup": "{}",
    "train.schedule": "a {} schedule",
    "train.decay_floor": "a final rate of {} times the peak",
    "train.weight_decay": "weight decay {}",
    "train.clip": "{}",
    "train.dropout": "dropout {}",
    "train.batch_size": "{}",
    "train.precision": "{} arithmetic",
}
LENGTHS = {"train.exposure": "{} passes over each example (the exposure)", "train.updates": "{} updates"}
OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "adafactor": "Adafactor", "sgd": "SGD"}
SAID = {*DATA, *MANIFEST, *RECIPE, *LENGTHS, "data.name", "select.n_unique"}
SAID |= {"train.optimizer", "train.patience", "train.init_from"}
NO_PART_OF_THE_EXPERIMENT = {"train.curve_points", "train.curve_spacing"}
OFF = {"train.accumulate": 1, "train.restore_best": False}
"""Values that go without saying."""

OF_OUTPUTS = {
    "em": "Exact match (EM) is the fraction of examples whose greedy output equals the gold, token for token.",
    "ta": "Token accuracy (TA) is the fraction of the gold's content words, those with a letter or a digit, that the "
    "output has in the same place, averaged over examples.",
    "sem": "Semantic exact match (SEM) also ignores the order of conjuncts and the names of variables.",
    "em_unordered": "Exact match in any clause order also ignores the order of a query's clauses.",
    "loss": "Loss is the cross-entropy per target token, in nats.",
}
OF_MASKED_WORDS = {
    "em": "Masked-word accuracy is the fraction of examples whose hidden word is the model's first choice.",
    "ta": "Masked-token accuracy equals it, as one word is hidden.",
    "loss": "Loss is the cross-entropy of the hidden words, in nats.",
    "surprisal_subject": "Surprisal is the negative log probability of the likeliest preposition, in nats.",
}
OF_POLICIES = {
    "success": "Success is the fraction of unseen contexts in which one closed-loop rollout leaves the named block at "
    "the goal. An example is a context, and each of its rows in a manifest is another noisy episode of the expert's.",
    "grasp": "Grasps are the fraction of rollouts in which the policy picks that block up.",
    "seen_success": "Success on seen contexts is the same as success, on contexts that the run trained on.",
}
OF_ANY_TASK = {
    "test_em": "An in-distribution score is on test examples from the same distribution as the training ones.",
    "train_em": "A training score is on the run's manifest, or on a fixed sample of a large one.",
    "weight_norm": "The weight norm is the L2 norm of all trained parameters.",
    "constant_em": "The best constant output is the one text that scores best if it is given for every example.",
}
OF_PAIRS = {
    "coverage": "Pair coverage is the fraction of the evaluation set's pair types that a manifest holds.",
    "tail_coverage": "Coverage of rare pairs is the same for the pool's rare pair types.",
}
OF_DISTANCES = {
    "radius": "The radius is the largest distance from a sampled held-out example to the nearest one in the manifest.",
    "d_eff": "D_eff is the radius to the power of minus the examples' dimension.",
}
STATISTICS = (
    "Intervals are at 95%, over seeds. A mean proportion's is Wilson's, at the effective sample size that the seeds' "
    "spread implies. A difference's is Welch's unless it is said to be paired. No proportion's SD counted as less than "
    "half an example."
)


def write_paragraph(runs: Runs) -> str:
    settings = find_settings(runs) | {name: runs.levels(name) for name in ("dataset", "n_unique")}
    models, said_of_models = describe_models(runs)
    sentences = [
        _describe_design(runs),
        *_describe_added_seeds(runs),
        *_join("The data were", _fill(DATA, settings)),
        *explain_pools(runs),
        *notices.describe_overlap(runs),
        *_join("Each run trained on a manifest of", _fill(MANIFEST, settings)),
        *_join("The model was" if len(models) == 1 else "The models were:", models, "; "),
        *_describe_recipe(settings),
        *_describe_length(runs, settings),
        *_describe_further_settings(settings, SAID | said_of_models),
    ]
    if is_from_cgjax(runs.sources.frame):
        sentences += [*_describe_seeds(settings), *_describe_scored_weights(runs), *_define_metrics(runs)]
    sentences += [*_describe_software(runs), STATISTICS, *map(capitalize, notices.list_notices(runs))]
    return " ".join(sentences)


def _fill(phrases: Mapping[str, str], settings: Settings) -> list[str]:
    texts = {key: list_values(key, settings.get(key, [])) for key in phrases}
    return [phrases[key].format(text) for key, text in texts.items() if text]


def _join(opening: str, phrases: Sequence[str], separator: str = ", ") -> list[str]:
    return [f"{opening} {separator.join(phrases)}."] if phrases else []


def _write_range(values: Sequence[float]) -> str:
    least, greatest = min(values), max(values)
    return format_number(least) if least == greatest else f"{format_number(least)} to {format_number(greatest)}"


# The design


def _describe_design(runs: Runs) -> str:
    counts = runs.frame.groupby("cell").size().tolist()
    each = f"{_write_range(counts)} {'seeds' if max(counts) > 1 else 'seed'} each"
    if "seed" in runs.frame:
        each += f" ({list_values('seed', runs.levels('seed'), 'and')})"
    return f"The design had {pluralize(len(counts), 'cell')} with {each}: {pluralize(len(runs.frame), 'run')}."


def _describe_added_seeds(runs: Runs) -> Iterator[str]:
    for spec, own in rules([runs]):
        rule, contrasts = follow(spec, own)
        seeds_taken = [f"{each.looks[-1].seeds} for “{each.pair.name}”" for each in contrasts if each.looks]
        if seeds_taken:
            yield (
                f"A sequential rule, with looks planned at {join_words(map(str, rule.looks))} seeds and a level of "
                f"{rule.level:.2%} at each, set the seeds of a cell to {join_words(seeds_taken)}."
            )


def _describe_seeds(settings: Settings) -> Iterator[str]:
    pinned = [source for key, source in SEED_SETTINGS.items() if key in settings]
    free = [source for key, source in SEED_SETTINGS.items() if key not in settings]
    if "train.init_from" in settings:
        free = [source for source in free if source != SEED_SETTINGS["train.init_seed"]]
    if free:
        yield f"A run's seed fixed its {join_words(free)}."
    if pinned:
        yield f"Seeds of their own fixed the {join_words(pinned)}."


# Training


def _describe_recipe(settings: Settings) -> Iterator[str]:
    if "train.init_from" in settings:
        stores = list_values("train.init_from", settings["train.init_from"])
        yield f"Training did not start from those weights, but from the model that the same seed had saved in {stores}."
    worded = {key: values for key, values in settings.items() if key != "train.decay_floor" or any(values)}
    for key in ("train.warmup", "train.clip", "train.batch_size"):
        worded[key] = [_word_value(key, value) for value in settings.get(key, [])]
    names: list[str] = settings.get("train.optimizer", ["adamw"])
    optimizer = join_words([OPTIMIZERS.get(name, name) for name in names], "or")
    yield from _join(f"Training used {optimizer} with", _fill(RECIPE, worded))


def _word_value(key: str, value: Any) -> str:
    """Word the settings of which some values mean something else than the others."""
    if key == "train.batch_size":
        return "the whole manifest in every update" if value == "all" else f"batches of {format_number(float(value))}"
    if key == "train.clip":
        return f"gradient clipping at {format_number(value)}" if value else "no gradient clipping"
    if not value:
        return "no warm-up"
    if value < 1:
        return f"a warm-up over the first {100 * value:g}% of the updates"
    return f"{format_number(value)} warm-up updates"


def _describe_length(runs: Runs, settings: Settings) -> Iterator[str]:
    planned = ", or ".join(_fill(LENGTHS, settings))
    if "train.patience" not in settings:
        yield from _join("It lasted for", [planned] if planned else [])
        return
    patience = list_values("train.patience", settings["train.patience"])
    watched = join_words([runs.metric(name).label for name in settings.get("train.monitor", ["loss"])], "or")
    yield f"It lasted for at most {planned}."
    yield f"It stopped early after {patience} curve points without a better {watched} on the dev set."
    made = runs.values("updates").dropna().tolist()
    if made:
        yield f"The finished runs made {_write_range(made)} updates."


def _describe_further_settings(settings: Settings, said: set[str]) -> list[str]:
    """List what has not been said, but for the defaults of options that are off."""
    defaults = OFF | {key: default for key, (default, _) in CONDITIONAL.items() if not key.startswith("select.")}
    phrases = [
        f"{key} = {list_values(key, values, 'and')}"
        for key, values in settings.items()
        if key not in said | NO_PART_OF_THE_EXPERIMENT and values != [defaults.get(key)]
    ]
    return _join("Further settings were:", phrases, "; ")


# Scoring


def _describe_scored_weights(runs: Runs) -> Iterator[str]:
    restored = is_flagged(runs.frame, "train.restore_best")
    if restored.all():
        yield "The weights scored were those of the dev curve's best point."
    elif restored.any():
        yield "The weights scored were those of the dev curve's best point, or the last."
    else:
        yield "A run's last weights were scored."
    searches = tuning.find_searches(runs)
    if searches:
        rivals = replace(runs, frame=pd.concat(search.runs.frame for search in searches))
        tried = [f"{key} among {list_values(key, rivals.levels(key), 'and')}" for key in searches[0].keys]
        yield f"For each cell, the best mean {runs.metric(f'dev_{searches[0].metric}').label} chose {'; '.join(tried)}."


def _define_metrics(runs: Runs) -> list[str]:
    """Define the scores that these runs have, each as the kind of model that has it is scored."""
    is_policy = runs.values("success").notna()
    is_masked = runs.values("surprisal_subject").notna()
    if "masked" in runs.metric("em").label and " or " not in runs.metric("em").label:
        is_masked[:] = True
    kinds = [(OF_OUTPUTS, ~is_policy & ~is_masked), (OF_MASKED_WORDS, is_masked), (OF_POLICIES, is_policy)]
    kinds += [(OF_ANY_TASK, ~is_policy), (OF_PAIRS, ~is_policy)]
    sentences = []
    for definitions, which in kinds:
        sentences += [text for name, text in definitions.items() if runs.values(name)[which].notna().any()]
    sentences += [text for name, text in OF_DISTANCES.items() if runs.values(name).notna().any()]
    return sentences + _describe_beams(runs)


def _describe_beams(runs: Runs) -> list[str]:
    sentences = []
    for column in runs.frame.columns[runs.frame.columns.str.endswith("_beams")]:
        widths = [width for width in runs.levels(column) if width > 1]
        if widths:
            name = column.removesuffix("_beams")
            sentences.append(f"The set {name} was decoded by beam search, with {list_values(column, widths)} beams.")
    return sentences


def _describe_software(runs: Runs) -> Iterator[str]:
    records = [runs.sources.records[run] for run in runs.frame["run"].tolist() if run in runs.sources.records]
    if records:
        versions = {name: sorted({record["versions"][name] for record in records}) for name in ("cgjax", "jax")}
        software = join_words(f"{name} {join_words(found, 'or')}" for name, found in versions.items())
        yield f"The runs used {software}, on {join_words(sorted({record['devices'] for record in records}))}."
