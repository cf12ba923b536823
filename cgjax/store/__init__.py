"""Writes the output folder. `cganalysis.layout` defines where things are in it."""
