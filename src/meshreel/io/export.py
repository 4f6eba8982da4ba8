"""`meshreel export`: a look as an asset for other programs."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.io.encoders import png_bytes
from meshreel.io.files import check_not_input, replacing
from meshreel.io.inputs import Looks, PathLike, read_looks
from meshreel.io.scenes.gltf.baking import portable_rig
from meshreel.io.scenes.gltf.writer import BARE, Paint, Picture, glb_bytes
from meshreel.io.scenes.load import load_scene
from meshreel.scene.arrays import Ints
from meshreel.scene.matching import assign_faces
from meshreel.scene.names import distinct, listing
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shot import frame_rate
from meshreel.texturing.look import Look

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Sheet:
    """A picture, and the faces that lie on it."""

    name: str
    look: Look
    pixels: NDArray[np.uint8]
    rows: Ints  # among all the scene's faces
    uvs: NDArray[np.float32]  # [rows, 3, 2]
    is_atlas: bool

    def png(self) -> bytes:
        return png_bytes(self.pixels, json.dumps(_record(self.look)))


def export(scene: Scene | PathLike, look: Looks, path: PathLike, *, uvs: Literal["atlas", "own"] = "atlas") -> Path:
    """Write the animated scene as `.glb`, textured by any looks, or one look's texture as `.png`, to mend by hand.

    With `uvs="own"`, each material whose UVs do not overlap gets a picture in those UVs. Several such `.png` files
    are named after their materials, and the first is returned.
    """
    if uvs not in ("atlas", "own"):
        raise MeshreelError(f"--uvs must be atlas or own, not {uvs!r}.")
    loaded = scene if isinstance(scene, Scene) else load_scene(scene)
    looks = read_looks(look, loaded)
    path = Path(path)
    ending = path.suffix.lower()
    if ending not in (".glb", ".png") or (ending == ".png" and len(looks) != 1):
        raise MeshreelError(f"Cannot write {path}: end it in .glb, or in .png for the texture of one look.")
    inputs = [*loaded.files, *(Path(look.name) for look in looks)]
    check_not_input(path, inputs)
    sheets = _atlas_sheets(loaded.objects, looks)
    if uvs == "own":
        sheets = [sheet for whole in sheets for sheet in _in_own_uvs(loaded.objects, whole)]
    if ending == ".glb":
        files = {path: _glb(loaded, looks, sheets)}
    else:
        files = _pngs(path, [sheet for sheet in sheets if sheet.is_atlas == (uvs == "atlas")])
    for file in files:
        check_not_input(file, inputs)
    for file, data in files.items():
        with replacing(file) as partial:
            partial.write_bytes(data)
    return next(iter(files))


def _record(look: Look) -> dict[str, object]:
    return {"prompt": look.prompt, "seed": look.provenance.seed}


def _atlas_sheets(objects: Sequence[SceneObject], looks: Sequence[Look]) -> list[_Sheet]:
    sheets = []
    for index, faces in enumerate(assign_faces(objects, [look.objects for look in looks]) if looks else ()):
        rows = np.flatnonzero(faces >= 0)
        look = looks[index]
        sheets.append(_Sheet(f"Look {index + 1}", look, look.texture, rows, look.atlas.uvs[faces[rows]], True))
    return sheets


def _atlas_of(sheet: _Sheet, objects: Sequence[SceneObject]) -> Atlas:
    """With every face of the scene."""
    uvs = np.zeros((sum(len(o.faces) for o in objects), 3, 2), np.float32)
    uvs[sheet.rows] = sheet.uvs
    return Atlas(uvs, (sheet.pixels.shape[1], sheet.pixels.shape[0]))


def _in_own_uvs(objects: Sequence[SceneObject], whole: _Sheet) -> list[_Sheet]:
    """One for each texture set, and the atlas for what is left."""
    from meshreel.geometry.tensors import to_bytes
    from meshreel.texturing.own_uvs import texture_sets
    from meshreel.texturing.patches import Patch

    atlas = _atlas_of(whole, objects)
    sheets = []
    is_left = whole.uvs.any((1, 2))
    for found in texture_sets(objects, atlas):
        patch = replace(Patch.cut(atlas, whole.pixels, found.rows), faces=np.arange(len(found.rows)))
        pixels = to_bytes(patch.resampled(found.layout))
        sheets.append(_Sheet(found.name, whole.look, pixels, found.rows, found.layout.uvs, False))
        is_left &= ~np.isin(whole.rows, found.rows)
    if not is_left.any():
        return sheets
    owners = np.searchsorted(np.cumsum([len(o.faces) for o in objects]), whole.rows[is_left], side="right")
    names = [objects[index].name for index in np.unique(owners).tolist()]
    log.warning("Left in the look's atlas, as their own UVs overlap, repeat or are missing: %s.", listing(names))
    return [*sheets, replace(whole, rows=whole.rows[is_left], uvs=whole.uvs[is_left])]


def _pngs(path: Path, sheets: list[_Sheet]) -> dict[Path, bytes]:
    if not sheets:
        raise MeshreelError("No material has UVs that give each face its own place. Unwrap one, or leave out --uvs.")
    if len(sheets) == 1:
        return {path: sheets[0].png()}
    names = distinct(re.sub(r"\W+", "-", sheet.name).strip("-").lower()[:60] for sheet in sheets)
    files = {path.with_stem(f"{path.stem}-{name}"): sheet.png() for name, sheet in zip(names, sheets, strict=True)}
    log.info("One picture for each material: %s.", listing([file.name for file in files]))
    return files


def _glb(scene: Scene, looks: Sequence[Look], sheets: list[_Sheet]) -> bytes:
    sheets = [_with_alpha(sheet, scene.objects) for sheet in sheets]
    starts = np.cumsum([len(o.faces) for o in scene.objects])
    uvs = np.zeros((starts[-1], 3, 2), np.float32)
    numbers = np.full(starts[-1], BARE)
    for number, sheet in enumerate(sheets):
        uvs[sheet.rows] = sheet.uvs
        numbers[sheet.rows] = number
    is_seen = [not (o.is_holdout or o.is_shadow_catcher) for o in scene.objects]
    objects = list(compress(scene.objects, is_seen))
    paints = list(compress(map(Paint, np.split(uvs, starts[:-1]), np.split(numbers, starts[:-1])), is_seen))
    bare = [o.name for o, paint in zip(objects, paints, strict=True) if (paint.pictures == BARE).all()]
    if looks and bare:
        log.warning("No look fits %s, which is written without a texture.", listing(bare))
    if looks and scene.remeshed:
        log.warning("glTF has no polygons that change, so such a mesh is written as one frame's, bent to the others.")
    rig = portable_rig(scene, float(frame_rate(scene)))
    rig = replace(rig, meshes=list(compress(rig.meshes, is_seen)))
    pictures = [
        Picture(sheet.name, sheet.png(), _takes_light(sheet.look), has_alpha=sheet.pixels.shape[2] == 4)
        for sheet in sheets
    ]
    clip = next(iter(scene.playing), "Animation")
    return glb_bytes(objects, rig, paints, pictures, clip, {"looks": list(map(_record, looks))})


def _takes_light(look: Look) -> bool:
    return look.lights is not None and not look.lights.is_flat


def _with_alpha(sheet: _Sheet, objects: Sequence[SceneObject]) -> _Sheet:
    """glTF takes a cut-out from the base colour's picture."""
    if not any(o.has_cutouts for o in objects):
        return sheet
    from meshreel.geometry.tensors import to_bytes
    from meshreel.texturing.own_texture import own_opacity, regions_of

    cut = [region.rows for region in regions_of(objects) if region.material.cutout]
    if not (cut and np.isin(np.concatenate(cut), sheet.rows).any()):
        return sheet
    return replace(sheet, pixels=np.dstack([sheet.pixels, to_bytes(own_opacity(objects, _atlas_of(sheet, objects)))]))
