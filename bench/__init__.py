"""Benchmarks. Run them from the checkout, as `python -m bench.NAME`, on an otherwise idle machine."""
