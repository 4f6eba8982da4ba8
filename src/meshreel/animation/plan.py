"""The plan of a render: plain data, made once from the geometry alone, and sent to every worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from meshreel.animation.canvas import Canvas
from meshreel.config.resolve import Config
from meshreel.progress import Progress, counted, silent
from meshreel.scene.shot import Shot


@dataclass(frozen=True)
class Plan:
    canvas: Canvas
    # For each frame that is asked for, its keyframes' weights. They sum to 1, or a frame shows no surface and has none.
    weights: Mapping[int, Mapping[int, float]] = field(default_factory=dict)

    def keyframes(self, numbers: Sequence[int]) -> list[int]:
        """Those that these frames need, in the order of their first use."""
        return list(dict.fromkeys(key for number in numbers for key in self.weights[number]))


def plan_shot(shot: Shot, config: Config, numbers: Sequence[int], progress: Progress = silent) -> Plan:
    """Keyframes are chosen over the whole shot, so that a range gives the same frames as the whole."""
    from meshreel.animation.keyframes import Keyframes

    canvas = Canvas.of(shot, config)
    if not (config.method.has_keyframes and config.preset.planner):
        return Plan(canvas)
    total = shot.frame_count + len(numbers)
    aspect = canvas.frame_size[0] / canvas.frame_size[1]
    keyframes = Keyframes(shot, aspect, config.preset.planner, lambda done: progress("Planning", done, total))
    weights = counted(keyframes.weights(numbers), "Planning", total, progress, shot.frame_count)
    return Plan(canvas, dict(zip(numbers, weights, strict=True)))
