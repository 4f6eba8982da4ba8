"""Progress and warnings, on standard error."""

import json
import logging
import os
import sys
import time
from typing import Any

from tqdm import tqdm

from meshreel.progress import Clock

# Between lines in a log file, at least.
LOG_SECONDS = 10


class Console(logging.Handler):
    """A log handler and a `Progress` callback, so that warnings never tear a bar."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm[Any] | None = None
        self._clock = Clock()
        self._task = ""
        self._quarter = -1
        self._logged_at = 0.0
        self._as_json = os.environ.get("MESHREEL_PROGRESS") == "json"  # for a program that runs meshreel

    def emit(self, record: logging.LogRecord) -> None:
        notice = {"level": record.levelname.lower(), "text": record.getMessage()}
        tqdm.write(json.dumps(notice) if self._as_json else notice["text"], file=sys.stderr)

    def __call__(self, task: str, done: int, total: int) -> None:
        if self._as_json:
            report = {"task": task, "done": done, "total": total, "text": self._clock(task, done, total)}
            print(json.dumps(report), file=sys.stderr, flush=True)
            return
        if not sys.stderr.isatty():
            self._log(task, done, total)
            return
        if self._bar is None or self._bar.desc != task:
            self.close()
            layout = "{desc:<10} {percentage:3.0f}% {bar:24} {n}/{total}, {elapsed} gone, {remaining} left"
            # Frames come in batches, so time left follows the mean rate.
            self._bar = tqdm(desc=task, total=total, initial=done, bar_format=layout, smoothing=0, miniters=1)
        self._bar.update(done - self._bar.n)
        if done == total:
            self.close()

    def _log(self, task: str, done: int, total: int) -> None:
        """A log file gets a line as a task ends, and for each quarter of one that takes a while."""
        text, now = self._clock(task, done, total), time.monotonic()
        quarter = 4 * done // max(total, 1)
        if task != self._task:
            self._task, self._quarter, self._logged_at = task, -1, now
        if quarter > self._quarter and (done == total or now - self._logged_at > LOG_SECONDS):
            print(f"{task}: {done} of {total}" if done == total else text, file=sys.stderr, flush=True)
            self._quarter, self._logged_at = quarter, now
        if done == total:
            self._task = ""

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
