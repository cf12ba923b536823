"""The table of what each selection achieves, which `cgjax select` and a dry run show."""

from collections.abc import Iterator, Sequence

from cgjax.data.dataset import Dataset
from cgjax.selection.manipulation import Design, Manipulation, find_coverage_gap, group_by_size

HEADER = ("N_unique", "selection", "coverage", "gap", "rare pairs", "typical", "draws accepted")


def selection_lines(selections: Manipulation, *, with_power: bool = True) -> list[str]:
    """Return a table for each data set and, `with_power`, what each attribution study can find."""
    lines = []
    for dataset, designs in selections.group_by_dataset().items():
        rows = [_make_row(design, peers) for peers in group_by_size(designs).values() for design in peers]
        lines += [_describe_pool(dataset, designs), *_align([HEADER, *rows])]
        if any(design.request.settings.reads_evaluation for design in designs):
            lines.append("  * reads the evaluation set")
        if with_power:
            lines += [line for design in designs if design.power for line in _describe_power(design)]
    return lines


def _describe_pool(dataset: Dataset, designs: list[Design]) -> str:
    pool = f"{dataset.name}, a pool of {dataset.n_unique:,}"
    if len(dataset.required):
        pool += f", {len(dataset.required):,} of them required"
    if not len(dataset.reference):
        return f"{pool}: the evaluation set has no pairs to cover"
    ceiling = designs[0].values["coverage_ceiling"]
    line = f"{pool}: ceiling {ceiling:.1%} of {len(dataset.reference):,} pair types ({dataset.benchmark.construct})"
    coverages = [design.values["coverage"] for design in designs]
    if len(designs) > 1:
        line += f", coverage gap {100 * (max(coverages) - min(coverages)):.1f} points"
    return line


def _make_row(design: Design, peers: list[Design]) -> tuple[str, ...]:
    values, gap = design.values, find_coverage_gap(design, peers)
    seeds, accepted = len(values["seeds"]), values["acceptance_rate"]
    return (
        f"{values['n_unique']:,}",
        f"{design.name} *" if values["reads_evaluation"] else design.name,
        _format_percent(values["coverage"]),
        f"+{100 * gap:.1f}" if gap else "",
        _format_percent(values["tail_coverage"]),
        f"{round(values['typical'] * seeds)} of {seeds}",
        f"{accepted:.1%} ({values['typical_rate']:.0%} typical)" if accepted else "",
    )


def _align(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    """Pad the cells, and drop the columns that have only a header."""
    columns = []
    for column in zip(*rows, strict=True):
        if any(column[1:]):
            pad = str.ljust if column[0] == "selection" else str.rjust
            width = max(map(len, column))
            columns.append([pad(cell, width) for cell in column])
    for row in zip(*columns, strict=True):
        yield "  " + "  ".join(row).rstrip()


def _describe_power(design: Design) -> Iterator[str]:
    power = design.power
    yield (
        f"  halves: {power['candidates']:,} candidates on a background of {power['background']:,} rows, against "
        f"{power['evaluation_examples']:,} evaluation examples."
    )
    effect, strong = power["detectable_effect"], power["strong_effect"]
    if effect is None:
        yield f"  Runs: {power['runs']:,}, which is too few to find any effect."
    else:
        yield f"  Runs: {power['runs']:,}, which have an 80% chance to find an effect of {100 * effect:.0f} points."
    if effect is None or effect > strong:
        yield f"  To find one of {100 * strong:.0f} points, add --num-seeds {power['runs_for_strong_effect']}."


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"
