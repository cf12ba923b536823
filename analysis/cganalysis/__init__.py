"""Reads cgjax's results and reports on them, without JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cganalysis.errors import InputError
    from cganalysis.report import write_report
    from cganalysis.store import Store, open_store

__all__ = ["InputError", "Store", "open_store", "write_report"]
_MODULES = {"InputError": "errors", "Store": "store", "open_store": "store", "write_report": "report"}


def __getattr__(name: str) -> Any:
    """Import pandas and matplotlib on first use, so that both packages' `--help` and errors are quick."""
    if name not in _MODULES:
        raise AttributeError(f"module 'cganalysis' has no attribute '{name}'")
    return getattr(import_module(f"cganalysis.{_MODULES[name]}"), name)
