"""Data sets: the benchmarks, users' files, and the measures of their examples."""

from cgjax.data.benchmark import Benchmark, Example

__all__ = ["Benchmark", "Example"]
