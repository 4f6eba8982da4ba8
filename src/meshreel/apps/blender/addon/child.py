"""Runs the installed meshreel."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .jobs import REDRAWING, Report, Steps
from .recorders.recording import RefusalError

NOT_FOUND = "meshreel was not found. Install it, and give its path in the add-on's preferences."
POLLING = 0.1  # seconds
_NO_WINDOW: dict[str, Any] = {"creationflags": 0x08000000} if sys.platform == "win32" else {}


def version_of(program: str) -> str | None:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=30, **_NO_WINDOW).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    return answer.strip() if answer.startswith("meshreel ") else None


def run(command: list[str], folder: Path) -> Steps:
    """Returns its warnings, and its advice on keys. `folder` is for scratch."""
    environment, heard = os.environ | {"MESHREEL_PROGRESS": "json", "PYTHONUTF8": "1"}, _Heard()
    with (folder / "log").open("wb") as log, (folder / "log").open("rb") as reader:
        try:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd=folder,
                env=environment,
                **_NO_WINDOW,
            )
        except OSError as error:
            raise RefusalError(NOT_FOUND) from error
        try:
            due = 0.0
            while child.poll() is None:
                if time.monotonic() > due:
                    heard.add(reader.read())
                    due = time.monotonic() + REDRAWING
                yield heard.report
        finally:
            child.kill()  # its finished frames are safe on disk
            child.wait()
        heard.add(reader.read())
    if child.returncode:
        start = max((index for index, line in enumerate(heard.plain) if line.startswith("meshreel: ")), default=-1)
        error = "\n".join(heard.plain[start:]).replace(f"{folder}{os.sep}", "")
        raise RefusalError(error or f"meshreel stopped with status {child.returncode}.")
    return "\n".join(heard.warnings)


class _Heard:
    """meshreel's standard error so far."""

    def __init__(self) -> None:
        self.report, self._unread = Report("Starting meshreel", pause=POLLING), b""
        self.warnings: list[str] = []
        self.plain: list[str] = []

    def add(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in filter(None, (line.decode(errors="replace").strip() for line in lines)):
            if line.startswith('{"task"'):
                said = json.loads(line)
                self.report = self.report._replace(status=said["text"], share=said["done"] / max(1, said["total"]))
            elif line.startswith('{"level"'):
                said = json.loads(line)
                self.report = self.report._replace(notice=said["text"])
                self.warnings += [said["text"]] * (said["level"] != "info")
                if said["text"].startswith("The keys cover"):  # what follows it is for the command line
                    self.warnings.append(said["text"].partition(" `")[0])
            else:
                self.plain.append(line)
