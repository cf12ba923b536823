"""Measures both errors of the statistics, on real seeds and on simulated ones whose truth is known."""
