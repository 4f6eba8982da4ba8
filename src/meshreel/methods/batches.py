"""Work in batches that shrink when memory runs out."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch

from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass
class Batches:
    size: int
    relieve: Callable[[], bool] = bool  # frees what memory it can, and says whether there was any

    def map(self, work: Callable[[slice], Result], count: int, start: int = 0) -> Iterator[Result]:
        """`work` for consecutive slices of `start` to `count`."""
        while start < count:
            rows = slice(start, min(count, start + self.size))
            try:
                result = work(rows)
            except RuntimeError as error:
                # Only CUDA has a class of its own for this.
                if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
                    raise
                self._shrink(rows.stop - start)
                continue
            start = rows.stop
            yield result

    def _shrink(self, failed: int) -> None:
        if failed > 1:
            self.size = failed // 2
            log.warning("Memory ran out, so the batch size is now %d.", self.size)
        elif not self.relieve():
            raise MeshreelError(
                "There is not enough memory for one picture. Close other programs, or use a smaller model."
            )
        torch.cuda.empty_cache()
