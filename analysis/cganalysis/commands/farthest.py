"""`cganalysis farthest`."""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from cganalysis.commands.radius import Terms
from cganalysis.commands.shared.options import Encoding
from cganalysis.io.errors import InputError
from cganalysis.io.numerals import is_number
from cganalysis.io.text import UTF8, escape_formula

CHUNK = 1 << 16


def farthest(
    pool: Annotated[Path, typer.Argument(metavar="POOL", help="A CSV or .npy file with a row for each candidate.")],
    count: Annotated[int, typer.Option(metavar="K", min=1, help="How many contexts to choose.")],
    terms: Terms = None,
    after: Annotated[Path | None, typer.Option(metavar="FILE", help="Contexts that you already have.")] = None,
    episodes: Annotated[int | None, typer.Option(metavar="D", help="A budget to share among those chosen.")] = None,
    loss: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Give more episodes where this loss is higher.")
    ] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Read a huge .npy in chunks. It is approximate.")] = False,
    encoding: Encoding = UTF8,
) -> None:
    """Choose contexts that cover a pool, farthest first, and print them as CSV."""
    from cganalysis.commands.shared.distance import Distance, check_size
    from cganalysis.geometry import allocation
    from cganalysis.geometry.traversal import farthest_first, farthest_first_stream
    from cganalysis.io.context_file import read_context_file

    if loss and episodes is None:
        raise InputError("--loss says how to share a budget of episodes. Give that budget with --episodes.")
    if stream and after:
        raise InputError("--stream cannot add to contexts that you have. Leave out --stream or --after.")
    file, *others = (read_context_file(path, encoding) for path in (pool, after) if path)
    if count > len(file):
        raise InputError(f"--count {count} is more than the {len(file):,} rows of {pool}. Choose fewer.")
    if episodes is not None:
        allocation.check_budget(episodes, count)
    scores = [file.column(loss)] if loss else []
    losses = file.scores(scores[0], 0) if loss else None
    distance = Distance.parse(terms or (), file, scores)
    if not stream:
        check_size(len(file), count + sum(map(len, others)), "Choose fewer, use a sample, or add --stream.")
    contexts, *covered = distance.contexts(*others, scores=scores)
    if stream:
        chosen, _ = farthest_first_stream(contexts.blocks(CHUNK), count)
    else:
        chosen = farthest_first(contexts, count, *covered)
    rows = chosen.rows
    if not len(rows):
        raise InputError(f"{after} already holds every context of {pool}, so the radius is zero. Use a larger pool.")

    columns: dict[str, list[Any]] = {"pool_row": rows.tolist(), "pool_radius": chosen.radii.tolist()}
    if episodes is not None and losses is not None:
        collected_column = file.find("episodes")
        collected = file.scores(collected_column, 1)[rows] if collected_column else 1
        columns["episodes"] = allocation.adaptive(episodes, losses[rows], collected).tolist()
    elif episodes is not None:
        columns["episodes"] = allocation.even(episodes, len(rows)).tolist()
    replaced = {file.find(name) for name in columns}
    _print_csv(columns | {name: file.cells(name, rows) for name in file.names if name not in replaced})
    bound = ""
    if stream:
        bound = "at most " if distance.is_metric else "about "
    notes = [
        f"distance: {distance}",
        f"chose {len(rows):,} of {len(file):,} contexts; the pool's radius is {bound}{chosen.radii[-1]:.4g}",
    ]
    if len(rows) < count:
        notes.append(f"warning: these are fewer than {count:,}, as every other context is a duplicate of one of them")
    if not distance.is_metric:
        notes.append("warning: cosine is no true metric, so the radius may be more than twice the least possible")
    print(*notes, sep="\n", file=sys.stderr)


def _print_csv(columns: dict[str, list[Any]]) -> None:
    """As UTF-8 in any locale, since the output is a file to read again."""

    def escape(cell: Any) -> Any:
        return escape_formula(cell) if isinstance(cell, str) and not is_number(cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(escape, row) for row in [columns, *zip(*columns.values(), strict=True)])
    sys.stdout.buffer.write(text.getvalue().encode())
    sys.stdout.flush()
