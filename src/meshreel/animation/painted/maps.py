"""What kernels know of a frame and of a key, and how a point of the one is found in the other.

Colours are premultiplied, and are powers of light, so that light multiplies them: see `SRGB_POWER`.
"""

from dataclasses import dataclass
from typing import Any

import warp as wp

from meshreel.animation.painted.contours import Edges, owner_of, sample_of
from meshreel.geometry.anchors import locate
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.kernels import Image, rgb, rgba
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, face_of, follower_of, interpolate
from meshreel.geometry.surfels import DISTANT


@wp.struct
class Constants:
    """A `PaintConfig`, for kernels."""

    cubic: float
    like_light: float
    sharp_light: float
    enough: float
    rim: float
    spill: float
    made_up: float
    loose: float
    slack: float
    most_slide: float
    carried: float
    faint: float
    drawn: float


@wp.struct
class FrameMaps:
    raster: Raster
    owners: wp.array[int]  # [F]
    diffuse: Image  # empty without light
    specular: Image  # likewise
    shadow: Image  # what shadow catchers lay on a background that is not painted; or empty
    edges: Image
    config: Constants


@dataclass(frozen=True, eq=False)
class LitFrame:
    gbuffer: GBuffer
    edges: Edges
    maps: Any  # FrameMaps


@wp.struct
class Guide:
    """What lies under one pixel of a key."""

    depth: float
    tolerance: float  # how far its own surface may be from that depth within a pixel
    light: float
    confidence: float  # negative if it is right only where the frame has an edge too
    distance: float  # from the nearest edge
    owner: int
    across_shadow: wp.vec2i  # beside the edge of a shadow, the offset to clear of it; else 0


@wp.struct
class Fringe:
    """What is painted along edges, and moves with them. In light, frame = colour + (1 - matte) * what is behind."""

    colour: Image
    mattes: Image  # the matte, the distance from the edge, the edge's owner, and whether anything is painted there


@wp.struct
class KeyMaps:
    raster: Raster  # without its samples
    albedo: Image
    guides: wp.array2d[Guide]
    outlines: wp.array[float]  # [owners]: their widths. An outlined rim is not made linear, which would thin its line
    rim: Fringe  # antialiasing, and outlines inside the silhouette
    strokes: Fringe  # past the silhouette; empty if there are none
    tones: wp.array3d[wp.vec4]  # [2, h, w]: the previous and the next key over this one, less 1, and the owner


@wp.struct
class WeightedKey:
    maps: KeyMaps
    weight: float
    is_nearest: bool  # the others count only where these fail
    tone_shares: wp.vec2
    sky: wp.mat33  # from the frame's pixels to its own, for the background


@wp.struct
class Point:
    """The surface at a pixel's centre."""

    position: wp.vec2
    face: int
    owner: int
    corners: wp.vec3i
    weights: wp.vec3
    offset: wp.vec2  # from the weights' point to the centre
    w: float
    area: float  # on the screen, for a unit of barycentric area; its sign is the side


@wp.struct
class Sighting:
    position: wp.vec2
    depth: float
    resolution: float  # the key's pixels to one of the frame's; negative if it saw the other side
    zoom: float  # likewise in length, if the surface faced both


@wp.func
def point_at(frame: FrameMaps, pixel: wp.vec2i) -> Point:
    raster = frame.raster
    sample = sample_of(raster, pixel)
    point = Point()
    point.position = wp.vec2(float(pixel[0]), float(pixel[1]))
    point.face = face_of(sample)
    point.owner = owner_of(frame.owners, sample)
    if point.face >= 0:
        point.corners = raster.faces[point.face]
        a = raster.screen[point.corners[0]]
        b = raster.screen[point.corners[1]]
        c = raster.screen[point.corners[2]]
        w = wp.vec3(a[3], b[3], c[3])
        centre = float(SUPERSAMPLING) * point.position + wp.vec2(0.5)
        areas = wp.cross(wp.vec3(a[0], b[0], c[0]) - centre[0] * w, wp.vec3(a[1], b[1], c[1]) - centre[1] * w)
        total = areas[0] + areas[1] + areas[2]
        point.weights = areas / total
        # The centre may lie off the face. Far off a sliver, or a face that is edge-on, its plane is no guide.
        depth = wp.dot(point.weights, wp.vec3(a[2], b[2], c[2]))
        is_near = wp.abs(depth - depth_of(sample)) < 0.01 * wp.abs(depth) or wp.min(point.weights) >= 0.0
        if not (is_near and wp.min(point.weights) > -1.0) or follower_of(raster, point.face) >= 0:
            point.weights = barycentrics(raster, point.face, SUPERSAMPLING * pixel[0], SUPERSAMPLING * pixel[1])
            point.offset = wp.vec2(0.25)
        point.w = wp.dot(point.weights, w)
        point.area = wp.dot(wp.vec3(a[0], a[1], a[3]), wp.cross(wp.vec3(b[0], b[1], b[3]), wp.vec3(c[0], c[1], c[3])))
    return point


