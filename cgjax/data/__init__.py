"""Data sets: the benchmarks, users' files, and the measures of their examples."""

from cgjax.data.benchmark import Benchmark, BenchmarkSettings, Example

__all__ = ["Benchmark", "BenchmarkSettings", "Example"]
