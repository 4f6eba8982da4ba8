"""Makes frames side by side. A kernel on the CPU uses one thread, and lets go of the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# Frames in the making hold at most about this many pixels, at 50 bytes each.
MOST_PIXELS = 16 * 1920 * 1080
MOST_THREADS = 16


def map_frames[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], size: tuple[int, int]
) -> Iterator[Result]:
    """In order. `tasks` is read in the calling thread and a little ahead, so making them overlaps with the work."""
    threads = max(1, min(_cores(), MOST_THREADS, MOST_PIXELS // (size[0] * size[1])))
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, "meshreel-frames")
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
