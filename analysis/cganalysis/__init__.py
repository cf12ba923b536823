"""Reads cgjax's results and reports on them, without JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cganalysis.commands.shared.plotting import plot
    from cganalysis.commands.shared.reporting import show, write_report
    from cganalysis.io.errors import InputError
    from cganalysis.results import load_results
    from cganalysis.store.reader import Store, open_store

__all__ = ["InputError", "Store", "load_results", "open_store", "plot", "show", "write_report"]
_MODULES = {
    "InputError": "io.errors",
    "Store": "store.reader",
    "load_results": "results",
    "open_store": "store.reader",
    "plot": "commands.shared.plotting",
    "show": "commands.shared.reporting",
    "write_report": "commands.shared.reporting",
}


def __getattr__(name: str) -> Any:
    """Import pandas and matplotlib on first use, so that both packages' `--help` and errors are quick."""
    if name not in _MODULES:
        raise AttributeError(f"module 'cganalysis' has no attribute '{name}'")
    return getattr(import_module(f"cganalysis.{_MODULES[name]}"), name)
