"""What a model draws by itself: one picture for each of the pocket model's materials."""

from pathlib import Path

import meshreel
from benchmarks.peer import PUBLISHED_STEPS, frame_by_frame, load_pipeline
from benchmarks.report import labelled, save_sheet
from meshreel.jobs.pictures import contact_sheet
from meshreel.methods.appearance import Guide
from meshreel.scene.shot import make_shot

PROMPTS = (
    *("wood", "blue marble", "lava at night", "gold", "chrome in the sky", "brick in the sky", "tiger in snow"),
    *("zebra in a desert", "leopard in a forest", "giraffe", "stone in a forest", "ice at night", "moss in snow"),
    *("rust", "camouflage", "fur in snow", "green lava", "pink fur", "purple brick", "red wood"),
)


def run(name: str, device: str | None, sheet: Path) -> None:
    model = meshreel.load_model(name, device=device)
    pipeline, side, tiles = load_pipeline(name, model.device), model.native_size, []
    for seed, prompt in enumerate(PROMPTS):
        shot = make_shot(meshreel.load_scene(("example:turntable", "example:walk")[seed % 2]), size=(side, side))
        (pixels,) = frame_by_frame(pipeline, shot, [0], Guide(prompt, "", model.guidance, 1.0), PUBLISHED_STEPS, seed)
        tiles.append(labelled(pixels, prompt))
    save_sheet([contact_sheet(tiles, 5)], sheet)
