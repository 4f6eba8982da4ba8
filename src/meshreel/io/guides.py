"""The pictures to paint keys over, in a folder of their own beside the keys."""

from pathlib import Path
from typing import Any

from meshreel.io.images import image_size
from meshreel.io.records import read_record

GUIDES = "guides"


def guide_record(folder: Path) -> dict[str, Any] | None:
    """How the guides beside a folder's keys were made, with their "size"."""
    for path in sorted((folder / GUIDES).glob("*/*.png")):
        if record := read_record(path):
            return record | {"size": image_size(path)}
    return None
