"""Saved models: writing and reading them, predicting with them, and exporting them."""
