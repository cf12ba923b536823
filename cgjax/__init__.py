"""Many-seed studies of compositional generalization.

The supported interface is the command line and the grid files; the modules here are internal.
"""

__version__ = "0.1.0"
