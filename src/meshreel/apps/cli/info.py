"""What a scene or a look holds, as plain data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from meshreel.io.look_file import load_look, prompt_header
from meshreel.io.scenes.load import load_scene
from meshreel.scene.scene import SceneObject
from meshreel.scene.shot import frame_count, frame_rate


def describe(
    source: str, clips: list[str], up: str | None, hide: Sequence[str] = (), show: Sequence[str] = ()
) -> dict[str, Any]:
    if Path(source).suffix.lower() == ".look":
        look = load_look(source)
        reference = look.full_prompt.reference
        return {
            "kind": "look",
            **prompt_header(look.full_prompt)
            | {"reference": reference and f"a picture, at strength {reference.strength}"},
            **{key: value for key, value in vars(look.provenance).items() if key != "extras"},
            **look.provenance.extras,
            "steps": len(look.trajectory.alphas),
            "source_views": len(look.sources),
            "texture_size": list(look.atlas.size),
            "objects": _objects(look.objects),
        }
    scene = load_scene(source, clip=clips, up=up, hide=hide, show=show)
    return {
        "kind": "scene",
        "duration": scene.duration,
        "fps": float(frame_rate(scene)),
        "frames": frame_count(scene.duration, frame_rate(scene)) + (scene.ends_on_frame and scene.duration > 0),
        "triangles": len(scene.faces),
        "clips": [
            {"name": name, "duration": length, "playing": name in scene.playing} for name, length in scene.clips.items()
        ],
        "cameras": [
            {
                "name": name,
                "projection": "orthographic" if path(0).is_orthographic else "perspective",
                "aspect": path(0).aspect,
            }
            for name, path in scene.cameras.items()
        ],
        "lights": [{"name": name, "kind": kind} for name, kind in scene.light_kinds.items()],
        "objects": _objects(scene.objects),
    }


def _objects(objects: tuple[SceneObject, ...]) -> list[dict[str, Any]]:
    return [{"name": o.name, "triangles": len(o.faces)} for o in objects]
