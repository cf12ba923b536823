"""`cgjax fairness`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from cgjax.commands.shared.options import CellName, Overrides, Scale, Seed
from cgjax.errors import InputError, suggest


def fairness(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="cogs, recogs, a grid (a name or FILE.toml), or a manifest's file.")
    ],
    category: Annotated[str | None, typer.Option(metavar="NAME", help="Only this category, in more detail.")] = None,
    seed: Seed = 42,
    overrides: Overrides = None,
    evaluation: Annotated[
        Path | None, typer.Option("--eval", metavar="FILE", help="With a file: the items. Default: COGS's gen.")
    ] = None,
    cell: CellName = None,
    scale: Scale = "full",
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list of categories, with every item.")] = False,
) -> None:
    """Say whether a manifest holds the evidence that each generalization task needs. Nothing is trained."""
    from cgjax.config.data_argument import find_cells, find_shared_settings
    from cgjax.data.settings import BENCHMARKS

    settings = find_shared_settings(find_cells(data, evaluation, overrides or (), scale), cell, data)
    if settings.data.name in set(BENCHMARKS) - {"cogs", "recogs"}:
        raise InputError(f"The check reads logical forms of COGS or ReCOGS, and {settings.data.name} has none.")

    from cgjax.data import cogs
    from cgjax.fairness.check import Evidence, summarise
    from cgjax.fairness.uses import is_readable, require_grammar
    from cgjax.planning.requests import RequestLoader
    from cgjax.selection.manifest import choose

    request = RequestLoader().load(settings)
    train, items = request.dataset.splits["train"], request.dataset.splits["gen"]
    if not is_readable(request.dataset):
        require_grammar([*train, *items])
    if settings.data.is_own_evaluation and not evaluation:
        items = cogs.read(cogs.FILES["gen"])
    if category is not None:
        known = sorted({item.category for item in items})
        if category not in known:
            raise InputError(
                f"--category {category}: the evaluation set has no such category. {suggest(category, known)}"
            )
        items = [item for item in items if item.category == category]
    manifest = choose(request.dataset, request.settings, seed)
    categories = summarise(Evidence(train[row] for row in manifest.distinct.tolist()), items)
    if request.dataset.benchmark.note:
        print(f"warning: {request.dataset.benchmark.note}", file=sys.stderr)
    if as_json:
        print(json.dumps(categories))
    else:
        print(f"{len(items):,} items, against a manifest of {len(manifest.distinct):,} distinct examples.\n")
        _show(categories, in_detail=len(categories) == 1)


def _show(categories: list[dict[str, Any]], *, in_detail: bool) -> None:
    from cgjax.fairness.check import VERDICTS

    names = [each["category"] or "(no category)" for each in categories]
    width = max(map(len, [*names, "category"]))
    print(f"{'category':<{width}}  {'verdict':<19}", *VERDICTS, sep="  ")
    for name, each in zip(names, categories, strict=True):
        counts = (f"{each[verdict]:>{len(verdict)},}" for verdict in VERDICTS)
        print(f"{name:<{width}}  {each['verdict']:<19}", *counts, sep="  ")
    if in_detail:
        (each,) = categories
        print(
            f"\nItems in which every word is attested: {each['attested']:,}. Linked to its category: "
            f"{each['linked']:,}. Of a category that is attested in that position: {each['placed']:,}."
        )
    print("\nEvidence, with the number of items that it bears on:")
    for name, each in zip(names, categories, strict=True):
        for found in each["reasons"] if in_detail else each["reasons"][:1]:
            label = found["verdict"] if in_detail else name
            print(f"  {label} ({found['items']:,}): {found['reason']}")
