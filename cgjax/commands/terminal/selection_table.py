"""The table of what each selection achieves, which `cgjax select` and a dry run show."""

from collections.abc import Iterator

from cgjax.data.dataset import Dataset
from cgjax.selection.manipulation import Design, Manipulation, by_size, coverage_gap


def selection_lines(selections: Manipulation) -> list[str]:
    return [line for dataset, designs in selections.by_dataset().items() for line in _table(dataset, designs)]


def _table(dataset: Dataset, designs: list[Design]) -> Iterator[str]:
    required = f", {len(dataset.required):,} of them required" if len(dataset.required) else ""
    yield f"{dataset.name}, a pool of {dataset.n_unique:,}{required}: " + _span(dataset, designs)
    rows = [("N_unique", "selection", "coverage", "gap", "rare pairs", "typical", "draws accepted")]
    for size, peers in by_size(designs).items():
        for design in peers:
            values, gap = design.values, coverage_gap(design, peers)
            typical = f"{round(values['typical'] * len(values['seeds']))} of {len(values['seeds'])}"
            rates = values["acceptance_rate"], values["typical_rate"]
            rows.append(
                (
                    f"{size:,}",
                    design.name + " *" * values["reads_evaluation"],
                    _percent(values["coverage"]),
                    f"+{100 * gap:.1f}" if gap else "",
                    _percent(values["tail_coverage"]),
                    typical,
                    f"{rates[0]:.1%} ({rates[1]:.0%} typical)" if rates[0] else "",
                )
            )
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        cells = (cell.ljust(widths[at]) if at == 1 else cell.rjust(widths[at]) for at, cell in enumerate(row))
        yield "  " + "  ".join(cells).rstrip()
    if any(design.request.settings.reads_evaluation for design in designs):
        yield "  * reads the evaluation set"


def _span(dataset: Dataset, designs: list[Design]) -> str:
    if not len(dataset.reference):
        return "the evaluation set has no pairs to cover"
    found = [design.values["coverage"] for design in designs]
    gap = f", coverage gap {100 * (max(found) - min(found)):.1f} points" if len(designs) > 1 else ""
    types = f"{len(dataset.reference):,} pair types ({dataset.benchmark.construct})"
    return f"ceiling {designs[0].values['coverage_ceiling']:.1%} of {types}{gap}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
