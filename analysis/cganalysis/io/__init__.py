"""Errors, text files and delimited tables, for both packages."""
