"""Measures of a video against its geometry. A blurred or frozen video is steady too, so report them together."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from meshreel.evaluation.rays import coordinates_at_infinity
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import bake_map, find_texels
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import alpha_of, dilate, from_bytes
from meshreel.io.video import Pixels
from meshreel.scene.shot import Shot

# Frames this many apart count as far.
FAR = 10
# Background counts from this share of the picture's height away from the subject.
CLEARANCE = 1 / 12


@dataclass(frozen=True)
class Metrics:
    """Colours run from 0 to 1. None where a clip is too short or shows nothing to measure."""

    uv_mse: float | None = None  # mean squared change over the texels that neighbouring frames both see
    drift: float | None = None  # the same, between frames that are FAR apart
    background_flicker: float | None = None  # mean squared change of the distant background between neighbours
    sharpness: float | None = None  # root mean square image gradient inside the silhouette
    static_distance: float | None = None  # root mean square of the residual: the frame minus the static render
    residual_uv_mse: float | None = None
    residual_drift: float | None = None


@dataclass(frozen=True, eq=False)
class _Frame:
    image: Tensor  # [3, H, W]
    gbuffer: GBuffer


def measure(
    frames: Iterable[Pixels],
    shot: Shot,
    atlas: Atlas,
    static: Iterable[Pixels] | None = None,
    numbers: Sequence[int] | None = None,
) -> Metrics:
    """`frames` and their `static` renders are the shot's `numbers`, or else its frames from the first on."""
    texels = find_texels(torch.tensor(atlas.uvs), atlas.size).points
    squares: dict[str, list[float]] = defaultdict(list)
    past: deque[Tensor] = deque(maxlen=FAR)
    previous = None
    plains = iter(() if static is None else static)
    for frame in _with_gbuffers(frames, shot, numbers):
        plain = next(plains, None)
        residual = frame.image - (torch.nan if plain is None else from_bytes(plain[..., :3], CPU))
        bake = bake_map(frame.gbuffer, texels)
        baked = torch.full((len(texels), 6), torch.nan)
        baked.index_copy_(0, bake.texels, bake(torch.cat([frame.image, residual])))
        for name, gap in (("uv_mse", 1), ("drift", FAR)):
            if len(past) >= gap:
                colour, rest = (baked - past[-gap]).square().split(3, dim=1)
                squares[name].append(float(colour.nanmean()))
                squares[f"residual_{name}"].append(float(rest.nanmean()))
        if previous:
            squares["background_flicker"].append(float(_background_change(frame, previous).square().nanmean()))
        squares["sharpness"].append(float(_squared_gradient(frame)))
        squares["static_distance"].append(float(residual[:, alpha_of(frame.gbuffer)[0] == 1].square().mean()))
        past.append(baked)
        previous = frame
    means = {name: float(np.nanmean(values)) for name, values in squares.items() if not np.isnan(values).all()}
    return Metrics(**{n: mean**0.5 if n in ("sharpness", "static_distance") else mean for n, mean in means.items()})


def flicker_maps(frames: Iterable[Pixels], shot: Shot, numbers: Sequence[int]) -> Iterator[Tensor]:  # [H, W] each
    """How much each pixel's surface, or piece of the distance, has changed since the frame before. 0 where unknown."""
    previous = None
    for frame in _with_gbuffers(frames, shot, numbers):
        previous = previous or frame
        change, fragments = _background_change(frame, previous).nan_to_num(), fragments_of(frame.gbuffer)
        bake = bake_map(previous.gbuffer, fragments.points)
        before, known = torch.zeros(len(fragments.points), 3), torch.zeros(len(fragments.points), 1)
        before[bake.texels], known[bake.texels] = bake(previous.image), 1
        whole = fragments.resolve(known) == 1
        yield torch.where(whole, frame.image - fragments.resolve(before), change).square().mean(0).sqrt()
        previous = frame


def _with_gbuffers(frames: Iterable[Pixels], shot: Shot, numbers: Sequence[int] | None) -> Iterator[_Frame]:
    for number, pixels in zip(numbers or itertools.count(), frames, strict=False):
        yield _Frame(from_bytes(pixels[..., :3], CPU), rasterise(shot.viewpoint(number), pixels.shape[1::-1]))


def _squared_gradient(frame: _Frame) -> Tensor:
    image, inside = frame.image, dilate(1 - alpha_of(frame.gbuffer), 1)[0, :-1, :-1] == 0
    return (image.diff(dim=1)[:, :, :-1].square() + image.diff(dim=2)[:, :-1].square())[:, inside].mean()


def _background_change(frame: _Frame, previous: _Frame) -> Tensor:  # [3, H, W], NaN near the subject
    """The camera's turn is taken out, so a background that is fixed to the world does not count as changing."""
    near, near_before = (dilate(alpha_of(f.gbuffer), round(CLEARANCE * f.gbuffer.size[1])) for f in (frame, previous))
    coordinates = coordinates_at_infinity(frame.gbuffer.camera, frame.gbuffer.size, previous.gbuffer.camera)
    before = sample_at(torch.cat([previous.image, near_before]), coordinates.clamp(0, 1))
    known = ((coordinates > 0) & (coordinates < 1)).all(2) & (near[0] == 0) & (before[3] == 0)
    return torch.where(known, frame.image - before[:3], torch.nan)
