"""Writes the output folder. `cganalysis.store.layout` defines where things are in it."""
