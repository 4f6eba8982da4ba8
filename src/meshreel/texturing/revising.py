"""Changes to a finished look: further views, a repainted part, a mended texture, or the rest of a painted one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.fragments import render_texture
from meshreel.geometry.kernels import kernel_device
from meshreel.geometry.tensors import alpha_of, from_bytes, to_bytes
from meshreel.geometry.texture import bind_pixels
from meshreel.progress import silent
from meshreel.scene.arrays import Bools, Ints
from meshreel.scene.matching import matching_faces
from meshreel.scene.names import listing
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Pose, Viewpoint
from meshreel.scene.shot import Shot
from meshreel.texturing.environment import paint_environment
from meshreel.texturing.growing_texture import GrowingTexture
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.inpainting import Inpainter, LatentInpainter
from meshreel.texturing.look import EVERY_REGION, Look
from meshreel.texturing.painting import Painter
from meshreel.texturing.patches import Patch, Pixels, box_around, pack, texel_areas
from meshreel.texturing.placement import Views, lay_out, place_all
from meshreel.texturing.redrawing import Redrawer
from meshreel.texturing.sheets import source_picture
from meshreel.texturing.source_views import SourceViews
from meshreel.texturing.stage_one import regional_prompt
from meshreel.texturing.surface_painting import (
    Painted,
    Source,
    Tally,
    one_text,
    paint_further,
    paint_surfaces,
    sources_of,
    view_of,
    with_latents_matched,
    with_sources,
)
from meshreel.texturing.surfaces import Surface, face_starts, find_surfaces, objects_of, surfaces_of, views_of
from meshreel.texturing.turnaround import MOST_VIEWS

# A part with fewer texels than this gets new ones when it is repainted.
FEWEST_TEXELS = 16


def extend_look(painter: Painter, look: Look, shot: Shot) -> Look:
    """With further views for what the shot shows."""
    if look.is_painted:
        raise MeshreelError(
            f"{look.name} was made from keys, so it has no views to add to.\n"
            "Paint a key of the new shot too, and run `meshreel look --keys` again."
        )
    look = _with_further_views(painter, look, shot)
    return replace(look, environment=paint_environment(painter.model, look, shot, painter.config, painter.progress))


def _with_further_views(painter: Painter, look: Look, shot: Shot) -> Look:
    surfaces = surfaces_of(look, shot)
    earlier = [views_of(surface, look) for surface in surfaces]
    known = [[look.sources[view] for view in views] for views in earlier]
    placed = place_all(surfaces, painter.config, known, limits.SOURCE_VIEWS - len(look.sources))
    painted = []
    if new := [index for index, views in enumerate(earlier) if not views]:
        painted = paint_surfaces(painter, look.full_prompt, [surfaces[i] for i in new], [placed[i] for i in new])
    old = [
        (surface, numbers, views)
        for surface, numbers, views in zip(surfaces, earlier, placed, strict=True)
        if numbers and views
    ]
    tally = Tally(painter.progress, "More views", sum(len(views) for *_, views in old))
    for surface, numbers, views in old:
        painted.append(_extend(replace(painter, progress=tally.share(len(views))), look, surface, numbers, views))
    if old:
        tally.end()
    if not (painted := [own for own in painted if own.sources]):
        return look
    longer = with_sources(look, [*sources_of(look), *(source for own in painted for source in own.sources)])
    longer = _repacked(
        longer, [own.patch for own in painted], look.source_faces, [surface.faces for surface in surfaces]
    )
    return with_latents_matched(painter, longer, len(look.sources))


def _extend(painter: Painter, look: Look, surface: Surface, earlier: Sequence[int], views: Views) -> Painted:
    model, prompt = painter.model, one_text(look.full_prompt, surface.region)
    known = [look.sources[view] for view in earlier]
    atlas = lay_out(surface, _usual_density(look, surface), [*known, *views.further], model.native_size, silent)
    base = Patch.cut(look.atlas, look.texture, surface.faces).resampled(atlas)
    growing = GrowingTexture(atlas, painter.texturing.better, model.geometry_device, base)
    owns = surface.owns
    for viewpoint in known:
        growing.count(view_of(painter, viewpoint, owns, 0))
    given = painter, prompt, growing, views.further_side, from_bytes(look.backdrop, model.geometry_device), len(earlier)
    inpainter: Inpainter
    if isinstance(model, Illustrator):
        inpainter = Redrawer(*given, model=model, first=source_picture(look, earlier[:MOST_VIEWS]))
    else:
        inpainter = LatentInpainter(*given, first=SourceViews(model, look, prompt).view(earlier[0]))
    sources = paint_further(inpainter, surface, views.further)
    texture = to_bytes(growing.finished(surface.layout_pose))
    return Painted(Patch(surface.faces, atlas.uvs[surface.faces], texture), sources, None)


def _usual_density(look: Look, surface: Surface) -> float:
    """Texels per unit of length: the median over the surface's area."""
    pose = surface.layout_pose
    a, b, c = pose.vertices[pose.all_faces[surface.faces].T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    squares = texel_areas(look.atlas, surface.faces) / np.maximum(areas, 1e-30)
    return math.sqrt(np.quantile(squares, 0.5, weights=areas, method="inverted_cdf"))


def _repacked(look: Look, patches: Sequence[Patch], twins: Ints, groups: Sequence[Ints] = ()) -> Look:
    """With these patches for their faces. The others keep their texels, cut out by `groups` if that saves any."""
    is_kept = twins == np.arange(len(twins))
    for patch in patches:
        is_kept[patch.faces] = False
    labels = np.zeros(len(twins), int)
    for number, faces in enumerate(groups, 1):
        labels[faces] = number
    is_kept &= look.atlas.uvs.any((1, 2))

    def cut(labels: Ints) -> list[Patch]:
        kept = (np.flatnonzero(is_kept & (labels == label)) for label in np.unique(labels[is_kept]))
        return [Patch.cut(look.atlas, look.texture, faces) for faces in kept]

    kept = min(cut(0 * labels), cut(labels), key=lambda cuts: sum(patch.texture.size for patch in cuts))
    atlas, texture = pack([*kept, *patches], len(twins))
    return replace(look, atlas=Atlas(atlas.uvs[twins], atlas.size), texture=texture)


def repaint_parts(painter: Painter, look: Look, shot: Shot) -> Look:
    """The faces that --part names are painted anew in its words. Every other texel keeps its value."""
    regions, texts, is_named = _reworded(look, shot, painter.config.parts)
    prompt = replace(look.full_prompt, regional_texts=texts[1:])
    # Whatever is not named gets a region of its own, so that it joins no surface that is.
    surfaces, twins = find_surfaces(shot, look.objects, np.where(is_named, regions + len(texts), 0).astype(np.uint8))
    surfaces = [replace(surface, region=surface.region - len(texts)) for surface in surfaces if surface.region]
    is_painted = np.isin(twins, np.concatenate([np.zeros(0, int), *(surface.faces for surface in surfaces)]))
    if (missed := is_named & ~is_painted & look.atlas.uvs.any((1, 2))).any() or not surfaces:
        names = [look.objects[index].name for index in np.unique(objects_of(look.objects, np.flatnonzero(missed)))]
        raise MeshreelError(f"The shot never shows {listing(names) or 'that part'}. Repaint it in a shot that does.")
    kept = [] if look.is_painted else _kept_sources(look, is_named, texts)
    placed = place_all(surfaces, painter.config, room=limits.SOURCE_VIEWS - len(kept))
    drawing = replace(painter.config.prompt, regional_texts=texts[1:])
    painted = paint_surfaces(painter, drawing, surfaces, placed)
    revised = _with_patches(look, [own.patch for own in painted], is_named, twins)
    revised = replace(revised, full_prompt=prompt, face_regions=regions)
    if look.is_painted:
        return revised
    revised = with_sources(revised, [*kept, *(source for own in painted for source in own.sources)])
    return with_latents_matched(painter, revised, len(kept), is_named)


def _reworded(look: Look, shot: Shot, parts: Mapping[str, str]) -> tuple[NDArray[np.uint8], tuple[str, ...], Bools]:
    """Each face's region, the texts that are still in use, and the faces that `parts` names."""
    new_texts, labels = label_faces(shot.scene.objects, parts)
    faces = matching_faces(shot.scene.objects, look.objects)
    named = np.zeros(len(look.face_regions), int)
    np.maximum.at(named, faces[faces >= 0], labels[faces >= 0])
    if not named.any():
        raise MeshreelError(f"{look.name} has nothing of {listing(list(parts))}, so there is nothing to repaint.")
    words = [*look.full_prompt.texts, *new_texts]
    numbers = np.where(named > 0, named + len(look.full_prompt.texts) - 1, look.face_regions)
    texts = (look.prompt, *dict.fromkeys(words[number] for number in np.unique(numbers) if number))
    if len(texts) - 1 > limits.PARTS:
        raise MeshreelError(f"{look.name} would have {len(texts) - 1} parts, over the limit of {limits.PARTS}.")
    regions = [texts.index(text, 1) if number and text in texts[1:] else 0 for number, text in enumerate(words)]
    return np.array(regions, np.uint8)[numbers], texts, named > 0


def _kept_sources(look: Look, is_named: Bools, texts: Sequence[str]) -> list[Source]:
    """Without the views that painted nothing else. Those of a copy that is worded apart pass to another copy."""
    left = np.flatnonzero(~is_named & is_named[look.source_faces])[::-1]
    olds, heirs = (objects_of(look.objects, faces).tolist() for faces in (look.source_faces[left], left))
    heir_of = dict(zip(zip(look.face_regions[left].tolist(), olds, strict=True), heirs, strict=True))
    counts, kept = np.diff(face_starts(look.objects)), []
    poses: dict[tuple[Pose, int], Pose] = {}
    for source in sources_of(look):
        pose, region = source.viewpoint.pose, source.region
        moves = {old: heir for (own, old), heir in heir_of.items() if own == region and pose.shown[old]}
        if moves:
            pose = poses.setdefault((pose, region), _handed_over(pose, moves))
        is_own = np.repeat(pose.shown, counts) & ((look.face_regions == region) | (region == EVERY_REGION))
        if (is_own & ~is_named).any():
            region = texts.index(look.full_prompt.texts[region], 1) if region > 0 else region
            kept.append(replace(source, viewpoint=replace(source.viewpoint, pose=pose), region=region))
    return kept


def _handed_over(pose: Pose, heirs: Mapping[int, int]) -> Pose:
    order = np.arange(len(pose.objects))
    for old, heir in heirs.items():
        order[[old, heir]] = order[[heir, old]]
    vertices = pose.object_vertices
    return Pose(pose.objects, np.concatenate([vertices[index] for index in order]), pose.shown[order])


def _with_patches(look: Look, patches: Sequence[Patch], is_named: Bools, twins: Ints) -> Look:
    """In their faces' own texels, unless those are shared in another way now, or are too few."""
    shared = look.source_faces
    compared = is_named & look.atlas.uvs.any((1, 2))
    is_same = np.array_equal(shared[compared], twins[compared]) and not is_named[shared[~is_named]].any()
    if is_same and all(texel_areas(look.atlas, patch.faces).sum() >= FEWEST_TEXELS for patch in patches):
        texture = look.texture
        own = Atlas(look.atlas.uvs * (shared == np.arange(len(shared)))[:, None, None], look.atlas.size)
        for patch in patches:
            texture = patch.pasted(own, texture)
        return replace(look, texture=texture)
    return _repacked(look, patches, np.where(is_named, twins, np.arange(len(twins))))


def replace_texture(painter: Painter, old: Look, texture: Pixels) -> Look:
    """Each source view's clean latents change by as much as its encoded render does."""
    look = replace(old, atlas=Atlas(old.atlas.uvs, (texture.shape[1], texture.shape[0])), texture=texture)
    if not old.has_latents:
        return look
    model = painter.denoiser
    clean = old.trajectory.clean.copy()
    device = kernel_device(str(model.geometry_device))
    bound = [bind_pixels([own.texture], old.atlas.uvs, device) for own in (old, look)]
    backdrop = from_bytes(old.backdrop, model.geometry_device)
    for number, source in enumerate(old.sources):
        (gbuffer,) = painter.rasterise([source])
        renders = torch.stack([render_texture(gbuffer, textures) for textures in bound])
        if not torch.equal(*renders):
            before, after = model.encode((renders + (1 - alpha_of(gbuffer)) * backdrop).to(model.device))
            clean[:, number] = clean[:, number] + (after - before).cpu().numpy()
    return replace(look, trajectory=replace(old.trajectory, clean=clean))


def complete_texture(painter: Painter, shot: Shot, look: Look, known: Bools) -> Pixels:  # [H, W]
    """The model paints the texels that are not `known`, going on from those that are, which keep their values."""
    prompt, regions = regional_prompt(painter.config, shot.scene, look.objects)
    surfaces = surfaces_of(look, shot, regions)
    placed = place_all(surfaces, painter.config)
    tally = Tally(painter.progress, "Look", sum(map(len, placed)))
    model, texture, device = painter.model, look.texture, painter.model.geometry_device
    for surface, views in zip(surfaces, placed, strict=True):
        own = replace(painter, progress=tally.share(len(views)))
        patch = Patch.cut(look.atlas, look.texture, surface.faces)
        low, high = box_around(look.atlas, surface.faces, 2)
        growing = GrowingTexture(
            patch.atlas(len(regions)), own.texturing.better, device, from_bytes(patch.texture, device)
        )
        growing.keep(torch.from_numpy(known[low[1] : high[1], low[0] : high[0]].copy()))
        given = own, one_text(prompt, surface.region), growing, views.further_side
        inpainter = Redrawer(*given, model=model) if isinstance(model, Illustrator) else LatentInpainter(*given)
        if paint_further(inpainter, surface, [*_most_known_first(own, surface, growing, views.ring), *views.further]):
            texture = replace(patch, texture=to_bytes(growing.finished(surface.layout_pose))).pasted(
                look.atlas, texture
            )
    tally.end()
    return np.where(known[..., None], look.texture, texture)


def _most_known_first(
    painter: Painter, surface: Surface, texture: GrowingTexture, views: Sequence[Viewpoint]
) -> list[Viewpoint]:
    owns = surface.owns
    return sorted(views, key=lambda view: float(texture.gains(view_of(painter, view, owns, 0)).isinf().float().mean()))
