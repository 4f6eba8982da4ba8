"""Runs the scripts beside this file that make scenes in Blender."""

import subprocess
from pathlib import Path

from meshreel.io.scenes import subprocesses
from tests.conftest import BPY


def run_script(name, folder):
    """It gets the folder to fill, and the one from which to import the recorders."""
    command = [BPY, "-P", Path(__file__).with_name(name), folder, Path(subprocesses.__file__).parent]
    run = subprocess.run(command, capture_output=True, text=True)
    assert not run.returncode, run.stderr[-1500:]
    return folder
