"""Simulates experiments with known answers, and counts how often each default statistic is right."""
