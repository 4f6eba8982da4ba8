"""Painted keys become a video."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.animation.backdrop import NOTHING, Surroundings
from meshreel.animation.finishing import Finisher
from meshreel.animation.painted.composite import Bands, composite
from meshreel.animation.painted.contours import face_owners, find_edges
from meshreel.animation.painted.holes import fill_holes
from meshreel.animation.painted.keys import Key, make_key
from meshreel.animation.painted.maps import Constants, FrameMaps, LitFrame, WeightedKey
from meshreel.animation.painted.paintings import Painting, read_painting
from meshreel.animation.painted.plan import KeyPlan, Share
from meshreel.animation.painted.propagation import propagate
from meshreel.animation.painted.sky import sky_homography
from meshreel.config.finish import PLAIN, Finish
from meshreel.config.painting import PaintConfig
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import Array, Size, struct, upload
from meshreel.geometry.lighting import Illuminator, Lighting
from meshreel.geometry.threads import map_frames
from meshreel.scene.camera import Camera
from meshreel.scene.frame import Frame
from meshreel.scene.ground import Ground
from meshreel.scene.shot import Shot

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False, kw_only=True)
class PaintedShot:
    shot: Shot
    size: Size
    device: str
    plan: KeyPlan
    picture: Callable[[int], Pixels]  # a key's, [H, W, 4] at `size`
    key_light: Illuminator | None  # divided out of the keys
    frame_light: Illuminator | None  # multiplied into the frames
    sky_turns: bool = True  # the background is fixed to the world, and not to the picture
    ground: Ground | None = None  # a generated one, under paint-overs
    config: PaintConfig = PaintConfig()

    @property
    def surroundings(self) -> Surroundings:
        return Surroundings(self.sky_turns, self.ground)


def render(
    painted: PaintedShot, numbers: Sequence[int], under: Pixels | Iterable[Frame] | None = None, finish: Finish = PLAIN
) -> Iterator[Frame]:
    """`under` is one picture in place of the painted background, or frames to paint over, whose passes are kept."""
    keys = Keys(painted)
    is_paint_over = under is not None and not isinstance(under, np.ndarray)
    with_sky = under is None or is_paint_over
    finisher = Finisher(painted.shot, replace(finish, passes=frozenset()) if is_paint_over else finish, painted.device)
    surroundings = painted.surroundings if with_sky else NOTHING

    def finished(colour: NDArray[Any], lit: LitFrame, lighting: Lighting | None, below: Frame) -> Frame:
        made = finisher(colour, lit.gbuffer, lighting, surroundings)
        return replace(made, passes=below.passes) if is_paint_over else made

    def own_frame(number: int, picture: Pixels, below: Frame) -> Frame:
        colour = finisher.as_wanted(np.ascontiguousarray(picture[..., : below.colour.shape[2]]))
        if not finisher.needs_gbuffer:
            return Frame(colour, below.passes)
        return finished(colour, *keys.lit(number, painted.frame_light, with_shadow=finisher.needs_shadow), below)

    def frame(number: int, shares: dict[Key, Share], below: Frame) -> Frame:
        lit, lighting = keys.lit(number, painted.frame_light, with_shadow=finisher.needs_shadow)
        if lighting and not with_sky:
            lit.maps.shadow = lighting.shadow
        weighted = keys.weighted(lit.gbuffer.camera, [(key.maps, key.camera, share) for key, share in shares.items()])
        bands = _bands(lit, list(shares))
        are_opaque = all(key.is_opaque for key in shares)
        in_blocks = are_opaque and math.prod(painted.size) >= painted.config.blocks_from
        albedo = propagate(lit, weighted, bands.rim, with_sky=with_sky, in_blocks=in_blocks)
        if not is_paint_over:
            fill_holes(lit, albedo, with_sky=with_sky, across_objects=are_opaque)
        return finished(composite(lit, albedo, weighted, bands, below.colour), lit, lighting, below)

    def task(number: int, below: Frame) -> Callable[[], Frame]:
        """It is made in the calling thread, which prepares the keys."""
        shares = painted.plan.shares(number)
        is_own = shares[0].key == number and with_sky and painted.frame_light is painted.key_light
        if is_own and (picture := keys.picture(number))[..., 3].min() == 255:
            return lambda: own_frame(number, picture, below)
        ready = keys.prepared(shares)
        return lambda: frame(number, ready, below)

    if under is None:
        under = np.zeros((1, 1, 3), np.uint8)
    if isinstance(under, np.ndarray):
        under = itertools.repeat(Frame(finisher.as_wanted(under)), len(numbers))
    tasks = itertools.starmap(task, zip(numbers, under, strict=True))
    return map_frames(lambda work: work(), tasks, finisher.load(painted.size))


class Keys:
    """Prepares keys as they are asked for, and keeps only those of the last frame."""

    def __init__(self, painted: PaintedShot) -> None:
        self._painted = painted
        self._owners = face_owners(painted.shot.scene.pose(0), painted.device)
        self._config = struct(Constants, **{name: getattr(painted.config, name) for name in Constants.vars})  # type: ignore[attr-defined]
        self._ready: dict[int, Key] = {}
        self.picture = lru_cache(4)(painted.picture)
        self._painting = lru_cache(3)(self._read)

    def prepared(self, shares: Sequence[Share]) -> dict[Key, Share]:
        self._ready = {share.key: self._ready[share.key] for share in shares if share.key in self._ready}
        for number in sorted({share.key for share in shares} - self._ready.keys()):
            self._ready[number] = self.prepare(number)
        return {self._ready[share.key]: share for share in shares}

    def prepare(self, number: int) -> Key:
        previous, following = self._painted.plan.neighbours(number)
        paintings = {key: self._painting(key) for key in (previous, number, following) if key is not None}
        neighbours = []
        for key in (previous, following):
            other = paintings[number if key is None else key]
            share = Share(number, 0.0 if key is None else 1.0, True, (0.0, 0.0))
            neighbours.append((other.maps, other.frame.gbuffer.camera, share))
        return make_key(paintings[number], self.weighted(paintings[number].frame.gbuffer.camera, neighbours))

    def lit_frame(self, number: int, light: Illuminator | None) -> LitFrame:
        return self.lit(number, light)[0]

    def lit(
        self, number: int, light: Illuminator | None, *, with_shadow: bool = False
    ) -> tuple[LitFrame, Lighting | None]:
        painted = self._painted
        gbuffer = rasterise(painted.shot.viewpoint(number), painted.size, painted.device)
        edges = find_edges(gbuffer, self._owners)
        maps = self.blank_maps()
        maps.raster = gbuffer.raster
        maps.edges = edges.cells
        lighting = light.shade(gbuffer, with_shadow=with_shadow) if light else None
        if lighting:
            maps.diffuse = lighting.diffuse
            maps.specular = lighting.specular
        return LitFrame(gbuffer, edges, maps), lighting

    def blank_maps(self) -> Any:
        return struct(FrameMaps, owners=self._owners, config=self._config)

    def weighted(self, camera: Camera, keys: Sequence[tuple[Any, Camera, Share]]) -> Array:
        """The array does not keep their maps alive."""
        painted = self._painted
        rows = [
            struct(
                WeightedKey,
                maps=maps,
                weight=share.weight,
                is_nearest=share.is_nearest,
                tone_shares=wp.vec2(share.tone_shares),
                sky=wp.mat33(sky_homography(camera, theirs if painted.sky_turns else camera, painted.size)),
            )
            for maps, theirs, share in keys
        ]
        return wp.array(rows, WeightedKey, device=painted.device)

    def _read(self, number: int) -> Painting:
        return read_painting(self.lit_frame(number, self._painted.key_light), self.picture(number))


def _bands(frame: LitFrame, keys: Sequence[Key]) -> Any:
    device = frame.gbuffer.device
    outlines = np.max([key.strokes.outlines for key in keys], axis=0)
    config = frame.maps.config
    rim = frame.edges.nearest(
        math.ceil(1 + max(config.rim + outlines.max(), 1.2 * config.loose * frame.gbuffer.size[1]))
    )
    bands = struct(Bands, rim=rim, outlines=upload(outlines, float, device))
    if reach := max(key.strokes.reach for key in keys):
        stroked = np.any([key.strokes.stroked for key in keys], axis=0)
        bands.strokes = frame.edges.nearest(reach, upload(stroked, wp.bool, device))
    return bands
