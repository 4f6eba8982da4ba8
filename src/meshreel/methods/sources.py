"""The source views of a look as frames use them: which ones guide a frame, and where they see its surface."""

from dataclasses import dataclass

import torch

from meshreel.diffusion.attention import Correspondence
from meshreel.diffusion.model import Model
from meshreel.geometry.view import View, see
from meshreel.geometry.visibility import sight
from meshreel.methods.correspondence import correspond, even_shares, surface_tokens
from meshreel.methods.dressing import Dressing
from meshreel.methods.selection import measure_content, pick_sources


@dataclass(frozen=True, eq=False)
class Guidance:
    picks: tuple[int, ...]
    correspondences: dict[int, Correspondence]  # by a U-Net level's token count


class Sources:
    def __init__(self, model: Model, dressing: Dressing) -> None:
        appearance, device = dressing.appearance, dressing.uvs.device
        self._model, self._dressing = model, dressing
        self.views = [see(source, appearance.source_size, device) for source in appearance.sources]
        self._levels = model.level_sizes(appearance.source_size)
        uvs, grid = torch.tensor(appearance.atlas.uvs, device=device), self._levels[0]
        self._contents = [measure_content(view, uvs, view.cells(grid)[1], grid) for view in self.views]

    def guide(self, view: View) -> Guidance:
        tokens = surface_tokens(view, self._model.level_sizes(view.size))
        points, known = self._dressing.in_look(tokens.points)
        sightings = [sight(source, points) for source in self.views]
        seen, finest = torch.stack([sighting.visible for sighting in sightings]) & known, len(tokens.cells[0])
        content = measure_content(view, self._dressing.uvs, tokens.points[:finest], tokens.levels[0])
        picks = pick_sources(content, self._contents, seen[:, :finest].cpu().numpy())
        if not picks:
            return Guidance((), {})
        places, shares = [sightings[pick].places for pick in picks], even_shares(seen[list(picks)])
        return Guidance(picks, correspond(tokens, places, shares, [self._levels] * len(picks), self._model.device))
