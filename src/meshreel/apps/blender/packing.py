"""Builds the extension's zip."""

import json
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

from meshreel.config import limits
from meshreel.config.options import DEFAULT_MODEL, Settings
from meshreel.config.presets import PRESETS
from meshreel.io.files import replacing
from meshreel.io.scenes.recorded import recording_limits

_MANIFEST = """schema_version = "1.0.0"
id = "meshreel"
name = "meshreel"
version = "{version}"
tagline = "Turn the animated scene and a prompt into a video"
maintainer = "meshreel"
type = "add-on"
blender_version_min = "4.2.0"
license = ["SPDX:MIT"]

[permissions]
files = "Writes the scene for meshreel, and reads the frames"
"""


def pack(path: Path) -> Path:
    """The zip knows where this meshreel is, so that its preference needs setting only on another machine."""
    package = Path(__file__).parents[2]
    program = (
        Path(sys.executable)
        .with_name("meshreel")
        .with_suffix(Path(sys.executable).suffix if sys.platform == "win32" else "")
    )
    defaults = {
        "program": str(program) if program.exists() else "meshreel",
        "model": DEFAULT_MODEL,
        "presets": list(PRESETS),
        "preset": Settings.preset,
        "parts": limits.PARTS,
        "limits": recording_limits(),
    }
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("blender_manifest.toml", _MANIFEST.format(version=version("meshreel")))
        archive.writestr("defaults.json", json.dumps(defaults))
        for file in (package / "apps/blender/addon").glob("*.py"):
            archive.write(file, file.name)
        archive.write(package / "diffusion/closed/names.py", "model_names.py")
        for file in (package / "io/scenes/recorders").glob("*.py"):
            if not file.stem.startswith(("fbx", "usd")):
                archive.write(file, f"recorders/{file.name}")
    return path
