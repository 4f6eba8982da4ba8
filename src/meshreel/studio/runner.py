"""One job at a time, in a thread of its own, so that the page can watch it, cancel it or be closed."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import meshreel
from meshreel.errors import MeshreelError
from meshreel.progress import Clock

Result = TypeVar("Result")
# How often the page hears of a job.
SECONDS = 0.4


class CancelledError(Exception):
    """Raised in a job's thread, at its next report."""


class Runner(logging.Handler):
    """Also a log handler, so that the page shows a job's warnings."""

    def __init__(self, model_options: Mapping[str, Any]) -> None:
        super().__init__(logging.WARNING)
        self.notices: list[str] = []
        self._options, self._pool, self._cancelled = model_options, ThreadPoolExecutor(1), threading.Event()
        self._models: dict[str, Any] = {}
        self._job: Future[Any] | None = None
        self._clock = Clock()
        self.status = ""
        self.frame: Any = None

    def model(self, name: str) -> Any:
        """It stays loaded until another is asked for. The studio's model options do not apply to the pocket model."""
        if name not in self._models:
            self._models.clear()
            self.status = f"Loading {name}"
            options = (
                {"device": self._options.get("device")}
                if name == "pocket" != self._options.get("model")
                else self._options
            )
            self._models[name] = meshreel.load_model(name, **{k: v for k, v in options.items() if k != "model"})
        return self._models[name]

    def start(self, work: Callable[[], Result]) -> Future[Result]:
        if self._job and not self._job.done():
            raise MeshreelError("Another job is still running. Wait for it, or press Cancel.")
        self._cancelled.clear()
        self.notices.clear()
        self.status, self.frame, self._job = "Starting", None, self._pool.submit(work)
        return self._job

    def ticks(self, job: Future[Any]) -> Iterator[None]:
        """Until the job ends."""
        while not job.done():
            yield
            wait([job], SECONDS)

    def cancel(self) -> None:
        self._cancelled.set()

    def progress(self, task: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.status = self._clock(task, done, total)

    def emit(self, record: logging.LogRecord) -> None:
        self.notices.append(record.getMessage())

    def show(self, pixels: Any) -> None:
        self.frame = pixels
