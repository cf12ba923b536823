"""Shows what the readers of both packages log, such as a row that was taken for a title."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def showing_notes() -> Iterator[None]:
    """Write warnings to standard error as notes. On a terminal, announce downloads too."""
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
