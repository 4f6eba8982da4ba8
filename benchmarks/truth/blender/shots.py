"""The shots. Each function fills an empty scene, all but its sun, and returns the subject's objects."""

import math
from collections.abc import Callable
from typing import Any

import bpy

from benchmarks.truth.blender.figures import Limb, dog, ostrich, person, walker
from benchmarks.truth.blender.materials import paint, replace_shaders
from benchmarks.truth.blender.props import KEYED, ball, box, camera, cloth, floor, key, lamp, pillar, sky
from benchmarks.truth.facts import SHOTS

WHITE = (0.8, 0.78, 0.72)
DARK = (0.04, 0.035, 0.04)
RED = (0.62, 0.06, 0.04)
BLUE = (0.05, 0.14, 0.45)
YELLOW = (0.8, 0.55, 0.06)
TEAL = (0.03, 0.38, 0.36)
BROWN = (0.3, 0.14, 0.05)
TAN = (0.55, 0.36, 0.18)
SKIN = (0.7, 0.42, 0.3)
WARM = (1.0, 0.72, 0.45)
COOL = (0.7, 0.82, 1.0)


def pair() -> list[Any]:
    _courtyard()
    camera([(-1.2, -5.2, 1.7), (0.3, -5.0, 1.5)], [(-0.3, 0, 0.9), (0.2, 0, 0.9)])
    return [walker(_man(), (-1.4, 0.3), 75, 1.3, -25), walker(_dalmatian(), (1.5, -0.9), -80, 1.2, 30, 1.5)]


def washing() -> list[Any]:
    _garden()
    wood = paint(BROWN, TAN, roughness=0.7)
    for x, y, height in ((-2.7, 0, 2.2), (0.5, 0, 2.2), (1.1, -0.4, 2.6)):
        pillar(wood, (x, y, 0), 0.04, height)
    box(wood, (-1.1, 0, 2.1), (3.2, 0.03, 0.03))
    camera([(-0.6, -5.4, 1.7), (0.0, -5.2, 1.75)], [(0, 0, 1.2), (0, 0, 1.2)])
    return [
        cloth(paint(WHITE, RED, "checks", 0.22, roughness=0.8), (-2.5, 0, 2.1), (1.3, 1.6), is_flag=False),
        cloth(paint(YELLOW, TEAL, "spots", 0.2, roughness=0.45), (-1.0, 0, 2.1), (1.3, 1.4), is_flag=False),
        cloth(paint(BLUE, WHITE, "stripes", 0.3, roughness=0.6), (1.1, -0.4, 2.55), (1.5, 1.0), is_flag=True),
    ]


def room() -> list[Any]:
    floor(paint(BROWN, TAN, "planks", 0.18, roughness=0.4), 9)
    wallpaper = paint((0.6, 0.58, 0.45), (0.42, 0.5, 0.42), "spots", 0.3, roughness=0.8)
    for side in (-1, 1):
        box(wallpaper, (3.3 * side, -1, 0), (0.1, 6.6, 2.9))
        box(wallpaper, (0, 3.2 * side - 1, 0), (6.5, 0.1, 2.9))
    box(paint(WHITE, roughness=0.9), (0, -1, 2.9), (6.7, 6.7, 0.1))
    wood = paint(BROWN, (0.18, 0.07, 0.03), size=0.12)
    box(wood, (1.7, 1.1, 0.72), (1.4, 0.8, 0.06))
    for x in (1.1, 2.3):
        for y in (0.8, 1.4):
            pillar(wood, (x, y, 0), 0.04, 0.72)
    ball(paint(TEAL, WHITE, "stripes", 0.1, roughness=0.2), (1.6, 1.0, 0.96), 0.18)
    sofa = paint(RED, (0.35, 0.04, 0.04), "checks", 0.15, roughness=0.9)
    box(sofa, (-1.9, 1.5, 0), (1.8, 0.8, 0.45))
    box(sofa, (-1.9, 2.0, 0), (1.8, 0.22, 0.95))
    box(paint(BLUE, YELLOW, size=0.25), (0, 2.13, 1.4), (1.1, 0.04, 0.75))
    lamp("POINT", (-2.2, -0.6, 1.9), 90, WARM, shadow_soft_size=0.1)
    lamp("AREA", (0.9, -1.2, 2.8), 45, (1, 0.95, 0.9), (0.9, -1.1, 0), size=0.6)
    lamp("SPOT", (2.8, -0.4, 2.5), 130, COOL, (0.8, 1.2, 0.3), spot_size=1.1, spot_blend=0.4, shadow_soft_size=0.05)
    camera([(0.6, -3.8, 1.5), (0.1, -3.6, 1.5)], [(-0.3, 0.5, 1.0), (0, 0.5, 1.0)], (28, 28))
    return [walker(_woman(), (-0.9, 0.4), 65, 1.15, 20)]


