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
        str | None, typer.Option(metavar="NAME", help="random, greedy, screened, tails or farthest: select.strategy.")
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
    from cgjax.config.naming import cells, shared_settings

    if not (lines := FORMATS.get(out.suffix.lower() if out else ".jsonl")):
        raise InputError(f"--out {out}: the name's ending sets the format. End it with {' or '.join(FORMATS)}.")
    flags = {"select.n_unique": n_unique, "select.strategy": strategy}
    assignments = [*(overrides or ()), *(f"{key}={value}" for key, value in flags.items() if value is not None)]
    settings = shared_settings(cells(data, evaluation, assignments, scale), cell, data)
    if out and str(out.resolve()) in settings.files():
        raise InputError(f"--out {out} would overwrite the data that it is chosen from. Give it another name.")

    from cgjax.commands.terminal.selection_table import selection_lines
    from cgjax.planning.requests import Requests
    from cgjax.selection.manifest import choose
    from cgjax.selection.manipulation import describe

    request = Requests().of(settings)
    chosen = request.settings
    if chosen.reads_evaluation and settings.data.is_own_evaluation:
        chosen = chosen.model_copy(update={"cover": "pool"})
    if not evaluation:  # --eval itself asks for that file's pairs to be covered.
        chosen.check_held_out()
    manifest = choose(request.dataset, chosen, seed)
    if out:
        write(out, "".join(lines(manifest)).encode())
    else:
        sys.stdout.writelines(lines(manifest))
    found = describe([(data, request.dataset, chosen, [seed])])
    warnings = [f"warning: {each}" for each in (*found.warnings, request.dataset.benchmark.note) if each]
    wrote = f"Wrote {len(manifest.rows):,} rows, {request.n_unique:,} of them distinct, to {out or 'standard output'}."
    print(*selection_lines(found), *warnings, wrote, sep="\n", file=sys.stderr)
