"""Several ways to render one shot, each timed and measured. Looks are made once for all that can share them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from meshreel.geometry.atlas import Atlas
from meshreel.jobs.evaluation.likeness import Judge, Likeness
from meshreel.jobs.evaluation.metrics import Metrics, measure
from meshreel.jobs.job import Job
from meshreel.jobs.video import Pixels
from meshreel.methods.texturing import source_atlas
from meshreel.settings import LOOKLESS_METHODS


@dataclass(frozen=True, eq=False)
class Take:
    job: Job
    frames: list[Pixels]
    metrics: Metrics
    likeness: Likeness
    look_seconds: float | None  # None for a method without a look, or for a saved one
    frame_seconds: float

    def figures(self) -> dict[str, Any]:
        seconds = {"look_seconds": self.look_seconds, "frame_seconds": self.frame_seconds}
        return vars(self.likeness) | vars(self.metrics) | seconds


class Trial:
    def __init__(self, job: Job, judge: Judge | None) -> None:
        self.job, self._judge = job, judge
        self._look_seconds: dict[object, float] = {}

    @cached_property
    def atlas(self) -> Atlas:
        """One for all takes, so that their figures compare."""
        return source_atlas(self.job.shot.spread(9), self.job.model.native_size)

    def take(self, changes: Mapping[str, Any]) -> Take:
        job = self.job.with_settings(changes)
        _ = job.model  # loading is not timed
        static, look_seconds = None, None
        if job.settings.method not in LOOKLESS_METHODS:
            started = time.perf_counter()
            look_seconds = (
                self._look_seconds.setdefault(job.look, time.perf_counter() - started) if job.needs_look else None
            )
            static = job.with_settings({"method": "static-texture"}).frames()
        started = time.perf_counter()
        frames = list(job.frames())
        seconds = time.perf_counter() - started
        metrics = measure(frames, job.shot, self.atlas, static, job.request.numbers)
        likeness = self._judge(frames, job.guide.prompt) if self._judge else Likeness()
        return Take(job, frames, metrics, likeness, look_seconds, seconds)
