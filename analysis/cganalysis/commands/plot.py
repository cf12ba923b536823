"""`cganalysis plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError
from cganalysis.io.text import UTF8

FORMATS = (".pdf", ".png", ".svg")
DPI = 300


def _option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


def plot(
    paths: options.Paths,
    x: Annotated[str, _option("COL", "A setting, a grouping such as category, or update for curves.", "--x")],
    out: Annotated[Path, _option("FILE", "The figure to write: .pdf, .png or .svg.")],
    y: Annotated[str, _option("COL", "The metric. Default: the task's main one.", "--y", "--metric")] = "",
    hue: Annotated[str, _option("COL", "What makes the series.")] = "",
    col: Annotated[str, _option("COL", "What makes the panels.")] = "",
    where: options.Where = None,
    seeds: Annotated[str, _option("HOW", "dots, lines or none. Default: lines for curves, and otherwise dots.")] = "",
    log_x: Annotated[bool | None, typer.Option("--log-x/--linear-x", help="Default: whichever suits x.")] = None,
    log_y: Annotated[bool, typer.Option("--log-y", help="Make y logarithmic.")] = False,
    order: Annotated[str, _option("A,B", "The values of x to show, in order.")] = "",
    hue_order: Annotated[str, _option("A,B", "The same for the series.")] = "",
    col_order: Annotated[str, _option("A,B", "The same for the panels.")] = "",
    label: Annotated[list[str] | None, _option("OLD=NEW", "What to call a value or a column. Repeatable.")] = None,
    xlabel: Annotated[str | None, _option("TEXT", "The label of x.")] = None,
    ylabel: Annotated[str | None, _option("TEXT", "The label of y.")] = None,
    title: Annotated[str | None, _option("TEXT", "A title above the figure.")] = None,
    size: Annotated[str, _option("W[,H]", "In inches. With a width alone, the height is what fits.")] = "",
    style: Annotated[str, _option("NAME|FILE", "A matplotlib style. Default: your matplotlibrc.")] = "",
    save_numbers: Annotated[Path | None, _option("FILE.csv", "Write the plotted numbers too.")] = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = UTF8,
) -> None:
    """Draw a metric against a setting, a category or the update, with each seed and the mean's interval."""
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"--out {out} must end in {', '.join(FORMATS)}.")
    if not out.parent.is_dir():
        raise InputError(f"--out {out}: the folder {out.parent} does not exist. Make it first.")
    filters, labels, inches = options.parse_filters(where), _read_labels(label or []), _read_size(size)

    import matplotlib.style

    from cganalysis.commands.shared import plotting
    from cganalysis.results import load_results

    runs = load_results(*paths, encoding=encoding, replicates=replicates, wide=wide)
    for column, values in filters:
        runs = runs.where(column, values)
    if style and style not in ("default", *matplotlib.style.available) and not Path(style).is_file():
        raise InputError(f"--style {style} is no file, nor one of: {', '.join(matplotlib.style.available)}.")
    matplotlib.use("agg")
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.style.context([{"pdf.fonttype": 42, "savefig.dpi": DPI}, style or {}]):
        figure = plotting.plot(
            runs,
            x,
            y,
            hue,
            col=col,
            seeds=seeds or None,  # type: ignore[arg-type]
            log_x=log_x,
            log_y=log_y,
            order=options.parse_names(order),
            hue_order=options.parse_names(hue_order),
            col_order=options.parse_names(col_order),
            labels=labels,
            xlabel=xlabel,
            ylabel=ylabel,
            title=title,
            size=inches,
            save_numbers=save_numbers,
        )
        try:
            figure.savefig(out)
        except OSError as error:
            raise InputError(
                f"Cannot write {out}: {error.strerror}. Close it if it is open, or name another."
            ) from None
    print(out)


def _read_labels(texts: list[str]) -> dict[str, str]:
    labels = {}
    for text in texts:
        old, equals, new = text.partition("=")
        if not equals:
            raise InputError(f"--label {text} must be written OLD=NEW, as in rotary=RoPE.")
        labels[old.strip()] = new.strip()
    return labels


def _read_size(text: str) -> Any:
    try:
        return tuple(float(part) for part in options.parse_names(text.lower().replace("x", ","))) or None
    except ValueError:
        raise InputError(f"--size {text} must be inches, as in 3.25 or 3.25,2.4.") from None
