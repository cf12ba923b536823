"""One data frame of runs, from stores or any trainer's CSV files."""

from cganalysis.results.loading import load_results
from cganalysis.results.runs import Results

__all__ = ["Results", "load_results"]