def metal() -> list[Any]:
    _courtyard()
    gold = paint((0.95, 0.68, 0.25), roughness=0.22, metallic=1)
    steel = paint((0.75, 0.77, 0.8), (0.4, 0.42, 0.46), "stripes", 0.12, roughness=0.3, metallic=1)
    copper = paint((0.9, 0.5, 0.35), (0.35, 0.55, 0.45), size=0.15, roughness=0.35, metallic=1)
    chrome = ball(paint((0.9, 0.9, 0.9), roughness=0.08, metallic=1), (0, 0, 0), 0.35)
    for frame in KEYED:
        key(chrome, frame, location=(1.7 - 0.03 * frame, -0.3, 0.35), rotation_euler=(0, -0.03 * frame / 0.35, 0))
    camera([(0.9, -4.3, 1.4), (0.0, -4.4, 1.5)], [(0, 0, 0.9), (0, 0, 0.9)])
    return [walker(person(gold, steel, steel, copper, 1.2), (-1.1, 0.7), 45, 1.1, 30), chrome]


def unlit() -> list[Any]:
    _garden()
    camera([(1.0, -4.8, 1.5), (-0.3, -4.8, 1.7)], [(0.2, 0, 0.9), (-0.2, 0, 0.9)])
    subject = [walker(_woman(), (1.2, 0.3), -70, 1.3, 30), walker(_dalmatian(), (-1.5, -0.6), 70, 1.0, 0, 1.5)]
    replace_shaders("Emission", {})
    return subject


def overcast() -> list[Any]:
    _courtyard()
    sky((0.6, 0.62, 0.66), (1.15, 1.18, 1.25), (0.55, 0.57, 0.6))
    camera([(1.8, -4.4, 1.3), (1.0, -4.4, 1.4)], [(0.6, 0, 0.9), (0, 0, 0.9)])
    return [walker(_woman(), (0.9, 0.6), -50, 1.3, -20), walker(_dalmatian(), (0.2, -0.5), -75, 1.3, 0, 1.5)]


def toon() -> list[Any]:
    _garden()
    camera([(-0.8, -4.5, 1.5), (0.2, -4.4, 1.5)], [(-0.4, 0, 0.95), (0.2, 0, 0.95)])
    hero = person(paint(YELLOW, RED, "stripes", 0.2), paint(BLUE), paint(SKIN), paint(RED), 1.15)
    subject = [
        walker(hero, (-1.0, 0.2), 60, 1.2, 25),
        walker(dog(paint(TAN), paint(BROWN)), (1.6, 0), -50, 0.9, 0, 1.4),
    ]
    replace_shaders("BsdfToon", {"Size": 0.85, "Smooth": 0.02})
    bpy.context.scene.render.use_freestyle = True
    lines = bpy.context.view_layer.freestyle_settings.linesets[0]
    lines.linestyle = bpy.data.linestyles.new("Ink")
    lines.linestyle.thickness = 1.6
    return subject


def zoom() -> list[Any]:
    _courtyard()
    camera([(1.5, -6.5, 1.6), (1.5, -6.5, 1.6)], [(0, 0, 1.0), (0.1, -0.3, 1.2)], (30, 85))
    return [walker(_man(), (-0.4, 0.5), 25, 1.0, 15)]


def cut() -> list[Any]:
    _garden()
    first = SHOTS["cut"].cuts[0]
    camera([(-1.5, -5.5, 1.8), (-0.9, -5.4, 1.8)], [(-0.3, 0, 0.9), (0, 0, 0.9)], frames=KEYED[:first])
    camera([(3.0, -1.9, 1.3), (3.1, -1.6, 1.3)], [(0, 0, 1.0), (0.3, 0, 1.0)], frames=KEYED[first:])
    return [walker(_man(), (-1.0, 0.2), 80, 1.3), walker(_dalmatian(), (-0.9, -0.8), 90, 1.4, 10, 1.5)]


def evening() -> list[Any]:
    floor(paint((0.55, 0.4, 0.24), (0.42, 0.28, 0.16), size=0.5, roughness=0.9))
    sky((0.75, 0.45, 0.28), (0.16, 0.22, 0.42), (0.6, 0.4, 0.4))
    rock = paint((0.45, 0.22, 0.12), (0.58, 0.38, 0.22), "stripes", 0.45, roughness=0.8)
    for x, y, radius in ((-3.2, 3.0, 1.0), (2.6, 2.2, 0.6), (4.5, 6.0, 1.7), (-1.8, -1.4, 0.25)):
        ball(rock, (x, y, 0.3 * radius), radius)
    box(paint(WHITE, TAN, "bricks", 0.25, roughness=0.8), (0.3, 4.5, 0), (3.0, 1.5, 2.2), 15)
    bpy.context.scene.view_settings.view_transform = "AgX"
    bpy.data.lights["Sun"].color = (1.0, 0.66, 0.38)
    bpy.data.lights["Sun"].energy = 5
    camera([(0.9, -5.2, 1.3), (-0.2, -5.0, 1.6)], [(0.3, 0, 1.0), (-0.2, 0, 1.0)])
    keeper = person(paint(TEAL, WHITE, "checks", 0.08), paint(TAN, BROWN), paint((0.3, 0.15, 0.09)), paint(WHITE), 1.35)
    bird = ostrich(paint(DARK, WHITE, "spots", 0.09, roughness=0.45), paint((0.7, 0.4, 0.38), TAN, "stripes", 0.07))
    return [walker(keeper, (1.6, 0.6), -65, 1.1, 20), walker(bird, (-0.1, -0.3), -95, 1.4, 35, 1.1)]


