"""What a .blend keeps: the options of a scene and of its objects. Nothing here may name a program or a server.

Files store a property by its name, and an enum's item by its number, so neither may change.
"""

import json
import math
from pathlib import Path

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

DEFAULTS = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
# From 4.5, a path that starts with // is shown as a mistake unless its property allows it.
RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


class Key(bpy.types.PropertyGroup):
    frame: IntProperty()
    use: BoolProperty(name="Use", default=True, description="Render with this key")
    painting: PointerProperty(type=bpy.types.Image)
    under: PointerProperty(type=bpy.types.Image)  # the picture before the first stroke


class ObjectOptions(bpy.types.PropertyGroup):
    words: StringProperty(
        name="Words", description="A prompt of its own, for it and for all that it parents or deforms"
    )
    look: StringProperty(
        name="Look",
        subtype="FILE_PATH",
        options=RELATIVE,
        description="A saved look for it and for all that it parents or deforms. Empty is the scene's",
    )


class Options(bpy.types.PropertyGroup):
    prompt: StringProperty(name="Prompt", description="What the video shows. With a look, it is for the other objects")
    model: StringProperty(
        name="Model",
        description=f"A hub id, a folder, a file, or pocket. Empty is the look's, else {DEFAULTS['model']}",
        search=lambda self, context, text: [
            ("pocket", "A toy that works offline"),
            (DEFAULTS["model"], "Downloads; wants a GPU"),
        ],
    )
    quality: EnumProperty(
        name="Quality",
        items=[(name, name.capitalize(), "") for name in DEFAULTS["presets"]],
        default=DEFAULTS["preset"],
    )
    look: StringProperty(
        name="Look", subtype="FILE_PATH", options=RELATIVE, description="A saved look to use. Empty makes a new one"
    )
    seed: IntProperty(name="Seed", min=0)
    transparent: BoolProperty(name="Transparent", description="Leave out the generated background")
    folder: StringProperty(
        name="Output",
        subtype="DIR_PATH",
        options=RELATIVE,
        description="Empty is a folder named meshreel beside the file",
    )
    file_format: EnumProperty(
        name="Format",
        items=[
            ("png", "PNG", "Finished frames, in the sequencer"),
            ("exr", "EXR", "Linear frames with depth, normals, motion and Cryptomatte, in the compositor too"),
        ],
    )
    light: EnumProperty(
        name="Light",
        items=[
            ("auto", "Scene", "The scene's lamps and world, with their animation"),
            ("sun", "Sun", "One sun in their place. It also relights painted keys"),
            ("none", "None", "Only the light that is painted in the look or the keys"),
        ],
    )
    sun_angle: FloatProperty(
        name="Angle",
        subtype="ANGLE",
        default=math.radians(40),
        min=-math.tau,
        max=math.tau,
        description="Where the sun stands: 0 is the front, at -Y, and 90 degrees is +X",
    )
    sun_height: FloatProperty(
        name="Height",
        subtype="ANGLE",
        default=math.radians(35),
        min=-math.pi / 2,
        max=math.pi / 2,
        description="How far above the horizon the sun stands",
    )
    sun_colour: FloatVectorProperty(
        name="Colour", subtype="COLOR_GAMMA", default=(1, 1, 1), min=0, max=1, description="A dark one makes night"
    )
    painted_keys: CollectionProperty(type=Key)
    latest_look: StringProperty()
    latest_take: StringProperty()
