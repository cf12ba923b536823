"""Writes the output folder. `cganalysis.store` defines its layout and reads it."""
