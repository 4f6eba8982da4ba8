"""A look's file: safetensors with JSON metadata. docs/look-format.md describes the format."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.config.options import Settings
from meshreel.config.prompt import Prompt, Reference
from meshreel.config.resolve import CLOSED, Provenance
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.io import cutouts_file, environment_file
from meshreel.io.files import replacing
from meshreel.io.lights_file import build_lights
from meshreel.io.scenes.files import check_file
from meshreel.scene.camera import Camera
from meshreel.scene.scene import Pose, SceneObject, Viewpoint
from meshreel.texturing.look import EVERY_REGION, Look, Trajectory

FORMAT_VERSION = 4
_METADATA_KEY = "meshreel"
# Each tensor's type and shape. A name stands for a length that must agree wherever it appears.
_TENSORS: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "faces": ("int32", ("faces", 3)),
    "atlas": ("float32", ("faces", 3, 2)),
    "texture": ("uint8", ("texture height", "texture width", 3)),
    "backdrop": ("uint8", ("height", "width", 3)),
    "pose.vertices": ("float64", ("stored vertices", 3)),
    "pose.stored": ("bool", ("poses", "objects")),
    "pose.shown": ("bool", ("poses", "objects")),
    "source.pose": ("int32", ("views",)),
    "source.world_to_camera": ("float64", ("views", 4, 4)),
    "source.camera_to_clip": ("float64", ("views", 4, 4)),
    "source.depth_range": ("float64", ("views", 2)),
    "source.part": ("int16", ("views",)),
    "trajectory.alphas": ("float64", ("steps",)),
    "trajectory.clean": ("float16", ("steps", "views", "channels", "latent height", "latent width")),
    "trajectory.noise": ("float16", ("steps", "views", "channels", "latent height", "latent width")),
    "parts": ("uint8", ("faces",)),
    **environment_file.TENSORS,  # only where the header says so
    **cutouts_file.TENSORS,  # only where a face has one
    "reference.pixels": ("uint8", ("reference height", "reference width", 3)),  # only where the header says so
    "reference.embedding": ("float32", (2, "patches", "embedding")),
}
_EXTRAS = ("vae", "lora", "clip_skip", "distilled", "ip_adapter", "text_encoder", "quantise")


def save_look(look: Look, path: str | os.PathLike[str]) -> Path:
    with replacing(Path(path)) as partial:
        partial.write_bytes(look_bytes(look))
    return Path(path)


def look_bytes(look: Look) -> bytes:
    sources, reference = look.sources, look.full_prompt.reference
    poses = list(dict.fromkeys(source.pose for source in sources))
    stored = [np.hstack(pose.object_bounds).any(1) | pose.shown for pose in poses]
    counts = [o.vertex_count for o in look.objects]
    arrays: dict[str, Any] = {
        "faces": np.concatenate([o.faces for o in look.objects]),
        "atlas": look.atlas.uvs,
        "texture": look.texture,
        "backdrop": look.backdrop,
        "pose.vertices": np.concatenate(
            [p.vertices[np.repeat(own, counts)] for p, own in zip(poses, stored, strict=True)]
        ),
        "pose.stored": stored,
        "pose.shown": [pose.shown for pose in poses],
        "source.pose": [poses.index(source.pose) for source in sources],
        "source.world_to_camera": [source.camera.world_to_camera for source in sources],
        "source.camera_to_clip": [source.camera.camera_to_clip for source in sources],
        "source.depth_range": [(source.camera.near, source.camera.far) for source in sources],
        "source.part": look.regions_painted,
        "parts": look.face_regions,
        **cutouts_file.cutout_arrays(look.objects),
    }
    if look.has_latents:
        arrays |= {f"trajectory.{name}": array for name, array in vars(look.trajectory).items()}
    if look.environment:
        arrays |= environment_file.environment_arrays(look.environment)
    if reference:
        arrays["reference.pixels"] = reference.pixels
    if reference and reference.embedding is not None:
        arrays["reference.embedding"] = reference.embedding.reshape(2, -1, reference.embedding.shape[-1])
    header = {
        "version": FORMAT_VERSION,
        "recipe": asdict(look.provenance),
        "guide": prompt_header(look.full_prompt),
        "sides": look.sides,
        "surroundings": look.environment and environment_file.environment_header(look.environment),
        "painted": look.is_painted,
        "lights": look.lights and asdict(look.lights),
        "objects": [{"name": o.name, "faces": len(o.faces), "vertices": o.vertex_count} for o in look.objects],
    }
    tensors = {name: np.ascontiguousarray(array, _TENSORS[name][0]) for name, array in arrays.items()}
    return safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(header)})


def prompt_header(prompt: Prompt) -> dict[str, Any]:
    return {
        "prompt": prompt.text,
        "negative": prompt.negative,
        "guidance": prompt.guidance,
        "depth_strength": prompt.depth_strength,
        "parts": prompt.regional_texts,
        "reference": prompt.reference and {"strength": prompt.reference.strength},
    }


def check_look_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() != ".look":
        raise MeshreelError(f"Cannot write {path}: a look's name ends in .look.")


def load_look(path: str | os.PathLike[str]) -> Look:
    try:
        check_file(Path(path).expanduser())
        with safetensors.safe_open(Path(path).expanduser(), "np") as file:
            if _METADATA_KEY not in (file.metadata() or {}):
                raise MeshreelError("It is not a look. Make one with `meshreel look`.")
            header = json.loads(file.metadata()[_METADATA_KEY])
            if header["version"] > FORMAT_VERSION:
                raise MeshreelError(
                    f"It has format version {header['version']}, from a newer meshreel. Upgrade meshreel."
                )
            tensors = {name: file.get_tensor(name) for name in _TENSORS.keys() & file.keys()}
        if header["version"] == 1:
            _upgrade_version_1(header, tensors)
        if header["version"] <= 2:
            _upgrade_version_2(header, tensors)
        return replace(_build(header, tensors), name=str(path))
    except MeshreelError as error:
        raise MeshreelError(f"{path}: {error}") from error
    except OSError as error:
        raise MeshreelError(f"{path}: It cannot be read: {error.strerror or error}.") from error
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, IndexError) as error:
        raise MeshreelError(f"{path}: It is not a look, or is damaged ({error}). Copy or make it again.") from error


def _upgrade_version_1(header: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> None:
    header["guide"]["reference"], header["recipe"]["extras"] = None, {}
    header["guide"]["parts"], header["sides"], header["surroundings"] = [], [""] * len(tensors["source.pose"]), None
    tensors["parts"] = np.zeros(len(tensors["faces"]), np.uint8)


def _upgrade_version_2(header: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> None:
    tensors["pose.vertices"] = tensors["pose.vertices"].reshape(-1, 3)
    tensors["pose.stored"] = np.ones_like(tensors["pose.shown"])
    tensors["source.part"] = np.full(len(tensors["source.pose"]), EVERY_REGION, np.int16)
    header["painted"] = False
    header["lights"] = None


def _build(header: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> Look:
    counts = [(int(entry["faces"]), int(entry["vertices"])) for entry in header["objects"]]
    _check_tensors(tensors, {"objects": len(counts), "faces": sum(faces for faces, _ in counts)})
    parts = np.split(tensors["faces"].astype(np.int64), np.cumsum([faces for faces, _ in counts])[:-1])
    objects = tuple(
        SceneObject(str(e["name"]), part, int(e["vertices"])) for e, part in zip(header["objects"], parts, strict=True)
    )
    if any(o.faces.min() < 0 or o.faces.max() >= o.vertex_count for o in objects):
        raise ValueError("a face uses a vertex that is not there")
    poses = _build_poses(cutouts_file.with_cutouts(objects, tensors), tensors)
    columns = (tensors[f"source.{name}"] for name in ("pose", "world_to_camera", "camera_to_clip", "depth_range"))
    sources = tuple(
        Viewpoint(poses[p], Camera(w, c, *depths.tolist())) for p, w, c, depths in zip(*columns, strict=True)
    )
    texture, guide, recipe = tensors["texture"], header["guide"], header["recipe"]
    texts, sides, around = tuple(map(str, guide["parts"])), tuple(map(str, header["sides"])), header["surroundings"]
    last_region = max(tensors["parts"].max(), tensors["source.part"].max())
    has_no_region = tensors["source.part"].min() < EVERY_REGION
    if last_region > len(texts) or has_no_region or len(texts) > limits.PARTS or len(sides) != len(sources):
        raise ValueError("its words do not match its faces and views")
    reference = None
    if guide["reference"]:
        embedding = tensors.get("reference.embedding")
        embedding = embedding[:, 0] if embedding is not None and embedding.shape[1] == 1 else embedding
        reference = Reference(tensors["reference.pixels"], embedding, float(guide["reference"]["strength"]))
    extras = {key: value for key, value in dict(recipe["extras"]).items() if key in _EXTRAS}
    Settings(**extras)
    trajectory = Trajectory.none()
    if not header["painted"] and recipe["family"] != CLOSED:
        trajectory = Trajectory(*(tensors[f"trajectory.{name}"] for name in ("alphas", "clean", "noise")))
    return Look(
        full_prompt=Prompt(
            text=str(guide["prompt"]),
            negative=str(guide["negative"]),
            guidance=float(guide["guidance"]),
            depth_strength=float(guide["depth_strength"]),
            regional_texts=texts,
            reference=reference,
        ),
        provenance=Provenance(
            model=str(recipe["model"]),
            controlnet=recipe["controlnet"] and str(recipe["controlnet"]),
            family=str(recipe["family"]),
            preset=str(recipe["preset"]),
            seed=int(recipe["seed"]),
            extras=extras,
        ),
        atlas=Atlas(tensors["atlas"], (texture.shape[1], texture.shape[0])),
        texture=texture,
        backdrop=tensors["backdrop"],
        sources=sources,
        trajectory=trajectory,
        sides=sides,
        face_regions=tensors["parts"],
        source_regions=tuple(tensors["source.part"].tolist()),
        environment=around and environment_file.build_environment(around, tensors),
        lights=header["lights"] and build_lights(header["lights"]),
    )


def _build_poses(objects: tuple[SceneObject, ...], tensors: dict[str, NDArray[Any]]) -> list[Pose]:
    """Vertices that are not stored are 0, and take no memory until they are written to."""
    counts, stored = np.array([o.vertex_count for o in objects]), tensors["pose.stored"]
    sizes = stored @ counts
    is_too_many = counts.sum() > 3 * limits.TRIANGLES or len(stored) > limits.SOURCE_VIEWS
    if is_too_many or sizes.sum() != len(tensors["pose.vertices"]):
        raise ValueError("its poses do not match its objects")
    poses = []
    rows = np.split(tensors["pose.vertices"], sizes.cumsum()[:-1])
    for own, is_stored, shown in zip(rows, stored, tensors["pose.shown"], strict=True):
        poses.append(Pose(objects, np.zeros((counts.sum(), 3)), shown))
        poses[-1].vertices[np.repeat(is_stored, counts)] = own
    return poses


def _check_tensors(tensors: dict[str, NDArray[Any]], lengths: dict[str, int]) -> None:
    for name, tensor in tensors.items():
        dtype, axes = _TENSORS[name]
        expected = [
            lengths.setdefault(a, n) if isinstance(a, str) else a for a, n in zip(axes, tensor.shape, strict=True)
        ]
        if tensor.dtype != dtype or list(tensor.shape) != expected or not tensor.size:
            raise ValueError(f"{name} has the wrong type or shape")
        if not np.isfinite(np.minimum(tensor, 1) if name == "source.depth_range" else tensor).all():
            raise ValueError(f"{name} holds NaN or infinity")
    if lengths["views"] > limits.SOURCE_VIEWS or math.prod(tensors["backdrop"].shape[:2]) > limits.PIXELS:
        raise ValueError("it has too many source views, or too large ones")
