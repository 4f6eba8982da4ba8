"""The training pictures, rendered in the background and kept in shards, so that a stopped run loses little."""

import itertools
import math
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from meshreel.geometry.kernels import Size
from training.pictures import SIZE, Picture, pictures

if TYPE_CHECKING:  # the rendering processes start much sooner without it
    from diffusers import AutoencoderKL

SHARD = 150
# Shards, and steps, take these in turn. Source views are square, and keyframes have the shot's shape.
SIZES = ((SIZE, SIZE), (168, 96), (SIZE, SIZE), (96, 168))


class Examples(NamedTuple):
    """Pictures of one size, stacked, with latents in place of their colours."""

    latents: Tensor
    depth: Tensor
    label: Tensor
    region: Tensor


@contextmanager
def rendering(folder: Path, count: int, seed: int, workers: int) -> Iterator[list[Future[Path]]]:
    """The shards of at least `count` pictures. Those not begun by the end of the block are dropped."""
    folder.mkdir(parents=True, exist_ok=True)
    sizes = SIZES * math.ceil(count / (SHARD * len(SIZES)))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,))
    try:
        yield [pool.submit(render_shard, folder, seed + index, size, SHARD) for index, size in enumerate(sizes)]
    finally:
        pool.shutdown(cancel_futures=True)


def render_shard(folder: Path, seed: int, size: Size, count: int) -> Path:
    path = folder / f"{seed:06}-{size[0]}x{size[1]}.safetensors"
    if not path.exists():
        columns = zip(*itertools.islice(pictures(seed, size), count), strict=True)
        save_file(dict(zip(Picture._fields, map(torch.stack, columns), strict=True)), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path


def square_pictures(shards: Sequence[Future[Path]]) -> Picture:
    """With each field stacked."""
    sized = zip(shards, itertools.cycle(SIZES))
    loaded = [load_file(shard.result()) for shard, size in sized if size == (SIZE, SIZE)]
    return Picture(*(torch.cat([shard[field] for shard in loaded]) for field in Picture._fields))


class Dataset:
    """Grows on the VAE's device as shards arrive. Its tensors never move, so a CUDA graph sees it grow."""

    def __init__(self, shards: Sequence[Future[Path]], vae: "AutoencoderKL") -> None:
        self._shards = shards
        self._vae = vae
        self._taken = 0
        self._pools: list[Examples] = []  # one for each of SIZES
        self._counts = torch.zeros(len(SIZES), device=vae.device)

    def __len__(self) -> int:
        return self._taken * SHARD

    def take_in(self, at_least: int = 0) -> None:
        """The shards that are ready, in their order. Waits until it has `at_least` in all."""
        while self._taken < len(self._shards) and (self._taken < at_least or self._shards[self._taken].done()):
            examples = self._encoded(self._shards[self._taken].result())
            turn, index = divmod(self._taken, len(SIZES))
            if turn == 0:
                room = SHARD * len(self._shards) // len(SIZES)
                self._pools.append(Examples(*(field.new_empty(room, *field.shape[1:]) for field in examples)))
            for stored, field in zip(self._pools[index], examples, strict=True):
                stored[turn * SHARD : (turn + 1) * SHARD] = field
            self._counts[index] += SHARD
            self._taken += 1

    def draw(self, step: int, count: int) -> Examples:
        index = step % len(SIZES)
        rows = torch.randint(1 << 30, (count,), device=self._counts.device) % self._counts[index].long()
        return Examples(*(field.index_select(0, rows) for field in self._pools[index]))

    @torch.no_grad()
    def _encoded(self, path: Path) -> Examples:
        shard = Picture(**{name: field.to(self._vae.device) for name, field in load_file(path).items()})
        latents = self._vae.encode(shard.colour / 127.5 - 1).latent_dist.mean
        return Examples(latents.half(), shard.depth, shard.label, shard.region)
