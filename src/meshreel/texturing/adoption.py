"""A look from one model, made ready for another through its pictures."""

from dataclasses import replace

import torch

from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Estimate
from meshreel.geometry.fragments import render_texture
from meshreel.geometry.tensors import alpha_of, from_bytes, resize, to_bytes
from meshreel.geometry.texture import bind_pixels
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.painting import Painter


def adopted(painter: Painter, look: Look) -> Look:
    """As if the painter's model had made it. The texture stays, and each view's latents are those of its render."""
    model, wanted = painter.model, painter.config.prompt
    is_ready = look.provenance.family == model.family and (isinstance(model, Model) or model.model is None)
    if look.is_painted or is_ready:
        return look
    backdrop = look.backdrop
    if look.source_size != painter.size:
        backdrop = to_bytes(resize(from_bytes(backdrop, "cpu"), painter.size))
    look = replace(
        look,
        full_prompt=replace(look.full_prompt, guidance=wanted.guidance, depth_strength=wanted.depth_strength),
        provenance=replace(painter.provenance, seed=look.provenance.seed),
        backdrop=backdrop,
        trajectory=Trajectory.none(),
    )
    if not isinstance(model, Model):
        return look
    # A reference's embedding is of the other family, and the texture has followed that picture already.
    prompt = replace(look.full_prompt, reference=None)
    return replace(look, full_prompt=prompt, trajectory=_encoded_views(painter, model, look))


def _encoded_views(painter: Painter, model: Model, look: Look) -> Trajectory:
    """Alike at each step of the schedule, on which any views that are added later are kept too."""
    backdrop, textures, clean = from_bytes(look.backdrop, model.geometry_device), None, []
    for source in look.sources:
        (gbuffer,) = painter.rasterise([source])
        textures = textures or bind_pixels([look.texture], look.atlas.uvs, gbuffer.device)
        picture = render_texture(gbuffer, textures) + (1 - alpha_of(gbuffer)) * backdrop
        clean.append(model.encode(picture[None].to(model.device))[0].cpu())
    noise = painter.screen_noise(range(len(clean)))("")
    return Trajectory.of(painter.steps, [Estimate(torch.stack(clean), noise)] * len(painter.steps))
