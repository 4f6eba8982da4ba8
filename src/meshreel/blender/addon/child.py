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
    """Returns what it said beside its progress, such as warnings. `folder` is for scratch."""
    environment = os.environ | {"MESHREEL_PROGRESS": "json", "PYTHONUTF8": "1"}
    with (folder / "log").open("wb") as log, (folder / "log").open("rb") as reader:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log, env=environment, **_NO_WINDOW
            )
        except OSError as error:
            raise RefusalError(NOT_FOUND) from error
        try:
            status, share, said, unread, ended, due = "Starting meshreel", 0.0, list[str](), b"", False, 0.0
            while not ended:
                ended = child.poll() is not None
                *lines, unread = (unread + reader.read()).split(b"\n")
                for line in (line.decode(errors="replace").strip() for line in lines):
                    if line.startswith('{"task"'):
                        report = json.loads(line)
                        status, share = report["text"], report["done"] / max(1, report["total"])
                    elif line:
                        said.append(status := line.replace(f"{folder}{os.sep}", ""))
                if time.monotonic() > due:
                    shown, due = Report(status, share, POLLING), time.monotonic() + REDRAWING
                if not ended:
                    yield shown
        finally:
            child.kill()  # its finished frames are safe on disk
            child.wait()
    if child.returncode:
        start = max((index for index, line in enumerate(said) if line.startswith("meshreel: ")), default=-1)
        raise RefusalError("\n".join(said[start:]) or f"meshreel stopped with status {child.returncode}.")
    return "\n".join(said)
