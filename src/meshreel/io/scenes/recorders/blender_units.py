"""Blender's measures of light, which its exporters also write. It needs no `bpy`."""

import math

import numpy as np
from numpy.typing import NDArray

_XYZ_TO_RGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])


def strength_of(kind: str, watts: float, metres: float) -> float:
    """Irradiance over pi, one metre away. Blender's lamps fade by its own unit of length, which is `metres` long."""
    if kind == "sun":
        return watts / math.pi
    solid_angle = math.pi if kind == "area" else 4 * math.pi
    return watts / solid_angle / math.pi * metres**2


def blackbody(kelvin: float) -> NDArray[np.float64]:  # [3]
    """Linear RGB of luminance 1, by Krystek's (1985) fit of the Planckian locus."""
    t = min(max(kelvin, 800), 12000)
    u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t**2) / (1 + 8.42420235e-4 * t + 7.08145163e-7 * t**2)
    v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t**2) / (1 - 2.89741816e-5 * t + 1.61456053e-7 * t**2)
    colour = np.maximum(_XYZ_TO_RGB @ [3 * u, 2 * v, 4 - u - 10 * v], 0)
    return colour / (_LUMINANCE @ colour)
