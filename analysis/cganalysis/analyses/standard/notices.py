"""What a reader must know before trusting a section: its scale, caveats on its data, and the runs left out."""

from cganalysis.results.columns import is_flagged
from cganalysis.results.examples import is_sampled, is_stored
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.results.wording import join_words, pluralize, truncate

ENOUGH_SEEDS = 5
OVERLAPS = {
    "overlap_removed": "that are also evaluation examples, and were removed from the pool",
    "overlap_kept": "that are also evaluation examples, and were kept",
    "overlap_same_source": "that share only their source with an evaluation example, and were kept",
}
SET_WARNINGS = {
    "_trained_on": "Runs trained on up to {count:,.0f} examples of {name}, so its scores are not held out.",
    "_unknown_words": "Up to {count:,.0f} examples of {name} count as wrong, for a word that a model lacks.",
}
"""By the ending of the column that counts a further set's examples with that fault."""


def list_notices(runs: Runs) -> list[str]:
    """Return all that there is to say about a chapter."""
    notices = describe_caveats(runs)
    if runs.grid.scale not in (FULL_SCALE, ""):
        notices[0] += " This is not the full grid. Runs that the scale shrinks reproduce no published result."
    if is_flagged(runs.frame, "reads_evaluation").any():
        notices.append(
            "Manifests with select.cover = reference were chosen by the evaluation set's pair types, so their runs' "
            "scores are not wholly held out."
        )
    return notices + describe_gaps(runs) + describe_sampling(runs) + _describe_few_seeds(runs)


def describe_caveats(runs: Runs) -> list[str]:
    """Give the reduced scale, changed settings and notes on the data, briefly enough to be stamped on a figure."""
    frame, notices = runs.frame, []
    scales = sorted({runs.grid.scale, *frame["scale"].unique()} - {FULL_SCALE, ""})
    if scales:
        notices.append(f"Reduced ({join_words(scales)}) scale.")
    if runs.grid.overrides:
        notices.append(f"Launched with {truncate(', '.join(runs.grid.overrides), 120)}.")
    if "keep" in runs.levels("data.overlap") and any(runs.levels("overlap_kept")):
        notices.append(_describe_leak(runs))
    for ending, text in SET_WARNINGS.items():
        for column in frame.columns.tolist():
            if column.endswith(ending) and frame[column].any():
                notices.append(text.format(count=frame[column].max(), name=column.removesuffix(ending)))
    notes = set(zip(frame["dataset"].tolist(), frame["data_note"].tolist(), strict=True))
    return notices + sorted(f"{name}: {note.rstrip('.')}." for name, note in notes if note)


def _describe_leak(runs: Runs) -> str:
    """Say which sets have examples in the training pool. Older runs do not record which."""
    named = runs.frame.reindex(columns=["overlap_kept_of"])["overlap_kept_of"][runs.frame["overlap_kept"] > 0]
    sets = sorted({name for text in named.dropna() for name in str(text).split(", ")})
    if "gen" in sets or not all(isinstance(text, str) and text for text in named):
        return "The training pool holds evaluation examples, so these scores are not held out."
    leaked = join_words(sets)
    return f"The training pool holds examples of {leaked}, so the scores on {leaked} alone are not held out."


def describe_overlap(runs: Runs) -> list[str]:
    """For each data set whose training rows overlap its evaluation sets, say how many do and what became of them."""
    counts = runs.frame.reindex(columns=["dataset", *OVERLAPS]).dropna().drop_duplicates()
    notices = []
    for row in counts.to_dict("records"):
        parts = [f"{what}: {int(row[key]):,}" for key, what in OVERLAPS.items() if row[key]]
        if parts:
            notices.append(f"Training rows of {row['dataset']} {'; '.join(parts)}.")
    return notices


def describe_gaps(runs: Runs) -> list[str]:
    """Count the runs that failed, and those that were planned and have no result."""
    notices = []
    failed = len(runs.frame) - len(runs.done)
    if failed:
        notices.append(f"{failed:,} of {pluralize(len(runs.frame), 'run')} failed, and no mean or figure counts them.")
    missing = len(runs.grid.planned & runs.sources.missing)
    if missing:
        notices.append(f"{missing:,} of the {pluralize(len(runs.grid.planned), 'run')} planned have no result yet.")
    return notices


def describe_sampling(runs: Runs) -> list[str]:
    """Say which intervals count the noise of scoring a sample of the evaluation set."""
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


def _describe_few_seeds(runs: Runs) -> list[str]:
    counts = runs.done["cell"].value_counts()
    few = counts[(counts > 1) & (counts < ENOUGH_SEEDS)]
    if few.empty:
        return []
    return [f"With {few.min()} seeds in a cell, intervals are rough and rare runs are missed. Run at least five."]
