"""Keeps the warnings about an input, so that a report can repeat them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    logger, recorder = logging.getLogger("streamfuse"), _Recorder()
    handlers: list[logging.Handler] = [recorder]
    # Logging prints a warning by itself only while there is no handler at all.
    if logging.lastResort and not logger.hasHandlers():
        handlers.append(logging.lastResort)
    for handler in handlers:
        logger.addHandler(handler)
    try:
        yield recorder.messages
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