@wp.func
def project(frame: FrameMaps, point: Point, key: WeightedKey) -> Sighting:
    """Whether the key sees it there is for its guides to say. Behind the key's camera, it is far off the picture."""
    seen = Sighting()
    seen.position = wp.vec2(-9.0)
    if point.face < 0:
        ray = key.sky * wp.vec3(point.position[0], point.position[1], 1.0)
        if ray[2] > 0.0:
            seen.position = wp.vec2(ray[0], ray[1]) / ray[2]
        seen.depth = DISTANT
        seen.resolution = 1.0
        seen.zoom = 1.0
        return seen
    screens = key.maps.raster.screen
    screen = interpolate(screens, point.corners, point.weights)
    if follower_of(key.maps.raster, point.face) >= 0:
        spot = locate(key.maps.raster, point.face, point.weights)
        if not spot.is_there:
            return seen
        screen = interpolate(screens, key.maps.raster.faces[spot.face], spot.weights)
    if screen[3] > 0.0:
        inverse = 1.0 / screen[3]
        seen.position = (wp.vec2(screen[0], screen[1]) * inverse - wp.vec2(0.5)) / float(SUPERSAMPLING) + point.offset
        seen.depth = screen[2]
        a = screens[point.corners[0]]
        b = screens[point.corners[1]]
        c = screens[point.corners[2]]
        area = wp.dot(wp.vec3(a[0], a[1], a[3]), wp.cross(wp.vec3(b[0], b[1], b[3]), wp.vec3(c[0], c[1], c[3])))
        nearer = point.w * inverse
        seen.resolution = wp.where(point.area == 0.0, 1.0, area / point.area * nearer * nearer * nearer)
        seen.zoom = nearer * frame.raster.pixel_height / key.maps.raster.pixel_height
    return seen


@wp.func
def is_inside(position: wp.vec2, image: Image) -> bool:
    right = float(image.shape[1]) - 0.5
    bottom = float(image.shape[0]) - 0.5
    return position[0] > -0.5 and position[1] > -0.5 and position[0] < right and position[1] < bottom


@wp.func
def shows(guide: Guide, owner: int, depth: float, pixels: float) -> bool:
    """Whether a key's pixel shows the surface that has this depth so many `pixels` away."""
    return guide.owner == owner and wp.abs(guide.depth - depth) <= pixels * guide.tolerance


@wp.func
def cubic_weights(fraction: float, cubic: float) -> wp.vec4:
    rest = 1.0 - fraction
    first = cubic * fraction * rest * rest
    last = cubic * rest * fraction * fraction
    smooth = fraction * fraction * (3.0 - 2.0 * fraction)
    return wp.vec4(first, 1.0 - smooth - last, smooth - first, last)


@wp.func
def sample_cubic(image: Image, position: wp.vec2, cubic: float) -> wp.vec4:
    left = int(position[0] + 2.0) - 3
    top = int(position[1] + 2.0) - 3
    across = cubic_weights(position[0] - float(left + 1), cubic)
    down = cubic_weights(position[1] - float(top + 1), cubic)
    columns = wp.vec4i(left, left + 1, left + 2, left + 3)
    # With the maximum last, the compiler knows that no index counts from the end.
    columns = wp.max(wp.min(columns, wp.vec4i(image.shape[1] - 1)), wp.vec4i(0))
    total = wp.vec4(0.0)
    for tap in range(4):
        row = wp.max(wp.min(top + tap, image.shape[0] - 1), 0)
        line = across[0] * image[row, columns[0]] + across[1] * image[row, columns[1]]
        total += down[tap] * (line + across[2] * image[row, columns[2]] + across[3] * image[row, columns[3]])
    return total


@wp.func
def diffuse_at(frame: FrameMaps, pixel: wp.vec2i) -> wp.vec3:
    if frame.diffuse.shape[0] == 0:
        return wp.vec3(1.0)
    return rgb(frame.diffuse[pixel[1], pixel[0]])


@wp.func
def light_step(frame: FrameMaps, pixel: wp.vec2i, offset: wp.vec2i) -> float:
    """How much brighter the light is this `offset` to one side than to the other, as a share of their sum."""
    last = wp.vec2i(frame.diffuse.shape[1] - 1, frame.diffuse.shape[0] - 1)
    after = diffuse_at(frame, wp.min(wp.max(pixel + offset, wp.vec2i(0)), last))[1]
    before = diffuse_at(frame, wp.min(wp.max(pixel - offset, wp.vec2i(0)), last))[1]
    return (after - before) / (after + before)


@wp.func
def times(colour: wp.vec4, light: wp.vec3) -> wp.vec4:
    return rgba(wp.cw_mul(rgb(colour), light), colour[3])


@wp.func
def to_light(colour: wp.vec4) -> wp.vec4:
    """Nearly linear, in which the two sides of an edge mix."""
    return rgba(wp.cw_mul(rgb(colour), rgb(colour)) / wp.max(colour[3], 1e-6), colour[3])


@wp.func
def from_light(light: wp.vec4) -> wp.vec4:
    squares = wp.max(light * wp.max(light[3], 0.0), wp.vec4(0.0))
    return wp.vec4(wp.sqrt(squares[0]), wp.sqrt(squares[1]), wp.sqrt(squares[2]), wp.sqrt(squares[3]))


@wp.func
def lit_colour(frame: FrameMaps, albedo: Image, pixel: wp.vec2i) -> wp.vec4:
    colour = times(albedo[pixel[1], pixel[0]], diffuse_at(frame, pixel))
    if frame.specular.shape[0] > 0:
        highlight = frame.specular[pixel[1], pixel[0]] * (colour[3] * colour[3])
        for channel in range(3):
            colour[channel] = wp.sqrt(colour[channel] * colour[channel] + highlight[channel])
    return colour
