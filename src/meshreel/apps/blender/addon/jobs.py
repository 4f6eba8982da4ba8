"""A job is a generator that does a little at each tick, so that Blender stays responsive."""

import time
from collections.abc import Generator
from typing import ClassVar, NamedTuple

from .recorders.recording import RefusalError

# Seconds between new reports. Each has Blender draw its window, which takes time from the job.
REDRAWING = 1.0


class Report(NamedTuple):
    status: str
    share: float = 0.0  # that is done
    pause: float = 0.0  # seconds until the next step
    reading: bool = False  # the scene, which must not be edited meanwhile
    notice: str = ""  # the latest, such as how long it will take


# Returns its last words.
Steps = Generator[Report, None, str]


class Job:
    latest: ClassVar["Job | None"] = None

    def __init__(self, steps: Steps) -> None:
        self._steps: Steps | None = steps
        self.report, self.failed, Job.latest = Report("Starting", reading=True), False, self

    @staticmethod
    def running() -> "Job | None":
        return Job.latest if Job.latest and Job.latest._steps else None

    @staticmethod
    def stop() -> None:
        if (job := Job.latest) and (steps := job._steps):
            job._steps, job.report = None, Report("Cancelled")
            steps.close()

    def step(self) -> float | None:
        """Seconds until the next step, or None at the end."""
        steps, self._steps = self._steps, None
        try:
            if steps:
                self.report, self._steps = next(steps), steps
                return self.report.pause
        except StopIteration as end:
            self.report = Report(end.value)
        except (RefusalError, OSError, ReferenceError, RuntimeError) as error:
            self.report, self.failed = Report(str(error)), True
        return None

    def finish(self) -> None:
        while (pause := self.step()) is not None:
            time.sleep(pause)
