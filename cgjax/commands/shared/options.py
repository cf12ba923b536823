"""The flags that several commands take."""

from typing import Annotated

from typer import Option

Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting in every cell; a list sweeps it. Repeatable."),
]
Scale = Annotated[str, Option(metavar="NAME", help="A preset in the grid file, such as cpu.")]
CellName = Annotated[str | None, Option(metavar="NAME", help="With a grid: one of its [cells.NAME].")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The run's seed.")]
