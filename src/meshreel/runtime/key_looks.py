"""`look --keys`: a new look from painted keys, or paint-overs baked into a saved one."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from meshreel.animation.painted.bake import bake_background, bake_keys, key_densities
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Provenance
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import first_at_full_size, layout_areas, unwrap_faces
from meshreel.geometry.bake import fill_index, find_texels, texel_positions
from meshreel.geometry.probes import Probes
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.runtime.keys import KeyRender
from meshreel.runtime.render import Render
from meshreel.scene.holdouts import as_source
from meshreel.scene.matching import matching_faces
from meshreel.scene.scene import Pose, Viewpoint
from meshreel.scene.shot import Shot
from meshreel.texturing.look import Look, Trajectory

# A texture has at most this many times a key's pixels, within these bounds.
KEY_AREAS, FEWEST_TEXELS, MOST_TEXELS = 6, 4e6, 12e6
MOST_SOURCES = 8
KEYS = "keys"  # in place of a model's name


def look_from_keys(run: Render, keys: KeyRender) -> Look:
    """With a prompt, the model paints what they do not show. Without, that takes the nearest painted colour."""
    shot, painted = run.inputs.shot, keys.painted()
    pose = _whole_pose(shot, keys.numbers)
    densities = TEXELS_PER_PIXEL * key_densities(painted, keys.numbers)
    if np.isinf(densities).any():
        raise MeshreelError("No key shows any surface, so there is nothing to make a look of.")
    most_texels = np.clip(KEY_AREAS * keys.size[0] * keys.size[1], FEWEST_TEXELS, MOST_TEXELS)
    atlas = unwrap_faces(pose, np.repeat(densities, [len(o.faces) for o in pose.objects]), most_texels, run.progress)
    texels = find_texels(torch.from_numpy(atlas.uvs), atlas.size)
    colours = bake_keys(painted, keys.numbers, Probes(texels.points.faces.int().numpy(), texels.points.weights.numpy()))
    is_known = colours[:, 3] > 0.5
    if not is_known.any():
        raise MeshreelError(
            "The keys are transparent wherever there is surface, so there is nothing to make a look of."
        )
    donors = fill_index(texels, torch.from_numpy(is_known), texel_positions(texels, pose)).numpy()
    backdrop, environment = bake_background(painted, keys.numbers)
    sources = [shot.viewpoint(n) for n in keys.numbers[:: -(-len(keys.numbers) // MOST_SOURCES)]]
    look = Look(
        full_prompt=Prompt(run.inputs.prompt, "", 1, 1),
        provenance=Provenance(KEYS, None, KEYS, run.inputs.settings.preset, 0),
        atlas=atlas,
        texture=_to_bytes(colours[:, :3])[donors],
        backdrop=backdrop,
        sources=tuple(Viewpoint(as_source(s.pose), s.camera.with_aspect(keys.size[0] / keys.size[1])) for s in sources),
        trajectory=Trajectory.none(),
        sides=("",) * len(sources),
        face_regions=np.zeros(len(atlas.uvs), np.uint8),
        environment=environment,
        lights=keys.analysis.shading,
    )
    if not run.inputs.prompt:
        return look
    from meshreel.texturing.painting import Painter
    from meshreel.texturing.revising import complete_texture

    known = np.zeros(donors.shape, bool)
    known.flat[texels.cells.numpy()] = is_known
    painter = Painter(run.model, run.config, run.progress)
    return replace(look, texture=run.model.recover(lambda: complete_texture(painter, shot, look, known)))


def with_paint_overs(run: Render, keys: KeyRender) -> Look:
    """Texels that were not painted keep their values."""
    assert keys.under
    (look,) = run.inputs.looks
    painted = keys.painted_over(keys.under.frames(len(run.inputs.numbers)))
    own = matching_faces(run.inputs.shot.scene.objects, look.objects)
    in_scene = np.full(len(look.atlas.uvs), -1, np.int32)
    in_scene[own[own >= 0]] = np.flatnonzero(own >= 0)
    texels = find_texels(torch.from_numpy(look.atlas.uvs), look.atlas.size)
    probes = Probes(in_scene[texels.points.faces.numpy()], texels.points.weights.numpy())
    paint = np.zeros((len(probes), 4), np.float32)
    paint[probes.faces >= 0] = bake_keys(painted, keys.numbers, probes[probes.faces >= 0])
    # The gaps between charts take the nearest chart's paint.
    every = torch.ones(len(probes), dtype=torch.bool)
    paint = paint[fill_index(texels, every, texel_positions(texels, look.sources[0].pose)).numpy()]
    texture = _to_bytes(look.texture / 255 * (1 - paint[..., 3:]) + paint[..., :3] * paint[..., 3:])
    if not look.has_latents:
        return replace(look, texture=texture)
    from meshreel.texturing.adoption import adopted
    from meshreel.texturing.painting import Painter
    from meshreel.texturing.revising import replace_texture

    painter = Painter(run.model, run.config, run.progress)
    return run.model.recover(lambda: replace_texture(painter, adopted(painter, look), texture))


def _whole_pose(shot: Shot, numbers: list[int]) -> Pose:
    """Each object as it is where it is largest, so that none is laid out hidden or shrunk."""
    poses = [viewpoint.pose for viewpoint in (shot.viewpoint(numbers[0]), *shot.spread(9), *shot.references())]
    areas = np.stack([layout_areas(replace(pose, shown=np.ones_like(pose.shown))) for pose in poses])
    best = first_at_full_size(areas)
    parts = {index: poses[index].object_vertices for index in set(best.tolist())}
    vertices = np.concatenate([parts[index][number] for number, index in enumerate(best.tolist())])
    return Pose(poses[0].objects, vertices, np.ones(len(best), bool))


def _to_bytes(colours: NDArray[np.floating]) -> NDArray[np.uint8]:
    return (255 * colours).round().astype(np.uint8)
