"""Progress and warnings, on standard error."""

import json
import logging
import os
import sys
from typing import Any

from tqdm import tqdm

from meshreel.progress import Clock


class Console(logging.Handler):
    """A log handler and a `Progress` callback, so that warnings never tear a bar."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm[Any] | None = None
        self._clock = Clock()
        self._as_json = os.environ.get("MESHREEL_PROGRESS") == "json"  # for a program that runs meshreel

    def emit(self, record: logging.LogRecord) -> None:
        notice = {"level": record.levelname.lower(), "text": record.getMessage()}
        tqdm.write(json.dumps(notice) if self._as_json else notice["text"], file=sys.stderr)

    def __call__(self, task: str, done: int, total: int) -> None:
        if self._as_json:
            report = {"task": task, "done": done, "total": total, "text": self._clock(task, done, total)}
            print(json.dumps(report), file=sys.stderr, flush=True)
            return
        if self._bar is None or self._bar.desc != task:
            self.close()
            layout = "{desc:<10} {percentage:3.0f}% {bar:24} {n}/{total}, {elapsed} gone, {remaining} left"
            # Frames come in batches, so time left follows the mean rate. A log file gets few updates.
            interval = 0.1 if sys.stderr.isatty() else 10
            self._bar = tqdm(
                desc=task, total=total, initial=done, bar_format=layout, smoothing=0, mininterval=interval, miniters=1
            )
        self._bar.update(done - self._bar.n)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
