"""Lights in glTF, FBX and USD files: their units, their timing, and what becomes of damaged ones."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from meshreel import MeshreelError, load_scene
from meshreel.apps.cli.info import describe
from meshreel.config import limits
from tests.fbx_builder import node, text_fbx
from tests.gltf_builder import Gltf, slide, turn

WHITE = 683 * math.pi  # lux
POINTER = "/extensions/KHR_lights_punctual/lights/0/"


def add_light(gltf, light, **more):
    lights = gltf.json.setdefault("extensions", {"KHR_lights_punctual": {"lights": []}})["KHR_lights_punctual"][
        "lights"
    ]
    lights.append(light)
    return gltf.node(extensions={"KHR_lights_punctual": {"light": len(lights) - 1}}, **more)


@pytest.fixture
def gltf():
    """A quad, which is node 0, and a spot, which is node 1."""
    gltf = Gltf()
    gltf.node(name="Quad", mesh=gltf.mesh())
    spot = {"type": "spot", "intensity": 2 * WHITE, "color": [1, 0.5, 0], "spot": {"innerConeAngle": 0.1}}
    add_light(gltf, spot, name="Key", translation=[1, 2, 3], rotation=turn(1, 90), scale=[1, 2, 5])
    return gltf


@pytest.fixture
def load(gltf, tmp_path):
    return lambda **options: load_scene(gltf.save(tmp_path / "a.glb"), **options)


def fade(start, end):
    return None, POINTER + "intensity", [start, end], [WHITE, 3 * WHITE]


def reds(scene, *times):
    return [scene.lights(time).direct[0].colour[0] for time in times]


def test_a_gltf_light_takes_its_nodes_place_but_not_its_scale_and_stands_up_with_the_scene(load):
    (light,) = load().lights(0).direct
    assert_allclose([light.colour, light.position, light.direction], [[2, 1, 0], [1, 2, 3], [-1, 0, 0]], atol=1e-9)
    assert light.cone == (0.1, math.pi / 4)
    assert_allclose(load(up="z").lights(0).direct[0].position, [1, 3, -2])


def test_a_scene_without_lights_has_none(load):
    assert load_scene("example:walk").lights is None
    assert load(hide="key").lights is None


def test_info_lists_the_lights(gltf, tmp_path):
    assert describe(str(gltf.save(tmp_path / "a.glb")), [], None)["lights"] == [{"name": "Key", "kind": "spot"}]


def test_a_lights_clip_plays_along_and_leaves_the_timing_alone(gltf, load):
    gltf.clip("Walk", fade(0, 4))
    gltf.clip("Walk", slide(0, [1, 0, 0]))
    gltf.clip("Run", slide(0, [2, 0, 0], 2), (None, POINTER + "intensity", [0, 9], [0, 0]))
    scene = load()
    assert (scene.playing, scene.duration) == (("Walk", "Walk.001"), 1)
    assert_allclose(reds(scene, 0, 1), [1, 1.5])
    assert_allclose(reds(pickle.loads(pickle.dumps(scene.retimed(2))), 2), [1.5])
    run = load(clip="Run")
    assert (run.playing, run.duration, reds(run, 1)) == (("Run",), 2, [0])
    assert load(clip="Walk.001").duration == 4


def test_a_light_that_alone_is_animated_sets_the_start_and_the_length(gltf, load):
    gltf.clip("Fade", fade(40, 42))
    scene = load()
    assert scene.duration == 2
    assert_allclose(reds(scene, 0, 2), [1, 3])


def test_lights_lose_the_lead_in_with_the_rest(gltf, load):
    gltf.clip("Fade", fade(39, 41))
    gltf.clip("Walk", (0, "translation", [40, 41], [[0, 0, 0], [1, 0, 0]]))
    scene = load()
    assert scene.duration == 1
    assert_allclose(reds(scene, 0, 1), [2, 3])


def test_a_light_goes_out_with_its_parent(gltf, load):
    parent = gltf.node(children=[1])
    gltf.clip(
        "Off", (None, f"/nodes/{parent}/extensions/KHR_node_visibility/visible", [0, 1], [1, 0]), interpolation="STEP"
    )
    assert_allclose(reds(load(), 0.9, 1), [2, 0])


@pytest.mark.parametrize(
    ("hide", "show", "kept"),
    [
        (["Lamps"], [], {"Key"}),
        (["Fill*"], ["Fill 2"], {"Key", "Fill 2"}),
        (["*"], ["Quad"], {"Key", "Fill 1", "Fill 2"}),
        (["Set"], [], {"Key", "Fill 1", "Fill 2"}),
    ],
)
def test_lights_are_hidden_by_names_that_fit_no_object(gltf, load, hide, show, kept):
    fills = [add_light(gltf, {"type": "point"}, name=f"Fill {number}") for number in (1, 2)]
    gltf.node(name="Set", children=[gltf.node(name="Lamps", children=fills), gltf.node(name="Wall", mesh=0)])
    assert set(load(hide=hide, show=show).light_kinds) == kept


def test_a_wrong_name_is_answered_with_the_lights_too(load):
    with pytest.raises(MeshreelError, match="Choose from 'Quad', 'Key'"):
        load(hide="Kye")


def test_of_too_many_lights_the_strongest_shine(gltf, load, caplog):
    for number in range(limits.LIGHTS):
        add_light(gltf, {"type": "point", "intensity": 5 + (number + 7) % limits.LIGHTS}, name=str(number))
    add_light(gltf, {"type": "directional"}, name="Sun")
    scene = load()
    assert len(scene.lights(0).direct) == limits.LIGHTS
    assert {"Key", "Sun", *map(str, range(limits.LIGHTS))} - set(scene.light_kinds) == {"993", "994"}
    assert "more than 1,000 lights" in caplog.text


@pytest.mark.parametrize("light", [{"type": "laser"}, {"type": "point", "intensity": math.nan}, {"color": "red"}, 7])
def test_a_damaged_light_is_left_out_with_a_notice(gltf, load, caplog, light):
    add_light(gltf, light, name="Broken")
    assert list(load().light_kinds) == ["Key"]
    assert "damaged lights: 'Broken'" in caplog.text


def test_damaged_keys_leave_a_light_still(gltf, load, caplog):
    gltf.clip("Fade", (None, POINTER + "color", [0, 1], [1, 2]))
    assert_allclose(reds(load(), 0, 1), [2, 2])
    assert "color are damaged" in caplog.text


ANY = st.one_of(st.floats(), st.integers(), st.none(), st.text(max_size=1), st.lists(st.floats(), max_size=4))
SPOT = st.fixed_dictionaries({}, optional={"innerConeAngle": ANY, "outerConeAngle": ANY})


@settings(max_examples=50)
@given(
    light=st.fixed_dictionaries(
        {"type": st.sampled_from(["spot", "point", "directional"])},
        optional={"intensity": ANY, "color": ANY, "spot": SPOT | ANY},
    ),
    scale=st.lists(st.sampled_from([0, -1, 1e-30, 1e30]), min_size=3, max_size=3),
    generator=st.sampled_from(["", "Khronos glTF Blender I/O"]),
)
def test_any_gltf_light_gives_values_that_can_be_shaded_with(tmp_path_factory, light, scale, generator):
    gltf = Gltf()
    gltf.json["asset"]["generator"] = generator
    gltf.node(mesh=gltf.mesh())
    add_light(gltf, light, scale=scale)
    scene = load_scene(gltf.save(tmp_path_factory.getbasetemp() / "light.glb"))
    for each in scene.lights(0).direct if scene.lights else ():
        assert all(0 <= channel < 1e13 for channel in each.colour)
        assert np.linalg.norm(each.direction) == pytest.approx(1)
        assert each.cone is None or 0 <= each.cone[0] <= each.cone[1] <= math.pi


def fbx_light(number, name, place=(0, 0, 0), **properties):
    model = node("Model", number, name, "Light", Lcl_Translation=place)
    return [model, node("NodeAttribute", number + 1, "", "Light", **properties), (number, 0), (number + 1, number)]


def test_fbx_lights_are_as_bright_at_the_scene_as_in_the_program_that_made_them(tmp_path):
    far = (0, 100, 10_000)  # 100 m from the strip
    lights = [
        *fbx_light(40, "Sun", LightType=[1], Intensity=[50], Color=(1, 1, 1)),
        *fbx_light(42, "Even", far, Intensity=[100]),
        *fbx_light(44, "Linear", far, Intensity=[2e6], DecayType=[1]),
        *fbx_light(46, "Square", far, Intensity=[300], DecayType=[2], DecayStart=[5000]),
        *fbx_light(48, "Spot", (0, 0, 100), LightType=[2], InnerAngle=[40], CastShadows=[1]),
        *fbx_light(50, "Off", CastLightOnObject=[0]),
        (2, 48, "LookAtProperty"),
    ]
    keys = [(41, "Color", "Y", 1, 0), (41, "Intensity", "Intensity", 50, 150), (42, "Visibility", "Visibility", 1, 0)]
    (tmp_path / "a.fbx").write_text(text_fbx(more=lights, keys=[*keys, (2, "Lcl Translation", "Y", 100, 0)]))
    scene = load_scene(tmp_path / "a.fbx")
    assert list(scene.light_kinds) == ["Sun", "Even", "Linear", "Square", "Spot"]
    sun, *lamps, spot = scene.lights(0).direct
    assert (sun.colour, sun.direction, sun.casts_shadows) == ((0.5, 0.5, 0.5), (0, -1, 0), False)
    assert_allclose([lamp.colour[0] / 100**2 for lamp in lamps], [1, 2, 0.75], rtol=1e-3)
    assert_allclose([*np.degrees(spot.cone), *spot.direction], [20, 22.5, 0, 0.5**0.5, -(0.5**0.5)], atol=1e-6)
    assert spot.casts_shadows
    sun, even, *_, spot = scene.lights(1).direct
    assert_allclose([sun.colour, even.colour, spot.direction], [[1.5, 0, 1.5], [0, 0, 0], [0, 0, -1]], atol=1e-6)


STAGE = """#usda 1.0
( metersPerUnit = 0.01; upAxis = "Z" )
def Cube "Box" {}
def DistantLight "Sun" {}
def DistantLight "Lux" {
    bool inputs:normalize = 1; float intensity = 3.14159265; bool inputs:shadow:enable = 0
}
def SphereLight "Bulb" {
    float inputs:radius = 10; float inputs:intensity.timeSamples = { 0: 100, 24: 300 }; float inputs:exposure = 1
    double3 xformOp:translate = (100, 200, 300); uniform token[] xformOpOrder = ["xformOp:translate"]
}
def Xform "Rig" {
    token visibility.timeSamples = { 0: "inherited" }
    float3 xformOp:scale = (2, 2, 2); uniform token[] xformOpOrder = ["xformOp:scale"]
    def RectLight "Panel" {
        float inputs:width = 100; float inputs:height = 25; float inputs:intensity = 3.14159265
        token visibility.timeSamples = { 0: "inherited", 12: "invisible" }
    }
}
def DiskLight "Can" ( prepend apiSchemas = ["ShapingAPI"] ) {
    float inputs:radius = 100; float inputs:shaping:cone:angle = 30; float inputs:shaping:cone:softness = 0.5
    bool inputs:enableColorTemperature = 1; float inputs:colorTemperature = 3000
}
def SphereLight "Broken" { float inputs:exposure = 1e30
}
def SphereLight "Mistyped" { string inputs:intensity = "high"
}
def DomeLight "Sky" { asset inputs:texture:file = @sky.png@; float inputs:intensity = 2
}
def DomeLight "Lost" { asset inputs:texture:file = @lost.exr@; color3f inputs:color = (0, 0, 0.5)
}
"""


def test_usd_lights_have_the_units_of_the_schema(tmp_path, caplog):
    (tmp_path / "a.usda").write_text(STAGE)
    sky = np.zeros((96, 192, 3), np.uint8)
    sky[:33, :, 0] = 255  # down to 62 degrees from the pole
    sky[..., 1] = 188  # a half
    Image.fromarray(sky).save(tmp_path / "sky.png")
    scene = load_scene(tmp_path / "a.usda")
    assert scene.duration == 1
    assert "damaged lights: 'Broken', 'Mistyped'" in caplog.text
    assert "light 'Lost' is missing" in caplog.text
    sun, lux, bulb, panel, can = scene.lights(0).direct
    assert_allclose([light.colour[0] for light in (sun, lux, bulb, panel)], [1.0696, 1, 2, 1], rtol=1e-3)
    assert (sun.casts_shadows, lux.casts_shadows, panel.kind, can.kind) == (True, False, "area", "point")
    assert_allclose([sun.radius, bulb.radius, panel.radius], [math.radians(0.265), 0.1, math.pi**-0.5], rtol=1e-6)
    assert_allclose([bulb.position, panel.direction], [[1, 3, -2], [0, -1, 0]])
    assert_allclose(np.degrees(can.cone), [15, 30])
    assert can.colour[0] > 1 > can.colour[1] > can.colour[2]
    assert_allclose(scene.lights(0).ambient, [1 - math.cos(math.pi * 33 / 96), 1, 0.5], atol=0.02)
    assert_allclose([light.colour[0] for light in scene.lights(1).direct[2:4]], [6, 0], rtol=1e-6)
