"""Thirty shots in the three groups of section 6.1 of the thesis, all made in code."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import meshreel
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.framing import aimed_camera, find_subject, fitting_distance, sample_times
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shapes import Shape, capsule, ellipsoid, join, lathe, torus

# The longest interval of frame consistency is 20.
FRAMES, FPS = 21, 24
GROUPS = ("occlusion and zoom", "deformation and light", "both")
# Degrees turned, and times closer, over the shot.
MOVES = {"orbit": (240, 1), "zoom": (0, 3), "sway": (40, 1), "spiral": (150, 2)}


def _prop(shape: Shape, move: Callable[[Floats, float], Floats] = lambda vertices, _: vertices) -> Scene:
    objects = (SceneObject("Prop", shape.faces, len(shape.vertices)),)
    return Scene("prop", objects, lambda time: (move(shape.vertices, time), np.ones(1, bool)), 1.0)


def _vase() -> Scene:
    along = np.linspace(0, 1, 30)
    return _prop(lathe(np.r_[0, 0.3 + 0.15 * np.sin(7 * along), 0], np.r_[0, 1.2 * along, 1.2]))


def _bounce(vertices: Floats, time: float) -> Floats:
    height = math.sin(math.pi * time) ** 2
    squash = 0.75 + 0.35 * height
    return vertices * [squash**-0.5, squash, squash**-0.5] + [0, squash + 0.6 * height, 0]


def _wriggle(vertices: Floats, time: float) -> Floats:
    return vertices + np.outer(0.22 * np.sin(3 * vertices[:, 1] - 2 * math.pi * time), [1, 0, 0])


def _twist(vertices: Floats, time: float) -> Floats:
    (x, y, z), angle = vertices.T, 0.7 * math.sin(2 * math.pi * time) * vertices[:, 1]
    return np.stack([x * np.cos(angle) + z * np.sin(angle), y, z * np.cos(angle) - x * np.sin(angle)], axis=1)


SUBJECTS: dict[str, Callable[[], Scene]] = {
    "bear": lambda: meshreel.load_scene("example:walk"),
    "flag": lambda: meshreel.load_scene("example:cloth"),
    "teapot": lambda: replace(meshreel.load_scene("example:turntable"), duration=0.0),
    "vase": _vase,
    "ring": lambda: _prop(torus(1, 0.45)),
    "crate": lambda: _prop(ellipsoid([1, 0.8, 0.9], squareness=8, sides=48)),
    "snowman": lambda: _prop(join([ellipsoid([r] * 3).moved([0, y, 0]) for r, y in ((1, 0), (0.7, 1.4), (0.5, 2.4))])),
    "ball": lambda: _prop(ellipsoid([1, 1, 1]), _bounce),
    "worm": lambda: _prop(capsule([0, 0, 0], [0, 1.6, 0], 0.4, 0.3, sides=24), _wriggle),
    "pillar": lambda: _prop(ellipsoid([0.6, 1, 0.6], squareness=5, sides=48), _twist),
}


@dataclass(frozen=True)
class Case:
    group: str
    subject: str
    move: str
    words: str  # for the pocket model
    sentence: str  # for a model that reads English

    @property
    def name(self) -> str:
        return f"{self.subject}-{self.move}-{self.words.split()[0]}"

    def scene(self) -> Scene:
        """The shot's length is the clip's, so that its camera does not loop."""
        scene, seconds, (turn, zoom) = SUBJECTS[self.subject](), FRAMES / FPS, MOVES[self.move]
        subject = find_subject(scene.pose, sample_times(min(seconds, scene.duration), len(scene.faces)))
        azimuth, elevation = subject.best_angles
        distance = fitting_distance(subject.points - subject.centre, np.linspace(0, 2 * math.pi, 24), elevation, 1)

        def camera(time: float) -> Camera:
            share = time / seconds
            return aimed_camera(subject.centre, azimuth + math.radians(turn * share), elevation, distance / zoom**share)

        def motion(time: float) -> tuple[Floats, np.ndarray]:
            return scene.motion(scene.clip_time(time))

        return replace(scene, name=self.name, motion=motion, duration=seconds, cameras={"Camera": camera}, fps=FPS)


_ROWS = {
    GROUPS[0]: [
        ("teapot", "orbit", "giraffe in a desert", "a hand-painted porcelain teapot"),
        ("crate", "zoom", "brick in the sky", "a block of old red bricks"),
        ("bear", "orbit", "tiger in snow", "a toy bear in a knitted jumper"),
        ("vase", "zoom", "marble blue", "a Ming vase with blue dragons"),
        ("ring", "orbit", "lava at night", "a doughnut with sprinkles"),
        ("snowman", "zoom", "stone in a forest", "a cairn of carved stones in a forest"),
        ("crate", "orbit", "wood", "a wooden treasure chest"),
        ("bear", "zoom", "leopard in a forest", "a patchwork teddy bear"),
        ("snowman", "orbit", "camouflage in a desert", "a snowman with a scarf"),
        ("teapot", "zoom", "rust in snow", "a rusty iron kettle"),
    ],
    GROUPS[1]: [
        ("bear", "sway", "fur in snow", "a shaggy brown bear in snow"),
        ("teapot", "sway", "gold", "a polished gold teapot"),
        ("flag", "sway", "chrome in the sky", "a flag of silver foil"),
        ("ball", "sway", "pink fur", "a fluffy pink pom-pom"),
        ("worm", "sway", "ice at night", "a glass worm, backlit"),
        ("pillar", "sway", "gold at night", "a twisting brass column"),
        ("snowman", "sway", "white fur in a forest", "a yeti with long white fur"),
        ("ring", "sway", "chrome", "a chrome ring"),
        ("worm", "sway", "green fur in a desert", "a hairy caterpillar"),
        ("ball", "sway", "marble red", "a ball of fire"),
    ],
    GROUPS[2]: [
        ("bear", "spiral", "orange fur at night", "a lion cub with a mane"),
        ("vase", "orbit", "gold in a desert", "an engraved golden urn"),
        ("ball", "zoom", "blue fur in snow", "a furry blue monster"),
        ("bear", "orbit", "chrome in the sky", "a chrome robot"),
        ("worm", "orbit", "purple fur", "a feather boa"),
        ("teapot", "spiral", "ice in a forest", "a teapot carved from ice"),
        ("flag", "zoom", "gold in the sky", "a flag of golden silk"),
        ("pillar", "spiral", "marble green", "a polished jade pillar"),
        ("ring", "spiral", "brown fur in snow", "a wreath of pine branches"),
        ("crate", "orbit", "ice at night", "a block of amber"),
    ],
}
# The groups take turns, so that any first few cover all three.
CASES = [Case(group, *_ROWS[group][index]) for index in range(10) for group in GROUPS]
QUICK = 6
