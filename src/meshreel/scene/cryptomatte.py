"""The names and IDs of Cryptomatte (Friedman and Jones 2015), by version 1.2 of its specification."""

import json
from collections.abc import Sequence

import mmh3
import numpy as np

from meshreel.scene.arrays import Ints
from meshreel.scene.scene import SceneObject
from meshreel.scene.shading import material_groups

# A pixel lists this many IDs, by falling coverage. A layer of four channels holds two.
RANKS = 4
OBJECTS, MATERIALS = "CryptoObject", "CryptoMaterial"


def name_hash(name: str) -> int:
    """Its bits are those of the ID, a float32 that is never denormal, infinite or NaN."""
    bits = mmh3.hash(name.encode(errors="replace"), signed=False)
    exponent = bits >> 23 & 255
    return bits ^ 1 << 23 if exponent in (0, 255) else bits


def matte_groups(objects: Sequence[SceneObject]) -> dict[str, tuple[list[str], Ints]]:
    """For each kind of matte, its names, and each face's [F] number among them."""
    owners = np.repeat(np.arange(len(objects)), [len(o.faces) for o in objects])
    return {OBJECTS: ([o.name for o in objects], owners), MATERIALS: material_groups(objects)}


def channel_names(kind: str) -> list[str]:
    """An ID, and then its coverage, for each rank."""
    return [f"{kind}{layer:02}.{letter}" for layer in range(RANKS // 2) for letter in "RGBA"]


def matte_attributes(objects: Sequence[SceneObject]) -> dict[str, str]:
    """For the header of an EXR."""
    attributes: dict[str, str] = {}
    for kind, (names, _) in matte_groups(objects).items():
        key = f"{name_hash(kind):08x}"[:7]
        manifest = json.dumps(
            {name: f"{name_hash(name):08x}" for name in names}, ensure_ascii=False, separators=(",", ":")
        )
        fields = {"name": kind, "hash": "MurmurHash3_32", "conversion": "uint32_to_float32", "manifest": manifest}
        attributes |= {f"cryptomatte/{key}/{field}": value for field, value in fields.items()}
    return attributes
