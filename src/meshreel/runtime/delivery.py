"""From a maker's frames to those that the user gets."""

from collections.abc import Iterator

from meshreel.runtime.render import Render
from meshreel.scene.frame import Pixels


def pictures(run: Render) -> Iterator[Pixels]:
    """What a model draws in this process, in 8 bits and without the lens."""
    return run.frames()
