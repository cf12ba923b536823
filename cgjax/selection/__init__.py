"""Strategies that choose a manifest from a pool."""
