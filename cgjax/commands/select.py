"""`cgjax select`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cgjax.commands.shared.options import CellName, Overrides, Scale, Seed
from cgjax.errors import InputError
from cgjax.selection.export import FORMATS, write


def select(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A benchmark, your training file, or a grid (a name or FILE.toml).")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .jsonl or .tsv file. Default: JSON Lines on standard output.")
    ] = None,
    n_unique: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Distinct examples: select.n_unique. Default: the pool.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="select.strategy, such as greedy or farthest.")
    ] = None,
    seed: Seed = 42,
    overrides: Overrides = None,
    evaluation: Annotated[
        Path | None, typer.Option("--eval", metavar="FILE", help="With a training file: the pairs to cover.")
    ] = None,
    cell: CellName = None,
    scale: Scale = "full",
) -> None:
    """Write the manifest that a run would train on, for use in any trainer."""
    from cgjax.config.data_argument import find_cells, find_shared_settings

    ending = out.suffix.lower() if out else ".jsonl"
    if ending not in FORMATS:
        raise InputError(f"--out {out}: the name's ending sets the format. End it with {' or '.join(FORMATS)}.")
    flags = {"select.n_unique": n_unique, "select.strategy": strategy}
    assignments = [*(overrides or ()), *(f"{key}={value}" for key, value in flags.items() if value is not None)]
    settings = find_shared_settings(find_cells(data, evaluation, assignments, scale), cell, data)
    if out and str(out.resolve()) in settings.files():
        raise InputError(f"--out {out} would overwrite the data that it is chosen from. Give it another name.")

    from cgjax.commands.terminal.selection_table import selection_lines
    from cgjax.planning.requests import RequestLoader
    from cgjax.selection.manifest import choose
    from cgjax.selection.manipulation import describe

    request = RequestLoader().load(settings)
    dataset, selection = request.dataset, request.settings
    if selection.reads_evaluation and settings.data.is_own_evaluation:
        selection = selection.model_copy(update={"cover": "pool"})
    if not evaluation:  # --eval itself asks for that file's pairs to be covered.
        selection.check_held_out()
    manifest = choose(dataset, selection, seed)
    lines = FORMATS[ending](manifest)
    if out:
        write(out, "".join(lines).encode())
    else:
        sys.stdout.writelines(lines)

    achieved = describe([(data, dataset, selection, [seed])])
    summary = selection_lines(achieved, with_power=False)
    summary += [f"warning: {warning}" for warning in (*achieved.warnings, dataset.benchmark.note) if warning]
    distinct, place = len(manifest.distinct), out or "standard output"
    summary.append(f"Wrote {len(manifest.rows):,} rows, {distinct:,} of them distinct, to {place}.")
    print("\n".join(summary), file=sys.stderr)
