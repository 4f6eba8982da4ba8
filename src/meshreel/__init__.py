"""Turn an animated 3D scene and a prompt into a video that follows the animation and holds its look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshreel.diffusion.load import load_model
    from meshreel.errors import MeshreelError
    from meshreel.jobs.api import make_candidates, make_look, preview, render
    from meshreel.jobs.evaluation.compare import compare
    from meshreel.jobs.export import export
    from meshreel.jobs.look import Look, load_look
    from meshreel.jobs.video import Video
    from meshreel.scene.from_arrays import scene_from_arrays
    from meshreel.scene.load import load_scene
    from meshreel.scene.scene import Scene
    from meshreel.settings import Settings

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
    "preview",
    "render",
    "scene_from_arrays",
]

# Names are imported on first use, so that `--help` and reading a scene never wait for torch.
_HOMES = {
    "diffusion.load": ("load_model",),
    "errors": ("MeshreelError",),
    "jobs.api": ("make_candidates", "make_look", "preview", "render"),
    "jobs.evaluation.compare": ("compare",),
    "jobs.export": ("export",),
    "jobs.look": ("Look", "load_look"),
    "jobs.video": ("Video",),
    "scene.from_arrays": ("scene_from_arrays",),
    "scene.load": ("load_scene",),
    "scene.scene": ("Scene",),
    "settings": ("Settings",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"meshreel.{module}"), name)
    raise AttributeError(f"module 'meshreel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__]
