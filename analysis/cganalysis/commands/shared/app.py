"""How both packages' commands start, give notes and fail."""

import io
import logging
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import typer

from cganalysis.io.errors import InputError


def new_app(description: str | None = None) -> typer.Typer:
    """Return an app of subcommands if it has a description, and otherwise an app of a single command."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        no_args_is_help=bool(description),
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if description:
        app.callback(help=description)(lambda: None)
    return app


def build_app(package: ModuleType, description: str) -> typer.Typer:
    """Return an app whose subcommands are the package's modules, each with a function of its own name."""
    app = new_app(description)
    for module in pkgutil.iter_modules(package.__path__):
        if not module.ispkg:
            app.command()(getattr(import_module(f"{package.__name__}.{module.name}"), module.name))
    return app


def run_commands(package: ModuleType, description: str) -> None:
    run_app(build_app(package, description), package.__name__.partition(".")[0])


def run_app(app: typer.Typer, name: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale must not end a launch at its last table.
    try:
        with showing_notes():
            app(prog_name=name)
    except InputError as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)


@contextmanager
def showing_notes() -> Iterator[None]:
    """Write what both packages log to standard error, as notes. On a terminal, announce downloads too."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("cgjax", "cganalysis")]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
    try:
        yield
    finally:
        for logger in loggers:
            logger.handlers, logger.propagate = [], True
