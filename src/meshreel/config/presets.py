"""The constants of each part of the method, and the presets that choose among them. Steps depend on the model too."""

import math
from dataclasses import dataclass, replace
from typing import Literal

# How far past the silhouette, as a share of the picture's side, a frame may show what the model drew there.
OVERHANG = 1 / 16
# Likewise, how far a source view keeps its own drawing while the views are made to share one background.
SOURCE_MARGIN = 1 / 32
# A plate changes in ways that the geometry does not tell, so its keyframes age. See `PlannerConfig.lifetime`.
PLATE_LIFETIME = 16.0


def overhang_radius(size: tuple[int, int]) -> int:  # pixels
    return max(2, round(OVERHANG * math.sqrt(size[0] * size[1])))


@dataclass(frozen=True)
class PlacementConfig:
    """Where the source views stand."""

    ring_views: int = 8
    close_views: bool = False  # two more, whether or not the shot comes close
    # Further views are chosen by "coverage" of the shot's surface, or by a change of "scale" as in the thesis.
    further_by: Literal["coverage", "scale"] = "coverage"


@dataclass(frozen=True)
class TexGenConfig:
    """Stage 1 as published."""

    # A view overwrites a texel only if it sees it this many times better, in area, than every earlier view.
    better: float = 1.5


@dataclass(frozen=True)
class MultiviewConfig:
    """Stage 1 with all views denoised together."""

    # Where in the schedule the views are synchronised through the texture, and the exponent of their weights there.
    # Earlier there is no pattern yet, and the last steps restore the detail that a VAE round trip blurs.
    # A lower exponent averages the views' patterns away, and later steps do not bring them back.
    synchronisations: tuple[tuple[float, float], ...] = ((0.3, 8.0), (0.55, 12.0), (0.75, 12.0))
    final_exponent: float = 12.0
    # The least level of noise from which a further view adds its detail to what is already painted.
    refine: float = 0.5
    # A further view starts to replace a texel that it sees this many times better, in area.
    better: float = 1.5


@dataclass(frozen=True)
class InjectionConfig:
    """How a frame is denoised under its source views."""

    most_sources: int = 3
    sources_per_keyframe: float = 0.5  # that all the keyframes of a layer may use between them
    most_for_layer: int = 32
    # Features that are magnified more than this no longer describe the frame's scale, and would only blur it.
    most_magnified: float = 1.4
    holds_background: bool = True  # beyond the overhang, so that what the model draws within it blends in

    def layer_sources(self, keyframes: int) -> int:
        """The most that a layer may use. Extracting a view's features costs nearly as much as a keyframe."""
        return min(max(2, round(self.sources_per_keyframe * keyframes)), self.most_for_layer)


@dataclass(frozen=True)
class PlannerConfig:
    """Which pictures of a layer are keyframes. Distances between them are in the units of the last four fields."""

    spacing: float = 1.5  # a picture this far from every keyframe becomes one
    # In fast motion the spacing widens, until a layer that fills the frame has one keyframe in this many frames.
    frames_per_keyframe: float = 16.0
    widest_spacing: float = 2.5
    least_reach: float = 0.0  # a keyframe counts for frames this far from it, however close the spacing
    most_blended: int = 4  # keyframes in one frame, for each layer
    fewest_keyframes: int = 3  # of a layer that moves at all
    most_layers: int = 8  # that get keyframes, the largest first. Copies count as one
    draws_set: bool = False  # even where its look was painted for this shot
    turn: float = 0.42  # of the visible surface, in radians, which an orbit of 26 degrees gives
    zoom: float = 0.3  # the logarithm of its change of scale
    turnover: float = 0.3  # the share of it that disappears
    lifetime: float = math.inf  # in frames


@dataclass(frozen=True)
class PropagationConfig:
    """How keyframes' residuals reach the frames between them. Colours run from 0 to 1."""

    coarsest: float = 1 / 8  # of the detail that a keyframe adds, as a share of its side
    most_tint: float = 0.1  # of that detail
    # Past the silhouette, changes of colour under `faint` are the VAE's, and from `drawn` on the model's own.
    faint: float = 0.03
    drawn: float = 0.1
    # Likewise for the matte: the share of the subject's colour in a pixel.
    faint_matte: float = 0.08
    drawn_matte: float = 0.25
    least_weight: float = 0.03  # surface that keyframes see with less in all takes its neighbours' residual
    least_overhang_weight: float = 0.05  # an overhang that they show with less fades away


@dataclass(frozen=True)
class Preset:
    name: str
    sampler: Literal["dpm-solver++", "ddim"] = "dpm-solver++"
    # Fixed to the surface and "white" at any scale; a noise "texture" as in eq. 5.3; or "independent" in each frame.
    noise: Literal["white", "texture", "independent"] = "white"
    draws_near_native_size: bool = True
    has_environment: bool = True  # without one, the first source view's backdrop stands behind every frame
    placement: PlacementConfig = PlacementConfig()
    texturing: MultiviewConfig | TexGenConfig = MultiviewConfig()
    injection: InjectionConfig = InjectionConfig()
    planner: PlannerConfig | None = PlannerConfig()  # without one, every frame is denoised and stands alone
    propagation: PropagationConfig = PropagationConfig()
    reuses_keyframes: bool = True  # those of earlier runs


def for_closed_model(preset: Preset) -> Preset:
    """Its views are drawn one after another, so one between two others must replace the band where those met."""
    return replace(preset, texturing=MultiviewConfig(better=1.2))


PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "draft",
            placement=PlacementConfig(ring_views=4),
            planner=PlannerConfig(spacing=2.0, frames_per_keyframe=24.0, widest_spacing=3.2, fewest_keyframes=2),
        ),
        Preset("standard"),
        Preset(
            "high",
            placement=PlacementConfig(close_views=True),
            injection=InjectionConfig(sources_per_keyframe=3.0),
            planner=PlannerConfig(
                spacing=0.02, frames_per_keyframe=0.25, least_reach=0.9, most_blended=10, most_layers=32, draws_set=True
            ),
        ),
        Preset(
            "thesis",
            sampler="ddim",
            noise="texture",
            draws_near_native_size=False,
            has_environment=False,
            placement=PlacementConfig(close_views=True, further_by="scale"),
            texturing=TexGenConfig(),
            injection=InjectionConfig(most_magnified=math.inf, holds_background=False),
            planner=None,
        ),
    )
}
