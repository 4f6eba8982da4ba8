"""The quick way through a large frame. Away from edges, where the keys are and what they weigh changes smoothly.

So that is found only at the corners of small blocks, and a pixel is left with nothing to do but sample the keys.
"""

from typing import TypeAlias

import warp as wp

from meshreel.animation.painted.maps import WeightedKey, sample_cubic
from meshreel.geometry.kernels import Array, Image, empty, kernel, launch

BLOCK = 4
# The second differences of a node's positions, in pixels, and of its weights. Between nodes the error is an eighth.
MOST_BEND, MOST_WEIGHT_BEND = 0.3, 0.06

_Gains: TypeAlias = wp.types.matrix((2, 4), float)  # type: ignore[valid-type]


@wp.struct
class Node:
    keys: int  # a bit for each of the two nearest that shows it; 0 if it is near an edge, or needs others
    positions: wp.vec4  # in those
    gains: _Gains  # for each of the two: its weight times its tone, and its weight


def gather_blocks(nodes: Array, keys: Array, cubic: float, albedo: Image) -> Array:
    """Fills in the smooth blocks, and says which those are."""
    smooth, blocks = (empty(nodes.shape, wp.bool, nodes.device) for _ in range(2))
    launch(_find_smooth_nodes, nodes.shape, nodes.device, nodes, smooth)
    launch(_gather_blocks, nodes.shape, nodes.device, nodes, smooth, keys, cubic, blocks, albedo)
    return blocks


@wp.func
def is_in_block(blocks: wp.array2d[wp.bool], x: int, y: int) -> bool:
    return blocks.shape[0] > 0 and blocks[y // BLOCK, x // BLOCK]


@wp.func
def _is_straight(before: Node, node: Node, after: Node) -> bool:
    bend = wp.max(wp.abs(before.positions + after.positions - 2.0 * node.positions))
    weight_bend = wp.abs(before.gains[0, 3] + after.gains[0, 3] - 2.0 * node.gains[0, 3])
    return before.keys == node.keys and after.keys == node.keys and bend < MOST_BEND and weight_bend < MOST_WEIGHT_BEND


@kernel
def _find_smooth_nodes(nodes: wp.array2d[Node], smooth: wp.array2d[wp.bool]) -> None:
    y, x = wp.tid()
    node = nodes[y, x]
    smooth[y, x] = (
        node.keys != 0
        and wp.min(wp.min(x, y), wp.min(nodes.shape[1] - 1 - x, nodes.shape[0] - 1 - y)) > 0
        and _is_straight(nodes[y, x - 1], node, nodes[y, x + 1])
        and _is_straight(nodes[y - 1, x], node, nodes[y + 1, x])
    )


@kernel
def _gather_blocks(
    nodes: wp.array2d[Node],
    smooth: wp.array2d[wp.bool],
    keys: wp.array[WeightedKey],
    cubic: float,
    blocks: wp.array2d[wp.bool],
    albedo: Image,
) -> None:
    y, x = wp.tid()
    blocks[y, x] = smooth[y, x] and smooth[y, x + 1] and smooth[y + 1, x] and smooth[y + 1, x + 1]
    if not blocks[y, x]:
        return
    first = keys[0].maps.albedo
    second = keys[wp.min(1, keys.shape[0] - 1)].maps.albedo
    a = nodes[y, x]
    b = nodes[y, x + 1]
    c = nodes[y + 1, x]
    d = nodes[y + 1, x + 1]
    for index in range(int(0), BLOCK * BLOCK):  # not unrolled
        across = float(index % BLOCK) / float(BLOCK)
        down = float(index // BLOCK) / float(BLOCK)
        at = wp.lerp(wp.lerp(a.positions, b.positions, across), wp.lerp(c.positions, d.positions, across), down)
        gains = wp.lerp(wp.lerp(a.gains, b.gains, across), wp.lerp(c.gains, d.gains, across), down)
        colour = wp.vec4(0.0)
        if a.keys & 1 != 0:
            colour += wp.cw_mul(gains[0], sample_cubic(first, wp.vec2(at[0], at[1]), cubic))
        if a.keys & 2 != 0:
            colour += wp.cw_mul(gains[1], sample_cubic(second, wp.vec2(at[2], at[3]), cubic))
        albedo[BLOCK * y + index // BLOCK, BLOCK * x + index % BLOCK] = wp.max(colour, wp.vec4(0.0))
