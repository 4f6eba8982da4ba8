"""How long work reports on itself without printing."""

import time
from collections.abc import Callable, Iterator

# Called with a task's name, how many of its parts are done, and how many it has.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def counted[Item](items: Iterator[Item], task: str, total: int, progress: Progress, start: int = 0) -> Iterator[Item]:
    progress(task, start, total)
    for done, item in enumerate(items, start + 1):
        progress(task, done, total)
        yield item


class Clock:
    """Puts a task's progress into words, with the time left at its mean rate so far."""

    def __init__(self) -> None:
        self._task, self._first, self._started = "", 0, 0.0

    def __call__(self, task: str, done: int, total: int) -> str:
        if task != self._task or done <= self._first:
            self._task, self._first, self._started = task, done, time.monotonic()
        if done == self._first:
            return f"{task}: {done} of {total}"
        minutes, seconds = divmod(round((time.monotonic() - self._started) / (done - self._first) * (total - done)), 60)
        return f"{task}: {done} of {total}, {minutes}:{seconds:02} left"
