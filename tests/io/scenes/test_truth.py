"""Files from artists' tools, against what other programs measured in them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from meshreel import load_scene
from tests.conftest import SHARED, needs_blender, needs_shared

TRUTHS = [
    pytest.param(
        path, id=f"{path.parent.name}/{path.stem}", marks=[needs_blender] * (path.parent.name in ("blend", "abc"))
    )
    for path in sorted(SHARED.glob("scenes/*/*.truth.json"))
]


@needs_shared
@pytest.mark.parametrize("path", TRUTHS)
def test_real_files_match_their_truth(path):
    truth = json.loads(path.read_bytes())
    # Where quads are bent, area and centroid depend on the diagonal that splits them.
    slack = 1 if path.parent.name in ("gltf", "usd", "abc") else 50
    for clip in [truth, *truth.get("other_clips", [])]:
        named = clip["clip"] and not clip["clip"].startswith("(")
        scene = load_scene(path.with_name(truth["file"]), clip=clip["clip"] if named else None)
        assert scene.duration == pytest.approx(clip["duration_s"], abs=1e-5)
        assert len(scene.clips) == truth["clip_count"]
        for sample in clip["samples"]:
            corners = scene.vertices(sample["t"])[scene.faces]
            areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1) / 2
            tolerance = 1e-4 * np.linalg.norm(np.subtract(sample["bbox_max"], sample["bbox_min"]))
            assert len(corners) == sample["triangles"]
            box = [corners.min((0, 1)), corners.max((0, 1))]
            assert_allclose(box, [sample["bbox_min"], sample["bbox_max"]], atol=tolerance)
            assert_allclose(areas @ corners.mean(1) / areas.sum(), sample["centroid"], atol=tolerance * slack)
            assert areas.sum() == pytest.approx(sample["area"], rel=1e-3 * slack)
            for expected in sample.get("cameras", []):
                camera = scene.camera(expected["name"], sample["t"])
                assert_allclose(
                    [camera.position, camera.forward], [expected["position"], expected["forward"]], atol=1e-4
                )
                assert camera.is_orthographic == (expected["type"] == "ortho")
                if "yfov_deg" in expected:
                    yfov = np.degrees(2 * np.arctan(1 / camera.camera_to_clip[1, 1]))
                    assert yfov == pytest.approx(expected["yfov_deg"], abs=1e-3)
