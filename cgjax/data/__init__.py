"""Benchmarks, users' files and tokenizers."""
