"""The former place of `cganalysis.text`."""

from cganalysis.text import MAX_BYTES, read_bytes, read_text

__all__ = ["MAX_BYTES", "read_bytes", "read_text"]
