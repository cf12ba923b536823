"""`cgjax launch`."""

from pathlib import Path
from typing import Annotated

import typer

from cgjax.errors import InputError


def launch(
    grid: Annotated[str, typer.Option(metavar="NAME|FILE.toml", help="A shipped grid (see `cgjax grids`) or a file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The store and report. Default: runs/GRID[-SCALE].")
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="42,123", help="Use these seeds instead of the grid's.")] = None,
    num_seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="Shorten or extend the seeds, in a fixed way.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a setting in every cell; a list sweeps it. Repeatable."
        ),
    ] = None,
    scale: Annotated[str, typer.Option(metavar="NAME", help="A preset in the grid file, such as cpu.")] = "full",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and its cost, and train nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the dry run as one JSON object.")] = False,
    runs_per_program: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train at most N runs at once. Default: as many as fit.")
    ] = None,
    checkpoint_minutes: Annotated[float, typer.Option(metavar="M", min=0, help="The time between checkpoints.")] = 10,
) -> None:
    """Train a grid's runs, then write results.csv and report.html. The same command again resumes.

    Exit status: 0 if every run finished, 1 if some failed, 2 for bad input.
    """
    from cgjax.study import grid as grids
    from cgjax.study.seeds import parse

    if as_json and not dry_run:
        raise InputError("--json prints the plan, so it needs --dry-run. Add that flag.")
    loaded = grids.load(grid, scale, overrides or (), None if seeds is None else parse(seeds), num_seeds)

    from cgjax.study import launcher

    status = launcher.launch(
        loaded,
        out or Path("runs", loaded.slug),
        dry_run=dry_run,
        as_json=as_json,
        most_runs=runs_per_program,
        checkpoint_seconds=60 * checkpoint_minutes,
    )
    raise typer.Exit(status)
