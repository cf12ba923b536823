"""Benchmarks, users' files and tokenizers."""

from cgjax.data.benchmark import Benchmark, Example

__all__ = ["Benchmark", "Example"]
