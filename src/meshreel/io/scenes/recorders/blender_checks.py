"""Refuses a .blend that Blender would play wrongly without a word: a part of it is lost, or needs Python to move."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from .blender_curves import drivers, resolves
from .blender_dependencies import Dependencies, working_parts
from .blender_simulations import caches_of
from .recording import RefusalError

_RELINK = "Put it back, or use File > External Data > Find Missing Files in Blender and save."
_REBAKE = "Put it back, or bake again in Blender and save."
_WITHOUT_PYTHON = "Bake that motion to keyframes, export Alembic, or use meshreel's Blender extension."
_FROM_DISK = ("FILE", "SEQUENCE", "MOVIE")
# What a driver may set without moving anything in the picture.
_COSMETIC = ("dof.", "color", "display", "show_", "hide_select", "hide_viewport", "passepartout")


def check_scene(scene: Any, recast: set[Any]) -> None:
    """`recast` are the data-blocks that play another action than they were saved with."""
    bpy.context.evaluated_depsgraph_get()  # drivers are tried, and caches opened
    dependencies = Dependencies(scene)
    needed = dependencies.of_the_render()
    for faults in (_lost_links, _lost_files, _lost_bakes, _python_drivers):
        for block in needed:
            for fault in faults(block):
                raise RefusalError(fault)
    for text in bpy.data.texts:
        if text.use_module and any("frame_change_" in line.body.partition("#")[0] for line in text.lines):
            raise RefusalError(
                f"Its script {text.name!r} acts on each frame, and meshreel runs no script.\n{_WITHOUT_PYTHON}"
            )
    for item in needed if recast else ():
        if any(cache.is_baked for cache in _caches(item)) and not recast.isdisjoint(dependencies.of([item])):
            raise RefusalError(
                f"The simulation of {item.name!r} is baked to the timeline's motion, not to that clip's.\n"
                "Delete the bake in Blender and save, or leave out --clip."
            )


def named_files() -> Iterator[str]:
    """All that the file names, with each tile and frame of its images."""
    yield from bpy.utils.blend_paths(absolute=True)
    for image in bpy.data.images:
        path = _path(image.filepath, image)
        if image.source == "TILED":
            pattern = glob.escape(path.name).replace("<UDIM>", "*").replace("<UVTILE>", "*")
        elif image.source == "SEQUENCE":
            pattern = f"{glob.escape(path.stem.rstrip('0123456789'))}[0-9]*{path.suffix}"
        else:
            continue
        yield from map(str, path.parent.glob(pattern or "?"))


def lost_link(block: Any) -> str:
    """Why a linked data-block is only a placeholder."""
    name = block.library.filepath
    if _path(name).is_file():
        return f"Its library {name!r} no longer gives {block.name!r}.\nLink that again in Blender, and save."
    return f"Its library {name!r}, which holds {block.name!r}, is missing.\n{_RELINK}"


def _lost_links(block: Any) -> Iterator[str]:
    for each in (block, block.override_library and block.override_library.reference):
        if each and each.is_missing and each.library:
            yield lost_link(each)


def _lost_files(block: Any) -> Iterator[str]:
    for kind, name in _files(block):
        if name and not _path(name, block).exists():
            yield f"Its {kind} {name!r} is missing, and the scene's shapes or motion depend on it.\n{_RELINK}"
    for part in working_parts(block):
        if not (cache := getattr(part, "cache_file", None)):
            continue
        held = [each.path for each in cache.object_paths]
        if held and part.object_path and part.object_path not in held:
            yield f"Its cache {cache.filepath!r} no longer holds {part.object_path!r}.\nImport it again, and save."


def _files(block: Any) -> Iterator[tuple[str, str]]:
    """The kinds and names of the files that a data-block reads."""
    if block.id_type == "CACHEFILE":
        yield "cache", block.filepath
    is_read = block.id_type in ("IMAGE", "FONT", "VOLUME") and getattr(block, "source", "FILE") in _FROM_DISK
    if is_read and not block.packed_file and block.filepath != "<builtin>":
        yield block.id_type.lower(), block.filepath
    for part in working_parts(block):
        kind = getattr(part, "type", "")
        if kind == "MESH_CACHE" or (kind == "MULTIRES" and part.is_external) or (kind == "OCEAN" and part.is_cached):
            yield "cache", part.filepath
        elif getattr(part, "bl_idname", "").startswith("GeometryNodeImport") and not part.inputs["Path"].is_linked:
            yield "file", part.inputs["Path"].default_value


def _lost_bakes(block: Any) -> Iterator[str]:
    for cache in _caches(block):
        if cache.use_external:
            folder = _path(cache.filepath, block)
        elif cache.is_baked and cache.use_disk_cache:
            home = _path(block.library.filepath if block.library and cache.use_library_path else bpy.data.filepath)
            folder = home.with_name(f"blendcache_{home.stem}")
        else:
            continue
        if not any(folder.glob("*.bphys")):
            yield f"The baked simulation of {block.name!r} is missing from {str(folder)!r}.\n{_REBAKE}"
    for part in working_parts(block):
        domain: Any = getattr(part, "fluid_type", "") == "DOMAIN" and part.domain_settings
        needs_bake = domain and domain.domain_type == "LIQUID" and domain.cache_type != "REPLAY"
        if needs_bake and not any(_path(domain.cache_directory, block).glob("*/*")):  # Blender would show its box
            yield f"The baked liquid of {block.name!r} is missing from {domain.cache_directory!r}.\n{_REBAKE}"


def _python_drivers(block: Any) -> Iterator[str]:
    """With scripts off, Blender evaluates arithmetic on a driver's variables, and marks any other driver invalid."""
    for curve in drivers(block):
        driver, path = curve.driver, curve.data_path
        needs_python = driver.type == "SCRIPTED" and driver.expression and not driver.is_simple_expression
        has_a_say = not curve.mute and resolves(block, path) and not path.startswith(_COSMETIC)
        if needs_python and has_a_say and not driver.is_valid:
            yield (
                f"A driver of {block.name!r} ({path}) needs Python for {driver.expression[:60]!r}, "
                f"and meshreel runs no script.\n{_WITHOUT_PYTHON}"
            )


def _caches(block: Any) -> list[Any]:
    modifiers = (part for part in working_parts(block) if isinstance(part, bpy.types.Modifier))
    return [cache for modifier in modifiers for cache in caches_of(modifier)]


def _path(name: str, block: Any = None) -> Path:
    """A name may be relative to the file that holds the block, and may be from Windows."""
    return Path(bpy.path.abspath(name, library=block and block.library).replace("\\", "/"))
