"""Turns blocks into terminal text, JSON, HTML, CSV, LaTeX and pictures. Nothing here prints or writes a file."""
