import numpy as np
import pytest

from meshreel import load_scene
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.scene import Pose, Viewpoint
from meshreel.scene.shot import make_shot


@pytest.fixture(scope="module")
def yard():
    return make_shot(load_scene("example:yard"))


@pytest.mark.parametrize("name", ["Gnome", "Robot"])
def test_a_walker_in_the_yard_travels_and_always_has_a_foot_planted(yard, name):
    index = [o.name for o in yard.scene.objects].index(name)
    points = np.stack([yard.viewpoint(frame).pose.object_vertices[index] for frame in range(yard.frame_count)])
    steps = np.linalg.norm(np.diff(points, axis=0), axis=2)
    planted = (points[1:, :, 1] < 0.002) & (steps < 0.001)
    assert planted.any(1).all()
    assert points[..., 1].min() > -0.005
    assert np.linalg.norm(points[-1].mean(0) - points[0].mean(0)) > 3


def test_the_robot_enters_late_and_the_camera_cuts_once(yard):
    def robot_pixels(frame):
        viewpoint = yard.viewpoint(frame)
        alone = np.array([o.name == "Robot" for o in yard.scene.objects])
        pose = Pose(viewpoint.pose.objects, viewpoint.pose.vertices, alone)
        return rasterise(Viewpoint(pose, viewpoint.camera), (64, 36)).alpha.numpy().sum()

    assert yard.frame_count == 96
    assert robot_pixels(0) == robot_pixels(20) == 0
    assert 0 < robot_pixels(59) < robot_pixels(95)
    positions = [yard.viewpoint(frame).camera.position for frame in range(96)]
    assert np.flatnonzero(np.linalg.norm(np.diff(positions, axis=0), axis=1) > 0.1).tolist() == [59]
