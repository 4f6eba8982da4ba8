"""A borrowed clip on random skeletons, whose bones have other axes than the donor's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.transform import Rotation

from meshreel import MeshreelError
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.retarget import borrow_clip
from meshreel.scene.rig import Node, Rig, RiggedMesh, Skin
from meshreel.scene.scene import SceneObject
from meshreel.scene.tracks import Track

PARENTS = [-1, 0, 1, 2, 2, 4, 5, 2, 7, 8, 0, 10, 0, 12]
BONES = len(PARENTS)


def placed(turns, shifts=0):
    matrices = np.tile(np.eye(4), (BONES, 1, 1))
    matrices[:, :3, :3] = turns
    matrices[:, :3, 3] = shifts
    return matrices


def to_world(local):
    world = local.copy()
    for bone, parent in enumerate(PARENTS[1:], 1):
        world[bone] = world[parent] @ local[bone]
    return world


def to_local(world):
    return np.array([world[0], *(np.linalg.solve(world[up], world[b]) for b, up in enumerate(PARENTS[1:], 1))])


def figure(rng):
    """Its bones in the world: at rest, and in two poses."""
    rest = placed(Rotation.random(BONES, rng).as_matrix(), rng.normal(size=(BONES, 3)))
    bends = (placed(Rotation.from_rotvec(rng.normal(size=(BONES, 3))).as_matrix()) for _ in range(2))
    return [to_world(rest), *(to_world(rest @ bend) for bend in bends)]


def asset(stored, bound=None, poses=()):
    nodes = [Node(PARENTS[bone], matrix=matrix, name=f"Bone{bone}") for bone, matrix in enumerate(to_local(stored))]
    meshes = []
    if bound is not None:
        skin = Skin(np.arange(BONES), np.linalg.inv(bound), sparse.csr_array(np.eye(BONES)))
        meshes.append(RiggedMesh(0, bound[:, :3, 3] + 1, skin=skin))
    objects = [SceneObject("Body", np.array([[0, 1, 2]]), BONES) for _ in meshes]
    keys = np.array([to_local(pose) for pose in poses]).reshape(-1, BONES, 16)
    tracks = {(bone, "matrix"): Track(np.arange(2.0), keys[:, bone], "MATRIX") for bone in range(BONES)}
    return Asset(objects, Rig(nodes, meshes), clips=[Clip("Move", tracks)] if poses else [], fps=1)


def borrowed_poses(character, donor):
    tracks = borrow_clip(character, donor, "Move").tracks
    return [Rig(character.rig.nodes, [], tracks).world_matrices(time) for time in (0, 1)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("donor_holds", ["a skin", "its rest pose", "one convention"])
def test_the_same_rig_with_other_axes_and_units_gives_the_true_pose(seed, donor_holds):
    rng = np.random.default_rng(seed)
    rest, *poses = figure(rng)
    poses[1] = np.diag([1.2, 1.2, 1.2, 1]) @ poses[1]
    turns = Rotation.random(BONES, rng)
    if donor_holds == "one convention":
        turns = Rotation.create_group("O")[int(rng.integers(24))]
    their_rest, *their_poses = (pose @ placed(0.01 * turns.as_matrix()) for pose in (rest, *poses))
    stored = their_rest if donor_holds == "its rest pose" else their_poses[1]
    donor = asset(stored, their_rest if donor_holds == "a skin" else None, their_poses)
    assert_allclose(borrowed_poses(asset(poses[0], rest), donor), poses, atol=1e-6)


def test_a_character_bound_in_another_pose_with_other_lengths_takes_the_donors_turns():
    rng = np.random.default_rng(0)
    rest, *poses = figure(rng)
    own = to_local(figure(np.random.default_rng(0))[2])
    own[:, :3, 3] *= rng.uniform(0.5, 2, (BONES, 1))
    results = borrowed_poses(asset(to_world(own), to_world(own)), asset(rest, rest, poses))
    assert_allclose(np.array(results)[..., :3, :3], np.array(poses)[..., :3, :3], atol=1e-6)
    assert_allclose(to_local(results[0])[1:, :3, 3], own[1:, :3, 3], atol=1e-6)


def test_limbs_with_other_axes_that_were_bound_in_another_pose_point_as_the_donors():
    rng = np.random.default_rng(1)
    rest, *poses = figure(rng)
    lowered = to_local(rest)
    lowered[[4, 7], :3, :3] = lowered[[4, 7], :3, :3] @ Rotation.from_euler("z", 45, degrees=True).as_matrix()
    own = to_world(lowered) @ placed(Rotation.random(BONES, rng).as_matrix())
    result = borrowed_poses(asset(own, own), asset(rest, rest, poses))[0]
    for hand, shoulder in ((6, 4), (9, 7)):
        assert_allclose(
            (result[hand] - result[shoulder])[:3, 3], (poses[0][hand] - poses[0][shoulder])[:3, 3], atol=1e-6
        )


def test_other_axes_without_any_rest_pose_are_refused():
    rng = np.random.default_rng(0)
    rest, *poses = figure(rng)
    their_poses = list(poses @ placed(Rotation.random(BONES, rng).as_matrix()))
    with pytest.raises(MeshreelError, match=r"other axes.*\nExport it with its mesh"):
        borrow_clip(asset(rest, rest), asset(their_poses[0], poses=their_poses), "Move")
