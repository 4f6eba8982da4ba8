"""One job at a time, in a thread of its own, so that the page can watch it, cancel it or be closed."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

import meshreel
from meshreel.errors import MeshreelError
from meshreel.memory import plain_memory_errors
from meshreel.progress import Clock

Result = TypeVar("Result")
# How often the page hears of a job.
SECONDS = 1


class CancelledError(Exception):
    """Raised in a job's thread, at its next report."""


@dataclass(eq=False)
class Task:
    """A job, and what it has to show so far."""

    status: str = "Starting"
    notice: str = ""  # the latest, such as how long it will take
    warnings: list[str] = field(default_factory=list)
    looks: list[tuple[str, Any]] = field(default_factory=list)  # names in the workspace, and pictures
    frame: Any = None
    cancelled: bool = False
    end: Future[str] = field(default_factory=Future)  # its last word
    clock: Clock = field(default_factory=Clock)

    def progress(self, task: str, done: int, total: int) -> None:
        if self.cancelled:
            raise CancelledError
        self.status = self.clock(task, done, total)

    def show(self, pixels: Any) -> None:
        self.frame = pixels

    def reports(self) -> Iterator[str]:
        """What to tell the user, until the job ends."""
        while not self.end.done():
            yield "\n".join(["Cancelling" if self.cancelled else self.status, self.notice]).strip()
            wait([self.end], SECONDS)
        try:
            yield "\n".join([self.end.result(), *dict.fromkeys(self.warnings)])
        except MeshreelError as error:
            yield message(error)
        except CancelledError:
            yield "Cancelled."


class Runner(logging.Handler):
    """Also a log handler, so that the page shows a job's notices."""

    def __init__(self, model_options: Mapping[str, Any]) -> None:
        super().__init__()
        self._options, self._pool, self._starting = model_options, ThreadPoolExecutor(1), threading.Lock()
        self._models: dict[str, Any] = {}
        self._latest: Task | None = None

    @property
    def running(self) -> Task | None:
        return self._latest if self._latest and not self._latest.end.done() else None

    def start(self, work: Callable[[Task], str]) -> Task:
        with self._starting:
            if self.running:
                raise MeshreelError("Another job is still running. Wait for it, or press Cancel.")
            task = self._latest = Task()
            task.end = self._pool.submit(plain_memory_errors()(work), task)
        return task

    def cancel(self) -> None:
        if task := self.running:
            task.cancelled = True

    def warm_up(self) -> None:
        """The model's libraries take seconds to import, which can pass while the user types."""
        self._pool.submit(getattr, meshreel, "load_model")

    def model(self, name: str, task: Task) -> Any:
        """It stays loaded until another is asked for. The studio's model options do not apply to the pocket model."""
        if name not in self._models:
            self._models.clear()
            task.status = f"Loading {name}"
            options = (
                {"device": self._options.get("device")}
                if name == "pocket" != self._options.get("model")
                else self._options
            )
            self._models[name] = meshreel.load_model(name, **{k: v for k, v in options.items() if k != "model"})
        return self._models[name]

    def emit(self, record: logging.LogRecord) -> None:
        if task := self.running:
            task.notice = record.getMessage()
            task.warnings += [task.notice] * (record.levelno > logging.INFO)


def in_passing_thread(work: Callable[[], Result]) -> Result:
    """A thread that has used torch keeps OpenMP workers until it ends. While those outnumber the cores, OpenMP puts
    every worker to sleep between operations, which slows a job on the CPU by a fifth."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def message(error: MeshreelError) -> str:
    return f"meshreel: {error}"
