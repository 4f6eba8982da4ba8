"""Turn an animated 3D scene and a prompt into a video that follows the animation and holds its look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshreel.api import make_candidates, make_look, pick_keys, preview, render
    from meshreel.config.options import Settings
    from meshreel.diffusion.loading.load import load_model
    from meshreel.errors import MeshreelError
    from meshreel.evaluation.compare import compare
    from meshreel.io.export import export
    from meshreel.io.look_file import load_look
    from meshreel.io.scenes.arrays import scene_from_arrays
    from meshreel.io.scenes.load import load_scene
    from meshreel.io.video import Video
    from meshreel.scene.scene import Scene
    from meshreel.texturing.look import Look

__all__ = [
    "Look",
    "MeshreelError",
    "Scene",
    "Settings",
    "Video",
    "compare",
    "export",
    "load_look",
    "load_model",
    "load_scene",
    "make_candidates",
    "make_look",
    "pick_keys",
    "preview",
    "render",
    "scene_from_arrays",
]

# Names are imported on first use, so that `--help` and reading a scene never wait for torch.
_HOMES = {
    "diffusion.loading.load": ("load_model",),
    "errors": ("MeshreelError",),
    "api": ("make_candidates", "make_look", "pick_keys", "preview", "render"),
    "evaluation.compare": ("compare",),
    "io.export": ("export",),
    "io.look_file": ("load_look",),
    "texturing.look": ("Look",),
    "io.video": ("Video",),
    "io.scenes.arrays": ("scene_from_arrays",),
    "io.scenes.load": ("load_scene",),
    "scene.scene": ("Scene",),
    "config.options": ("Settings",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"meshreel.{module}"), name)
    raise AttributeError(f"module 'meshreel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__]
