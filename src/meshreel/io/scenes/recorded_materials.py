"""Reads the materials of a recording. `recorders.recording.Surface` describes their JSON."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import CONFINED, note_beside, read_beside
from meshreel.io.scenes.recorders.recording import Json
from meshreel.scene.materials import ImageFile, Material, Opacity, Texture, TextureMapping

# Between UVs from the bottom left and UVs from the top left, either way.
_FLIP = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])


class MaterialReader:
    def __init__(self, source: Path, array: Callable[[Json], NDArray[Any]]) -> None:
        self._source = source
        self._array = array
        self._files: dict[str | int, ImageFile] = {}
        self.uncut: dict[str, None] = {}  # the names of materials whose opacity only their nodes know

    def material(self, material: Json) -> Material:
        colour = tuple(material.get("colour", Material.colour))
        if "opacity" in material.get("untraced", ()):
            self.uncut[material["name"]] = None
        if "refusal" in material:  # it counts only if the scene's own colours are asked for
            return Material(material["name"], colour, Texture(ImageFile(_refuse, material["refusal"])))
        return Material(
            name=material["name"],
            colour=colour,
            texture=self._texture(material.get("texture")),
            uses_vertex_colours=material.get("uses_vertex_colours", False),
            emission=tuple(material.get("emission", Material.emission)),
            emission_texture=self._texture(material.get("emission_texture")),
            needs_baking="colour" in material.get("untraced", ()),
            opacity=self._opacity(material.get("opacity", {})),
        )

    def file(self, file: Json | str) -> ImageFile:
        """From a path, or from an array of the file's bytes."""
        key = file if isinstance(file, str) else file["file"]
        if key not in self._files:
            if isinstance(file, str):
                note_beside(self._source, file)
                read = partial(read_beside, self._source, kind="texture", confined=CONFINED.get())
                self._files[key] = ImageFile(read, file)
            else:
                self._files[key] = ImageFile(partial(_contents, self._array(file)), key)
        return self._files[key]

    def _texture(self, texture: Json | None) -> Texture | None:
        if not (texture and texture["file"]):
            return None
        transform = _FLIP @ np.nan_to_num([*texture.get("transform", np.eye(2, 3)), [0, 0, 1]]) @ _FLIP
        along_u, along_v = texture.get("wrap", TextureMapping.wrap)
        mapping = TextureMapping(texture.get("uv_set", ""), tuple(transform[:2].ravel().tolist()), (along_u, along_v))
        return Texture(self.file(texture["file"]), mapping, texture.get("is_nearest", False))

    def _opacity(self, opacity: Json) -> Opacity | None:
        if not (texture := self._texture(opacity.get("texture"))):
            return None
        curve = bytes.fromhex(opacity["curve"]) if "curve" in opacity else Opacity.curve
        return Opacity(texture, opacity["channel"], curve, opacity.get("cutoff"))


def _refuse(message: str) -> bytes:
    raise MeshreelError(message)


def _contents(array: NDArray[Any], _: object) -> bytes:
    return array.tobytes()
