"""From a maker's frames to those that the user gets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from meshreel.config.finish import PLAIN, Finish
from meshreel.io.backplate import over_backplate
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.runtime.makers import FrameMaker
from meshreel.runtime.render import Render
from meshreel.scene.frame import Frame, Pixels


@dataclass(frozen=True, eq=False)
class _Backed:
    """Lays a maker's transparent frames over the backplate, in this process, so that no worker needs its file."""

    maker: FrameMaker
    inputs: Inputs

    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]:
        inputs = self.inputs
        assert inputs.backplate
        numbers = [*(() if inputs.keys else inputs.extra_frames), *inputs.numbers[start:]]
        frames = self.maker.frames(start, journal, replace(finish, is_float=True))
        return over_backplate(inputs.backplate, numbers, frames, is_float=finish.is_float)

    def describe(self) -> dict[str, object]:
        return self.maker.describe()

    def fingerprint(self) -> str:
        return self.maker.fingerprint()


def backed(maker: FrameMaker, inputs: Inputs) -> FrameMaker:
    return _Backed(maker, inputs) if inputs.backplate else maker


def pictures(run: Render) -> Iterator[Pixels]:
    """What a model draws in this process, in 8 bits and without the lens."""
    return map(Frame.pixels, backed(run, run.inputs).frames())
