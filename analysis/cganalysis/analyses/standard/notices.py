"""What a reader must know before trusting a section: its scale, its data's standing, and the runs left out."""

from cganalysis.results.examples import is_sampled, is_stored
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.results.wording import clipped, counted, listed

ENOUGH_SEEDS = 5
OVERLAPS = {
    "overlap_removed": "that are also evaluation examples, and were removed from the pool",
    "overlap_kept": "that are also evaluation examples, and were kept",
    "overlap_same_source": "that share only their source with an evaluation example, and were kept",
}


def standing(runs: Runs) -> list[str]:
    """The reduced scale, changed settings and notes on the data, briefly enough to be stamped on a figure."""
    scales = sorted({runs.grid.scale, *runs.frame["scale"]} - {FULL_SCALE, ""})
    pairs = set(zip(runs.frame["dataset"], runs.frame["data_note"], strict=True))
    notes = [f"{name}: {note.rstrip('.')}." for name, note in pairs if note]
    found = [f"Reduced ({listed(scales)}) scale."] if scales else []
    if overrides := ", ".join(runs.grid.overrides):
        found.append(f"Launched with {clipped(overrides, 120)}.")
    if "keep" in runs.levels("data.overlap") and any(runs.levels("overlap_kept")):
        found.append(_not_held_out(runs))
    for column in [name for name in runs.frame.columns if name.endswith("_trained_on") and runs.frame[name].any()]:
        name, most = column.removesuffix("_trained_on"), runs.frame[column].max()
        found.append(f"Runs trained on up to {most:,.0f} examples of {name}, so its scores are not held out.")
    for column in [name for name in runs.frame.columns if name.endswith("_unknown_words") and runs.frame[name].any()]:
        name, most = column.removesuffix("_unknown_words"), runs.frame[column].max()
        found.append(f"Up to {most:,.0f} examples of {name} count as wrong, for a word that a model lacks.")
    return found + sorted(notes)


def _not_held_out(runs: Runs) -> str:
    """Say which sets have examples in the training pool. Older runs do not record which."""
    named = runs.frame.reindex(columns=["overlap_kept_of"])["overlap_kept_of"][runs.frame["overlap_kept"] > 0]
    sets = sorted({name for text in named.dropna() for name in str(text).split(", ")})
    if "gen" in sets or not all(isinstance(text, str) and text for text in named):
        return "The training pool holds evaluation examples, so these scores are not held out."
    return (
        f"The training pool holds examples of {listed(sets)}, so the scores on {listed(sets)} alone are not held out."
    )


def overlap(runs: Runs) -> list[str]:
    """For each data set whose training rows overlap its evaluation sets, how many do and what became of them."""
    counts, found = runs.frame.reindex(columns=["dataset", *OVERLAPS]).dropna().drop_duplicates(), []
    for row in counts.to_dict("records"):
        if parts := [f"{what}: {int(row[key]):,}" for key, what in OVERLAPS.items() if row[key]]:
            found.append(f"Training rows of {row['dataset']} {'; '.join(parts)}.")
    return found


def gaps(runs: Runs) -> list[str]:
    found, planned = [], runs.grid.planned
    if failed := len(runs.frame) - len(runs.done):
        found.append(f"{failed:,} of {counted(len(runs.frame), 'run')} failed, and no mean or figure counts them.")
    if missing := len(planned & runs.sources.missing):
        found.append(f"{missing:,} of the {counted(len(planned), 'run')} planned have no result yet.")
    return found


def sampling(runs: Runs) -> list[str]:
    """Which intervals count the noise of scoring a sample of the evaluation set."""
    if not is_sampled(runs):
        return []
    if not is_stored(runs):
        return [
            "A sample of the evaluation set was scored. With only totals at hand, "
            "intervals hold for those examples alone."
        ]
    return [
        "A sample of the evaluation set was scored, which adds noise. Verdicts hold for those examples alone. The "
        "second intervals of cells' means and of their differences count that noise."
    ]


def few_seeds(runs: Runs) -> list[str]:
    counts = runs.done.groupby("cell").size()
    few = counts[(counts > 1) & (counts < ENOUGH_SEEDS)]
    if few.empty:
        return []
    return [f"With {few.min()} seeds in a cell, intervals are rough and rare runs are missed. Run at least five."]


def of_chapter(runs: Runs) -> list[str]:
    found = standing(runs)
    if runs.grid.scale not in (FULL_SCALE, ""):
        found[0] += " These are not results of the full grid, and they reproduce no published result."
    if reading := sum(str(flag).casefold() == "true" for flag in runs.frame.get("reads_evaluation", ())):
        found.append(
            f"The manifests of {counted(reading, 'run')} were chosen to cover the evaluation set's pair types, so "
            "their scores are not wholly held out."
        )
    return found + gaps(runs) + sampling(runs) + few_seeds(runs)
