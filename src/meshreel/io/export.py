"""`meshreel export`: a look as an asset for other programs."""

import json
import logging
from pathlib import Path

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.io.encoders import png_bytes
from meshreel.io.files import check_not_input, replacing
from meshreel.io.inputs import Looks, PathLike, read_looks
from meshreel.io.scenes.gltf.baking import portable_rig
from meshreel.io.scenes.gltf.writer import Paint, glb_bytes
from meshreel.io.scenes.load import load_scene
from meshreel.scene.matching import assign_faces
from meshreel.scene.names import listing
from meshreel.scene.scene import Scene
from meshreel.scene.shot import frame_rate

log = logging.getLogger(__name__)


def export(scene: Scene | PathLike, look: Looks, path: PathLike) -> Path:
    """Write the animated scene as `.glb`, textured by any looks, or one look's texture as `.png`, to mend by hand."""
    loaded, ending = scene if isinstance(scene, Scene) else load_scene(scene), Path(path).suffix.lower()
    looks = read_looks(look, loaded)
    if ending not in (".glb", ".png") or (ending == ".png" and len(looks) != 1):
        raise MeshreelError(f"Cannot write {path}: end it in .glb, or in .png for the texture of one look.")
    check_not_input(Path(path), [*loaded.files, *(Path(look.name) for look in looks)])
    records = [{"prompt": look.prompt, "seed": look.provenance.seed} for look in looks]
    with replacing(Path(path)) as partial:
        pngs = [png_bytes(look.texture, json.dumps(r)) for look, r in zip(looks, records, strict=True)]
        if ending == ".png":
            partial.write_bytes(pngs[0])
            return Path(path)
        paints: list[Paint | None] = [None] * len(loaded.objects)
        ends = np.cumsum([len(o.faces) for o in loaded.objects])[:-1]
        for image, faces in enumerate(assign_faces(loaded.objects, [look.objects for look in looks]) if looks else ()):
            for index, own in enumerate(np.split(faces, ends)):
                if own[0] >= 0:
                    paints[index] = Paint(looks[image].atlas.uvs[own], image)
        if bare := [o.name for o, paint in zip(loaded.objects, paints, strict=True) if looks and paint is None]:
            log.warning("No look fits %s, which is written without a texture.", listing(bare))
        rig, clip = portable_rig(loaded, float(frame_rate(loaded))), next(iter(loaded.playing), "Animation")
        takes_light = [look.lights is not None and not look.lights.is_flat for look in looks]
        partial.write_bytes(glb_bytes(loaded.objects, rig, paints, pngs, clip, {"looks": records}, takes_light))
    return Path(path)
