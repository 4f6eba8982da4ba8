"""What the library logs while one thread works, so that the page can show it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# FastAPI answers requests in threads of this name.
_REQUEST_THREAD = "AnyIO worker thread"


class Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.all: list[str] = []  # each once, in order
        self.warnings: list[str] = []
        self._thread = threading.get_ident()

    @contextmanager
    def listening(self) -> Iterator["Notices"]:
        logging.getLogger("meshreel").addHandler(self)
        try:
            yield self
        finally:
            logging.getLogger("meshreel").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and (text := record.getMessage()) not in self.all:
            self.all.append(text)
            if record.levelno > logging.INFO:
                self.warnings.append(text)


@contextmanager
def quiet_requests() -> Iterator[None]:
    """Each edit has its shot checked anew, and the terminal would hear the same of it every time."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.threadName != _REQUEST_THREAD

    handlers = list(logging.getLogger("meshreel").handlers)
    for handler in handlers:
        handler.addFilter(is_news)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_news)
