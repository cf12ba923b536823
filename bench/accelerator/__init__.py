"""Checks and times an accelerator from a checkout alone: `python -m bench.accelerator`."""
