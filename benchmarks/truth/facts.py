"""What is known of each shot. Blender imports this too."""

from dataclasses import dataclass

SIZE = (480, 270)
FPS = 24
FRAMES = 25
SPACINGS = (6, 12, 24)
RELIT_FRAMES = range(6, 19, 6)
SHADOW_FRAME = 12
# Every object of the subject has a name that starts so.
SUBJECT = "Subject"


@dataclass(frozen=True)
class Sun:
    """The direction towards it in degrees, as `--light` takes it."""

    angle: float
    height: float


@dataclass(frozen=True)
class Facts:
    is_lit: bool = True
    held_out: bool = False
    sun: Sun | None = None
    relit: Sun | None = None
    cuts: tuple[int, ...] = ()  # the first frame after each


SHOTS = {
    "pair": Facts(sun=Sun(-55, 42), relit=Sun(60, 30)),
    "cloth": Facts(sun=Sun(48, 50), relit=Sun(-65, 35)),
    "room": Facts(),
    "metal": Facts(sun=Sun(75, 38)),
    "unlit": Facts(is_lit=False),
    "overcast": Facts(),
    "toon": Facts(sun=Sun(40, 45)),
    "zoom": Facts(sun=Sun(-110, 55)),
    "cut": Facts(held_out=True, sun=Sun(25, 58), cuts=(16,)),
    "evening": Facts(held_out=True, sun=Sun(-72, 16)),
    "night": Facts(held_out=True),
}
