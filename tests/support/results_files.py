"""Reading another trainer's results as a report would."""

from cganalysis import load_results
from cganalysis.results import grids
from cganalysis.results.grouping import split_cells
from cganalysis.results.measured import find_main_metric
from cganalysis.results.runs import find_column


def read_cells(*paths, metric="", **options):
    """Return the scores of each cell, sorted."""
    runs = grids.identify_cells(load_results(*paths, **options))
    column = find_column(runs, metric or find_main_metric(runs))
    return sorted(sorted(cell.values(column)) for cell in split_cells(runs))
