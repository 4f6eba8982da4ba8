"""Work in batches that shrink when memory runs out."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from meshreel.diffusion.devices import choose_batch_size
from meshreel.diffusion.model import Model
from meshreel.diffusion.recovery import Relieve, retry

log = logging.getLogger(__name__)


@dataclass
class Batches:
    size: int
    relieve: Relieve = lambda on_host: False  # for when a batch of one is too much

    def map[Result](self, work: Callable[[slice], Result], count: int, start: int = 0) -> Iterator[Result]:
        """`work` for consecutive slices of `start` to `count`."""

        def rows() -> slice:
            return slice(start, min(count, start + self.size))

        def halve(on_host: bool) -> bool:
            if (failed := rows().stop - start) == 1:
                return False
            self.size = failed // 2
            log.warning("Memory ran out, so the batch size is now %d.", self.size)
            return True

        while start < count:
            result = retry(lambda: work(rows()), halve, self.relieve)
            start = rows().stop
            yield result


def batches_for(model: Model, size: tuple[int, int], batch_size: int | None) -> Batches:
    """For pictures of this size in pixels."""
    tokens = size[0] * size[1] // model.vae_factor**2
    return Batches(batch_size or choose_batch_size(model.device, tokens), model.features.give_way)
