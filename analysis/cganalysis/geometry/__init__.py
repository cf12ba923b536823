"""How well a set of contexts covers another, and how error scales with that. See docs/radius.md.

Import from the modules. This one imports nothing, so that a file's faults are reported before pandas has loaded.
"""