def night() -> list[Any]:
    _courtyard()
    sky((0.02, 0.025, 0.05), (0.012, 0.018, 0.045), (0.035, 0.035, 0.05))
    pillar(paint(DARK), (1.9, -0.4, 0), 0.05, 2.6)
    lamp("POINT", (1.6, -0.7, 2.7), 260, WARM, shadow_soft_size=0.1)
    lamp("SPOT", (-3.5, -2.5, 3.2), 450, COOL, (-0.5, 0.8, 0.5), spot_size=1.0, spot_blend=0.5, shadow_soft_size=0.08)
    camera([(-0.5, -5.0, 1.5), (0.4, -4.8, 1.5)], [(-0.3, 0, 1.0), (0.3, 0, 1.0)])
    return [walker(_man(), (-0.9, 0.3), 70, 1.3, 10)]


def _man() -> list[Limb]:
    return person(paint(RED, WHITE, "stripes", 0.11), paint(BLUE, TEAL, size=0.08), paint(SKIN), paint(DARK), 1.1)


def _woman() -> list[Limb]:
    return person(paint(YELLOW, RED, "spots", 0.08), paint(TEAL, WHITE, "checks", 0.1), paint(SKIN), paint(BROWN))


def _dalmatian() -> list[Limb]:
    return dog(paint(WHITE, BROWN, "spots", 0.1, roughness=0.4), paint(BROWN))


def _courtyard() -> None:
    floor(paint((0.42, 0.38, 0.32), (0.3, 0.28, 0.26), "tiles", 0.6, roughness=0.7))
    _fair_sky()
    box(paint((0.45, 0.16, 0.09), (0.55, 0.3, 0.18), "bricks", 0.22, roughness=0.85), (-1.5, 4.2, 0), (11, 0.4, 2.0))
    stone = paint((0.62, 0.58, 0.5), (0.45, 0.43, 0.4), roughness=0.6)
    for x in (-3.4, -1.2, 1.0, 3.2):
        pillar(stone, (x, 2.0, 0), 0.2, 2.6)
        box(stone, (x, 2.0, 2.6), (0.55, 0.55, 0.15))
    box(paint(TAN, BROWN, "stripes", 0.16, roughness=0.6), (2.6, 0.8, 0), (0.7, 0.7, 0.7), 25)
    ball(paint(TEAL, YELLOW, "checks", 0.2), (-2.5, -0.6, 0.25), 0.25)


def _garden() -> None:
    floor(paint((0.12, 0.26, 0.05), (0.3, 0.36, 0.1), size=0.35, roughness=0.9))
    _fair_sky()
    leaves = paint((0.04, 0.16, 0.04), (0.16, 0.32, 0.07), size=0.18, roughness=0.7)
    bark = paint(BROWN, DARK, size=0.1, roughness=0.9)
    for x, y in ((-3.6, 3.2), (2.9, 2.4), (6.0, 7.0), (-6.5, 1.5)):
        pillar(bark, (x, y, 0), 0.14, 1.9)
        ball(leaves, (x, y, 2.5), 0.9)
    fence = paint(WHITE, roughness=0.6)
    for post in range(-9, 10):
        box(fence, (0.55 * post, 4.0, 0), (0.14, 0.04, 1.0 + 0.08 * math.cos(post)))
    box(fence, (0, 4.05, 0.65), (10, 0.04, 0.1))
    box(paint((0.5, 0.2, 0.1), TAN, "bricks", 0.25, roughness=0.85), (-0.5, 8, 0), (4, 3, 2.6), -12)


def _fair_sky() -> None:
    sky((0.48, 0.58, 0.72), (0.14, 0.26, 0.55), (0.7, 0.7, 0.72))


BUILDERS: dict[str, Callable[[], list[Any]]] = {
    "pair": pair,
    "cloth": washing,
    "room": room,
    "metal": metal,
    "unlit": unlit,
    "overcast": overcast,
    "toon": toon,
    "zoom": zoom,
    "cut": cut,
    "evening": evening,
    "night": night,
}
