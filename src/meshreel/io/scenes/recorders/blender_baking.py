"""Has Cycles bake the materials whose nodes cannot be followed. It wrecks the open file."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from .blender_emission import Inputs, glowing, inputs_of
from .blender_materials import file_of
from .blender_meshes import read_values
from .recording import Json, Recording

# Meshes with such materials, not counting instances.
MOST_MESHES = 256
# A pattern gets this side, and a picture its own. All together shrink to stay within the texels.
PATTERN_SIDE = 1024
LONGEST_SIDE = 4096
MOST_TEXELS = 64 * PATTERN_SIDE**2
# Unwrapping leaves gaps and turns the pictures, so a mesh gets this much more along a side.
UNWRAPPED = 1.5


@dataclass(frozen=True, eq=False)
class _Stand:
    """A copy of a mesh as it was first seen."""

    entry: Json
    item: Any
    materials: list[Any]


class Bakery:
    def __init__(self, recording: Recording, quantity: str) -> None:
        """`quantity` is "colour" or "opacity"."""
        self._recording = recording
        self._quantity = quantity
        self._uv_set = f"meshreel {quantity}"
        self._stands: dict[int, _Stand] = {}  # by the number of the mesh's positions, which instances share
        self._flat: dict[tuple[str, bool], Json] = {}

    def add(self, entry: Json, instance: Any) -> None:
        key = entry["positions"]["file"]
        if key in self._stands or len(self._stands) == MOST_MESHES or not any(map(self._wants, entry["materials"])):
            return
        source = instance.object
        item = bpy.data.objects.new("Baked", source.data.copy())
        item.matrix_world = instance.matrix_world.copy()
        item.color = source.color
        if source.original.type == "MESH":  # Generated coordinates span the mesh as it is before its modifiers
            space = source.original.data.texspace_location.copy(), source.original.data.texspace_size.copy()
            item.data.use_auto_texspace = False
            item.data.texspace_location, item.data.texspace_size = space
        self._stands[key] = _Stand(entry, item, [s.material and s.material.original for s in source.material_slots])

    def bake(self) -> None:
        if not self._stands:
            return
        _empty_scene(bpy.context.scene)
        baked = {}
        for key, stand in self._stands.items():
            if "remeshes" not in stand.entry:
                with suppress(RuntimeError):  # its materials stay marked, and a notice names them
                    baked[key] = self._baked(stand)
        for entry in self._recording.json["meshes"]:
            entry |= baked.get(entry["positions"]["file"], {})

    def _wants(self, material: Json) -> bool:
        return self._quantity in material.get("untraced", ())

    def _baked(self, stand: _Stand) -> Json:
        """What changes in its entry."""
        materials = list(stand.entry["materials"])
        uv_sets = dict(stand.entry["uv_sets"])
        on_mesh: dict[int, tuple[Any, Inputs]] = {}
        for slot in (slot for slot, material in enumerate(materials) if self._wants(material)):
            copy = glowing(stand.materials[slot], self._quantity)
            inputs = inputs_of(copy)
            if lost := [node.image.filepath for node in inputs.pictures if not node.image.size[0]]:
                refusal = {"refusal": f"Its texture {lost[0]!r} is missing or damaged. Put it back."}
                materials[slot] = materials[slot] | (refusal if self._quantity == "colour" else {})
            elif self._quantity == "opacity" and not inputs.has_shapes:
                materials[slot] = self._settled(materials[slot])
            elif "SHADERTORGB" in inputs.kinds:  # only EEVEE has it
                continue
            elif texture := self._on_square(stand, stand.materials[slot].name_full, copy, inputs):
                materials[slot] = self._with_texture(materials[slot], texture)
            else:
                on_mesh[slot] = copy, inputs
        if on_mesh:
            file, uvs = self._on_mesh(stand.item, on_mesh)
            uv_sets[self._uv_set] = self._recording.array(uvs)
            for slot in on_mesh:
                texture = {"file": file, "uv_set": self._uv_set, "wrap": ["clamp"] * 2}
                materials[slot] = self._with_texture(materials[slot], texture)
        return {"materials": materials, "uv_sets": uv_sets}

    def _settled(self, material: Json) -> Json:
        return material | {"untraced": [each for each in material["untraced"] if each != self._quantity]}

    def _with_texture(self, material: Json, texture: Json) -> Json:
        material = self._settled(material)
        if self._quantity == "opacity":
            return material | {"opacity": {"texture": texture, "channel": "red"}}
        return material | {"colour": [1] * 4, "texture": texture, "uses_vertex_colours": False, "emission": [0] * 3}

    def _on_square(self, stand: _Stand, name: str, material: Any, inputs: Inputs) -> Json | None:
        """If it depends on UVs alone, one picture serves every mesh, however their UVs overlap.

        Pictures that all lie alike are baked texel for texel, and the result then lies as they did.
        """
        placements = [json.loads(text) for text in inputs.placements]
        lie_alike = len(placements) <= 1 and "UV" not in inputs.kinds
        is_default = not any(placement["uv_set"] for placement in placements)
        if inputs.depends_on_mesh or not (lie_alike or (is_default and _is_in_square(stand.item.data))):
            return None
        if (name, lie_alike) not in self._flat:
            for node in inputs.pictures if lie_alike else ():
                node.interpolation = "Closest"
                for link in node.inputs["Vector"].links:
                    node.id_data.links.remove(link)
            sizes = [tuple(node.image.size) for node in inputs.pictures]
            size = np.max([*sizes, (1, 1) if lie_alike else (PATTERN_SIDE,) * 2], axis=0)
            bpy.ops.mesh.primitive_plane_add()
            square = bpy.context.object
            square.data.materials.append(material)
            placement = placements[0] if lie_alike and placements else {"wrap": ["clamp"] * 2}
            self._flat[name, lie_alike] = placement | {"file": self._picture(square, size)}
        return self._flat[name, lie_alike]

    def _on_mesh(self, item: Any, slots: dict[int, tuple[Any, Inputs]]) -> tuple[Json | str, Any]:
        """One picture for all these materials, and its UVs [C, 2]."""
        mesh = item.data
        faces = read_values(mesh.polygons, "material_index", np.int32)
        mesh.materials.clear()
        for slot in range(max(*slots, faces.max()) + 1):
            mesh.materials.append(slots[slot][0] if slot in slots else bpy.data.materials.new("Idle"))
        mesh.polygons.foreach_set("material_index", faces)
        bpy.context.scene.collection.objects.link(item)
        bpy.context.view_layer.objects.active = item
        item.select_set(True)
        if len(mesh.uv_layers) == 8:  # as many as Blender allows
            mesh.uv_layers.remove(mesh.uv_layers[-1])
        mesh.uv_layers.active = mesh.uv_layers.new(name=self._uv_set)
        sides = [max(node.image.size) for _, inputs in slots.values() for node in inputs.pictures]
        side = UNWRAPPED * max([PATTERN_SIDE, *sides])
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.reveal()
        bpy.ops.mesh.select_all(action="SELECT")
        bpy.ops.uv.smart_project(island_margin=2 / side, correct_aspect=False)
        bpy.ops.object.mode_set(mode="OBJECT")
        uvs = read_values(mesh.uv_layers[self._uv_set].uv, "vector", np.float32, 2)
        return self._picture(item, np.array([side, side])), uvs

    def _picture(self, item: Any, size: Any) -> Json | str:
        """Bakes the selected object, and removes it."""
        shrink = min(1, LONGEST_SIDE / size.max(), math.sqrt(MOST_TEXELS / len(self._stands) / size.prod()))
        width, height = (max(1, round(shrink * side)) for side in size)
        image = bpy.data.images.new("Baked", width, height, is_data=self._quantity == "opacity")
        for material in item.data.materials:
            if not material.node_tree:  # before Blender 5
                material.use_nodes = True
            nodes = material.node_tree.nodes
            nodes.active = nodes.new("ShaderNodeTexImage")
            nodes.active.image = image
            nodes.active.select = True
        bpy.ops.object.bake(type="EMIT", target="IMAGE_TEXTURES", margin=8, margin_type="EXTEND", use_clear=False)
        image.pack()
        file = file_of(image, self._recording)
        image.buffers_free()
        bpy.data.objects.remove(item)
        return file


def _is_in_square(mesh: Any) -> bool:
    layers = [layer for layer in mesh.uv_layers if layer.active_render]
    return any(np.abs(read_values(layer.uv, "vector", np.float32, 2) - 0.5).max() < 0.501 for layer in layers)


def _empty_scene(scene: Any) -> None:
    """Cycles would load all of it for each picture."""
    for held in (scene.collection.children, scene.collection.objects):
        for each in list(held):
            held.unlink(each)
    bpy.context.view_layer.active_layer_collection = bpy.context.view_layer.layer_collection
    bpy.context.view_layer.material_override = None
    scene.background_set = None
    scene.frame_set(scene.frame_start)
    scene.render.engine = "CYCLES"
    scene.render.bake.use_selected_to_active = False
    scene.cycles.device = "CPU"
    scene.cycles.shading_system = False  # OSL is a script
    scene.cycles.samples = 1
    scene.cycles.use_denoising = False
