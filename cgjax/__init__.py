"""Many-seed studies of compositional generalization.

The supported interface is the command line, the grid files, `__all__` and the names that the manual shows.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cgjax.errors import InputError, LaunchError
from cgjax.version import __version__ as __version__

if TYPE_CHECKING:
    from cgjax.api import evaluate, load_grid, load_model, run
    from cgjax.tasks.user_metrics import OutputMetric

__all__ = ["InputError", "LaunchError", "OutputMetric", "evaluate", "load_grid", "load_model", "run"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the commands' `--help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'cgjax' has no attribute '{name}'")
    return getattr(import_module("cgjax.tasks.user_metrics" if name == "OutputMetric" else "cgjax.api"), name)
