"""One table of runs, from stores or any trainer's CSV files, and one way to select from it."""

from cganalysis.results.loading import Results, load_results

__all__ = ["Results", "load_results"]
