"""Which frames to paint: a set cover of the shot's pixels, greedy and then pruned by local search."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from meshreel.animation.painted.coverage import Coverage
from meshreel.animation.painted.cuts import segments
from meshreel.errors import MeshreelError
from meshreel.progress import Progress, counted, silent
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.shot import Shot

# Keys cover this share of every interval, so that a long shot's mean hides no unseen moment.
ENOUGH = 0.97
# Holes in the background are filled well enough, and an orbit would take dozens of keys to see all behind its subject.
ENOUGH_BACKGROUND = 0.7
INTERVAL_FRAMES = 24
# A key that adds less than this share is not worth asking for.
LEAST_GAIN = 0.005
# A segment is measured by this many candidate frames, samples and intervals at most.
MOST_CANDIDATES, MOST_SAMPLES, MOST_INTERVALS = 400, 32_000, 64
ADVICE_FRAMES, ADVICE_SAMPLES = 25, 8000
_SAMPLES_PER_FRAME = 600


@dataclass(frozen=True)
class Choice:
    frames: tuple[int, ...]
    coverage: float


@dataclass(frozen=True)
class Advice:
    coverage: float  # of the keys that there are
    frame: int | None  # best painted next, if any is worth it
    reached: float  # the coverage with it


def choose_keys(
    shot: Shot,
    aspect: float,
    count: int | None = None,
    frames: range | None = None,
    *,
    with_background: bool = True,
    progress: Progress = silent,
) -> Choice:
    """The fewest frames that cover the shot, or its `frames`; or else the `count` that cover most."""
    frames = shot.select(frames)
    parts = [part for segment in segments(shot) if (part := _within(frames, segment))]
    if count is not None and not len(parts) <= count <= len(frames):
        reason = f"each of the {len(parts)} parts between cuts needs a key" if count < len(parts) else "each is a frame"
        raise MeshreelError(f"--count must be from {len(parts)} to {len(frames)}, not {count}: {reason}.")
    coverage = Coverage(shot, aspect, with_background=with_background)
    covers = (_Cover.of(coverage, part, progress) for part in parts)
    chosen = [cover.choice(cover.fewest()) for cover in covers] if count is None else _share_out(list(covers), count)
    keys = sorted(number for choice in chosen for number in choice.frames)
    share = float(np.average([choice.coverage for choice in chosen], weights=[len(part) for part in parts]))
    return Choice(tuple(keys), share)


def best_next(
    shot: Shot,
    aspect: float,
    keys: Sequence[int],
    unpainted: Callable[[int], Bools | None] | None = None,
    *,
    with_background: bool = True,
) -> Advice:
    """`unpainted` gives a key's transparent pixels, as a mask [h, w] of any size."""
    coverage = Coverage(shot, aspect, with_background=with_background)
    missing = 0.0
    gains = {}
    for segment in segments(shot):
        share = len(segment) / shot.frame_count
        own = [key for key in keys if key in segment]
        numbers = _spread(segment, max(math.ceil(ADVICE_FRAMES * share), len(own) // 4), seed=0)
        samples = coverage.samples(numbers, math.ceil(ADVICE_SAMPLES * share / len(numbers)))
        weight = share / max(1, len(samples))
        for key in own:
            if len(samples):
                samples = samples[~coverage.seen(key, samples, unpainted(key) if unpainted else None)]
        missing += weight * len(samples)
        # The frames that lack most are the likeliest to add most.
        lacking, counts = np.unique(samples.frames[~np.isin(samples.frames, own)], return_counts=True)
        for number in lacking[np.argsort(-counts, kind="stable")[: math.ceil(ADVICE_FRAMES * share)]].tolist():
            gain = weight * int(coverage.seen(number, samples).sum())
            if gain >= LEAST_GAIN or not own:
                gains[number] = gain
    best = max(gains, key=gains.__getitem__, default=None)
    return Advice(1 - missing, best, 1 - missing + (0 if best is None else gains[best]))


def _within(frames: range, segment: range) -> range:
    return frames[bisect.bisect_left(frames, segment.start) : bisect.bisect_left(frames, segment.stop)]


def _spread(frames: range, count: int, seed: int) -> list[int]:
    """One from each of `count` equal runs, at random, since even steps could keep time with a loop."""
    edges = np.linspace(0, len(frames), min(count, len(frames)) + 1).round().astype(int)
    return [frames[index] for index in np.random.default_rng(seed).integers(edges[:-1], edges[1:])]


@dataclass(frozen=True, eq=False)
class _Cover:
    """One segment's set cover. Keys are indices of `candidates`."""

    frames: range
    candidates: list[int]
    seen: Bools  # [P, candidates]
    groups: Ints  # [P], ascending: each interval's surface, and then its background
    spare: Floats  # [groups]: how many samples of each may stay unseen

    @staticmethod
    def of(coverage: Coverage, frames: range, progress: Progress) -> "_Cover":
        candidates = _spread(frames, MOST_CANDIDATES, seed=0)
        sampled = _spread(frames, MOST_CANDIDATES, seed=1)
        samples = coverage.samples(sampled, min(_SAMPLES_PER_FRAME, MOST_SAMPLES // len(sampled)))
        count = min(math.ceil(len(frames) / INTERVAL_FRAMES), MOST_INTERVALS)
        intervals = (samples.frames - frames.start) // frames.step * count // len(frames)
        groups = np.where(samples.probes.faces < 0, 2 * intervals + 1, 2 * intervals)
        samples = samples[np.argsort(groups, kind="stable")]
        groups.sort()
        columns = (coverage.seen(number, samples) for number in candidates)
        seen = np.stack(list(counted(columns, "Choosing keys", len(candidates), progress)), axis=1)
        needed = np.where(groups % 2, ENOUGH_BACKGROUND, ENOUGH) * seen.any(1)
        return _Cover(frames, candidates, seen, groups, np.bincount(groups, 1 - needed, 2 * count).astype(float))

    def choice(self, keys: list[int]) -> Choice:
        share = 1 - self._unseen(keys).sum() / max(1, len(self.seen))
        return Choice(tuple(self.candidates[key] for key in keys), float(share))

    def fewest(self) -> list[int]:
        keys = [self.best([])[0]]
        while self._shortfall(keys):
            keys.append(self.best(keys)[0])
        keys = self.improved(keys)
        while len(keys) > 1:
            fewer = self.improved(min((keys[:i] + keys[i + 1 :] for i in range(len(keys))), key=self._shortfall))
            if self._shortfall(fewer):
                break
            keys = fewer
        return keys

    def best(self, keys: list[int]) -> tuple[int, float]:
        """The candidate that most lessens the shortfall, or else sees most; and the share that it adds."""
        unseen = self._unseen(keys)
        present, starts, counts = np.unique(self.groups[unseen], return_index=True, return_counts=True)
        added = np.add.reduceat(self.seen[unseen], starts, dtype=np.int32)  # [groups, candidates]
        needed = np.maximum(counts - self.spare[present], 0)
        merit = np.minimum(added, needed[:, None]).sum(0) + 1e-3 * added.sum(0)
        merit[keys] = -1
        best = int(merit.argmax())
        return best, added[:, best].sum() / max(1, len(self.seen))

    def improved(self, keys: list[int]) -> list[int]:
        """Each key in turn gives way to the best that the others leave room for."""
        for _ in range(4):
            before = keys
            for _ in before:
                keys = [*keys[1:], self.best(keys[1:])[0]]
            if keys == before:
                break
        return keys

    def _unseen(self, keys: list[int]) -> Bools:  # [P]
        return self.seen[:, keys].sum(1) == 0

    def _shortfall(self, keys: list[int]) -> float:
        unseen = np.bincount(self.groups[self._unseen(keys)], minlength=len(self.spare))
        return float(np.maximum(unseen - self.spare, 0).sum())


def _share_out(covers: list[_Cover], count: int) -> list[Choice]:
    """Each further key goes to the segment that gains most. Once none gains, keys fill the longest gaps in time."""

    def offer(index: int) -> tuple[float, int]:
        cover = covers[index]
        key, share = cover.best(keys[index])
        is_worthwhile = share * len(cover.frames) >= LEAST_GAIN * min(len(cover.frames), INTERVAL_FRAMES)
        return share * len(cover.frames) if is_worthwhile else 0, key

    covers = [replace(cover, spare=np.zeros_like(cover.spare)) for cover in covers]
    keys = [[cover.best([])[0]] for cover in covers]
    offers = [offer(index) for index in range(len(covers))]
    while sum(map(len, keys)) < count and max(offers)[0]:
        index = offers.index(max(offers))
        keys[index].append(offers[index][1])
        offers[index] = offer(index)
    chosen = [cover.choice(cover.improved(own)) for cover, own in zip(covers, keys, strict=True)]
    distances = [
        np.abs(np.subtract.outer(cover.frames, choice.frames)).min(1)
        for cover, choice in zip(covers, chosen, strict=True)
    ]
    for _ in range(count - sum(map(len, keys))):
        index = int(np.argmax([own.max() for own in distances]))
        frames = covers[index].frames
        number = frames[int(distances[index].argmax())]
        chosen[index] = Choice((*chosen[index].frames, number), chosen[index].coverage)
        distances[index] = np.minimum(distances[index], np.abs(np.subtract(frames, number)))
    return chosen
