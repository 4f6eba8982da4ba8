"""How long work reports on itself without printing."""

from collections.abc import Callable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Called with a task's name, how many of its parts are done, and how many it has.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def counted(items: Iterator[Item], task: str, total: int, progress: Progress, start: int = 0) -> Iterator[Item]:
    progress(task, start, total)
    for done, item in enumerate(items, start + 1):
        progress(task, done, total)
        yield item
