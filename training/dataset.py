"""The training pictures, rendered in parallel and kept in shards, so that a stopped run loses little."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from training.pictures import Picture, pictures

SHARD = 300


def load_pictures(folder: Path, count: int, seed: int) -> Picture:
    """At least `count` pictures, with each field stacked."""
    folder.mkdir(parents=True, exist_ok=True)
    shards = {folder / f"{index:06}.safetensors": index for index in range(seed, seed - (-count // SHARD))}
    if missing := {path: index for path, index in shards.items() if not path.exists()}:
        with ProcessPoolExecutor(None, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
            list(tqdm(pool.map(render_shard, missing, missing.values()), "pictures", len(missing), unit="shard"))
    loaded = [load_file(path) for path in shards]
    return Picture(*(torch.cat([shard[field] for shard in loaded]) for field in Picture._fields))


def render_shard(path: Path, seed: int) -> None:
    columns = zip(*itertools.islice(pictures(seed), SHARD), strict=True)
    partial = path.with_suffix(".partial")
    save_file(dict(zip(Picture._fields, map(torch.stack, columns), strict=True)), partial)
    partial.replace(path)
