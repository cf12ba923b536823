"""The store's format, and its reader."""
