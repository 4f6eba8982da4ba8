"""How long work reports on itself without printing."""

from collections.abc import Callable

# Called with a task's name, how many of its parts are done, and how many it has.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""
