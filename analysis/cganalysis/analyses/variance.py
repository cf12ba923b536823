"""Where the variance between runs comes from: the manifest, the initial weights, the batch order or dropout."""

from collections.abc import Iterator, Sequence

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Section, Table
from cganalysis.analyses.specs import Variance
from cganalysis.analyses.values import Value, to_score
from cganalysis.results import columns
from cganalysis.results.columns import SEED_SETTINGS
from cganalysis.results.grouping import split_by
from cganalysis.results.measured import choose_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import join_words
from cganalysis.stats import NotEstimable
from cganalysis.stats.variance import INTERACTIONS
from cganalysis.store.metrics import Metric

TITLE = "Where the variance comes from"


def sections(spec: Variance, runs: Runs) -> Iterator[Section]:
    sources = find_sources(runs)
    return (analyse(each, each.metric(spec.metric), sources) for each in split_designs(runs, sources))


def undeclared(runs: Runs) -> Iterator[Section]:
    sources = find_sources(runs)
    if len(sources) > 1:
        yield from (analyse(each, choose_metric(each), sources) for each in split_designs(runs, sources)[:MAX_PANELS])


def find_sources(runs: Runs) -> list[str]:
    """The sources that vary. The run's own seed stands for all that are not pinned, if there are any."""
    pinned = [name for name in runs.frame.columns if name.endswith(("_seed", ".seed")) and runs.levels(name)]
    all_pinned = SEED_SETTINGS.keys() <= set(pinned)
    return columns.find_varying(runs.frame, pinned if all_pinned else [*pinned, "seed"])


def split_designs(runs: Runs, sources: Sequence[str]) -> list[Runs]:
    """The sets of runs that differ in nothing but the sources."""
    others = [name for name in columns.find_varying(runs.frame, runs.settings) if name not in (*sources, "cell")]
    return split_by(runs, others) or [runs]


def analyse(runs: Runs, metric: Metric, sources: Sequence[str]) -> Section:
    frame = runs.table(metric.name)
    if columns.is_from_cgjax(frame):  # With every source pinned, further seeds repeat a run. An unset one has no level.
        frame = frame.dropna(subset=[metric.name, *sources]).drop_duplicates([*sources] or "run")
    found = stats.variance_components(frame, metric.name, sources)
    if isinstance(found, NotEstimable):
        return Section(runs, TITLE, [f"The split of the variance is {found}."], data=found)
    free = (
        [source for key, source in SEED_SETTINGS.items() if not runs.levels(key)]
        if columns.is_from_cgjax(frame)
        else []
    )
    names = SEED_SETTINGS | {"seed": join_words(free) or "seed", INTERACTIONS: "sources together"}
    proportions = {key: Value(part.share, *part.interval, percent=True) for key, part in found.components.items()}
    rows = [
        {"source": names.get(key, key), "levels": found.levels.get(key), "proportion": proportions[key]}
        | {"SD": to_score(part.variance**0.5, metric)}
        for key, part in found.components.items()
    ]
    largest_first = sorted(proportions, key=lambda key: -proportions[key].value)
    ranked = [f"{proportions[key]} from the {names.get(key, key)}" for key in largest_first]
    finding = f"Between runs, {metric.label} has an SD of {to_score(found.sd, metric)}, and "
    finding += f"the proportions of its variance are {join_words(ranked)}."
    caption = (
        "Each source's proportion of the variance, with a 95% interval. “Sources together” is what no single source "
        "explains, as when any change sends training down another path. More levels of a source narrow its interval."
    )
    if found.left_out:
        runs = runs.with_notes(
            f"Finished runs left out, so that every combination of levels has one: {found.left_out}."
        )
    return Section(runs, TITLE, [finding], [Table("variance", caption, rows)], data=found)
