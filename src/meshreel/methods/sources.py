"""The source views of looks as frames use them: which ones guide a frame, where they see it, and their features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch

from meshreel.diffusion.attention import Correspondence, Features, LayerFeatures, Recorder
from meshreel.diffusion.ddim import Estimate, Step
from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.view import View, see
from meshreel.geometry.visibility import sight
from meshreel.methods.appearance import Appearance, Guide
from meshreel.methods.correspondence import correspond, even_shares, surface_tokens
from meshreel.methods.dressing import Wardrobe
from meshreel.methods.prompting import Prompter
from meshreel.methods.selection import measure_content, pick_sources

# Features that are magnified more than this no longer describe a picture at the frame's scale, and would only blur it.
MOST_MAGNIFIED = 1.4


class SourceViews:
    """One look's. A view is always extracted alone, so its features never depend on which frames asked for them."""

    def __init__(self, model: Model, appearance: Appearance, guide: Guide) -> None:
        """`guide` is that of the pictures that will take the features, which must have as many guidance halves."""
        self._model, self.appearance, device = model, appearance, model.geometry_device
        self.views = [see(source, appearance.source_size, device) for source in appearance.sources]
        self.levels = model.level_sizes(appearance.source_size)
        uvs, grid = torch.tensor(appearance.atlas.uvs, device=device), self.levels[0]
        self.contents = [measure_content(view, uvs, view.cells(grid)[1], grid) for view in self.views]
        parts = torch.tensor(appearance.face_parts, device=device).long()
        self._prompter = Prompter(model, replace(appearance.guide, guidance=guide.guidance), parts, appearance.sides)
        self._guided, own = guide.guidance > 1, self._prompter.prompts
        # Words that the look does not know meet its features under its main prompt.
        self._halves = [own.index(text) if text in own else 0 for text in (guide.prompt, *guide.parts)]
        self._conditioning = cache(self._condition)

    def features(self, view: int, step: Step) -> Features:
        guided = self._guided and step.guided
        key = (self.appearance.digest, view, step.timestep, guided)
        features = self._model.features.get(key, lambda: self._extract(view, step))
        if self._halves == list(range(len(self._prompter.prompts))):
            return features
        halves = [0] * guided + [half + guided for half in self._halves]
        return {number: LayerFeatures(*(part[halves] for part in layer)) for number, layer in features.items()}

    def _condition(self, view: int) -> Conditioning:
        return self._prompter([self.views[view]], [self.appearance.sides[view]])

    def _extract(self, view: int, step: Step) -> Features:
        recorder, leg = Recorder(), torch.from_numpy(self.appearance.trajectory.leg(view, step.alpha))
        self._model.predict(
            Estimate(*leg.to(self._model.device)).at(step.alpha), step, self._conditioning(view), recorder
        )
        return recorder.features[0]


@dataclass(frozen=True, eq=False)
class Guidance:
    picks: tuple[int, ...]  # among the views of all looks
    correspondences: dict[int, Correspondence]  # by a U-Net level's token count


class Sources:
    def __init__(self, model: Model, wardrobe: Wardrobe, guide: Guide, *, any_scale: bool) -> None:
        self._model, self._any_scale = model, any_scale
        self._looks = {d: SourceViews(model, d.appearance, guide) for d in wardrobe.dressings if (d.faces >= 0).any()}
        self._owners = [(look, index) for look in self._looks.values() for index in range(len(look.views))]
        self.views: Sequence[View] = [look.views[index] for look, index in self._owners]

    def features(self, pick: int, step: Step) -> Features:
        look, index = self._owners[pick]
        return look.features(index, step)

    def guide(self, view: View) -> Guidance:
        tokens = surface_tokens(view, self._model.level_sizes(view.size))
        picks, places, masks, fits, finest = list[int](), [], [], [], len(tokens.cells[0])
        for dressing, look in self._looks.items():
            points, known = dressing.in_look(tokens.points)
            sightings = [sight(source, points) for source in look.views]
            seen = torch.stack([sighting.visible for sighting in sightings]) & known
            content = measure_content(view, dressing.uvs, tokens.points[:finest], tokens.levels[0])
            for pick in pick_sources(content, look.contents, seen[:, :finest].cpu().numpy()):
                picks.append(self._owners.index((look, pick)))
                places.append(sightings[pick].places)
                masks.append(seen[pick])
                fits.append(
                    1 if self._any_scale else min(1, MOST_MAGNIFIED * look.contents[pick].scale / content.scale) ** 3
                )
        if not picks:
            return Guidance((), {})
        shares, grids = even_shares(torch.stack(masks)), [self._owners[pick][0].levels for pick in picks]
        shares = shares * shares.new_tensor(fits)[:, None]
        return Guidance(tuple(picks), correspond(tokens, places, shares, grids, self._model.device))
