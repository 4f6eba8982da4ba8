"""The table of methods. Their functions go by name, so that options can be checked without importing torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    name: str
    function: str  # takes a `StageTwo` and frame numbers, and yields the frames
    needs_look: bool = True
    has_keyframes: bool = False  # where the preset has a planner
    has_independent_frames: bool = True  # so that it can render a range, resume, or run on a farm
    # For the estimate: "denoise" runs the last part of the schedule on each drawn frame, and "whole" all of it.
    steps: str = "none"
    attends_to_others: bool = False
    needs_latents: bool = False  # so that no closed model can run it
    closed_function: str | None = None  # where a closed model needs another


METHODS = {
    method.name: method
    for method in (
        Method(
            "feature-texture",
            "meshreel.animation.key_source:feature_texture_frames",
            has_keyframes=True,
            steps="denoise",
            attends_to_others=True,
        ),
        Method(
            "generative-rendering",
            "meshreel.animation.baselines.generative_rendering:generative_rendering_frames",
            needs_look=False,
            has_independent_frames=False,
            steps="whole",
            attends_to_others=True,
            needs_latents=True,
        ),
        Method("static-texture", "meshreel.animation.baselines.static_texture:static_texture_frames"),
        Method(
            "per-frame",
            "meshreel.animation.baselines.per_frame:per_frame_frames",
            needs_look=False,
            steps="whole",
            closed_function="meshreel.animation.redrawn_keys:closed_per_frame",
        ),
    )
}
