"""`cgjax grids`."""


def grids() -> None:
    """List the shipped grids."""
    from cgjax.study.grid import load, shipped

    for name in shipped():
        grid = load(name)
        print(f"{name:<12}{sum(len(cell.seeds) for cell in grid.cells):>5} runs  {grid.description}")
