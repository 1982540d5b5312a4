"""glTF animations, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from colorsweep.meshes import MeshFileError, MeshFileWarning

from .gltf_files import TRIANGLE, File, X, Y, Z, assert_at, turn

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*coincident vertices")


@pytest.fixture
def file(tmp_path):
    return File(tmp_path)


def test_a_file_with_no_animation_stands_still(file):
    animation = file.play()
    assert animation.seconds == 0
    assert_at(animation.points_at(5), TRIANGLE)


@pytest.mark.parametrize(
    ("interpolation", "heights"), [("LINEAR", [1, 1, 2, 3, 5, 7, 7]), ("STEP", [1, 1, 1, 3, 3, 7, 7])]
)
def test_keys_are_interpolated_and_held_at_both_ends(interpolation, heights, file):
    file.nodes[0] |= {"translation": [9, 9, 9], "scale": [2, 2, 2]}
    file.animate(0, "translation", [0.1, 0.3, 0.7], [Y, 3 * Y, 7 * Y], interpolation)
    animation = file.play()
    assert animation.seconds == pytest.approx(0.7)
    for time, height in zip([0, 0.1, 0.2, 0.3, 0.5, 0.7, 9], heights, strict=True):
        assert_at(animation.points_at(time), 2 * TRIANGLE + height * Y)
    assert_at(animation.mesh.points, 2 * TRIANGLE + Y)
    assert_at(file.load().points, 2 * TRIANGLE + 9)


@given(st.integers(0, 2**32), st.floats(0, 3))
def test_a_joint_turns_the_short_way_at_a_steady_rate(tmp_path_factory, seed, time):
    quaternions = np.random.default_rng(seed).normal(size=(3, 4))
    quaternions = np.round(32767 * quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True))
    quaternions = quaternions[[0, 1, 1, 2]] * [[1], [1], [-1], [1]]
    file = File(tmp_path_factory.getbasetemp())
    file.nodes.append({})
    file.skin([1])
    file.animate(1, "rotation", [0, 0.5, 1, 3], quaternions, dtype="int16", normalized=True)
    expected = Slerp([0, 0.5, 1, 3], Rotation.from_quat(quaternions))(time)
    assert_at(file.play().points_at(time), expected.apply(TRIANGLE))


@pytest.mark.parametrize(
    ("path", "width"), [("translation", 3), ("scale", 3), ("rotation", 4), ("weights", 2)]
)
def test_cubic_splines_agree_with_scipy(path, width, file):
    times = [0.5, 1, 3]
    keys = np.random.default_rng(0).normal(size=(3, 3, width)).astype(np.float32)
    file.morph(X, Y)
    file.animate(0, path, times, keys.reshape(-1, 1 if path == "weights" else width), "CUBICSPLINE")
    animation = file.play()
    moved = {
        "translation": lambda value: TRIANGLE + value,
        "scale": lambda value: TRIANGLE * value,
        "rotation": lambda value: Rotation.from_quat(value).apply(TRIANGLE),
        "weights": lambda value: TRIANGLE + np.append(value, 0),
    }[path]
    for time, key in [(0, 0), (0.6, 0), (1, 1), (2.2, 1), (4, 1)]:
        rates = [keys[key, 2], keys[key + 1, 0]]
        spline = CubicHermiteSpline(times[key : key + 2], keys[key : key + 2, 1], rates)
        assert_at(animation.points_at(time), moved(spline(np.clip(time, 0.5, 3))))


def test_a_node_with_a_matrix_keeps_what_is_not_animated(file):
    file.nodes[0]["matrix"] = [0, 2, 0, 0, -2, 0, 0, 0, 0, 0, 2, 0, 9, 9, 9, 1]
    file.animate(0, "translation", [0, 1], [0 * X, X])
    assert_at(file.play().points_at(1), turn(90).apply(2 * TRIANGLE) + X)


def test_an_animation_pointer_may_drive_one_morph_weight(file):
    file.morph(X, Y)
    file.meshes[0]["weights"] = [1, 0]
    file.nodes.append({"mesh": 0})
    target = file.animate(0, "pointer", [0, 1], [0, 4])
    del target["node"]
    target["extensions"] = {"KHR_animation_pointer": {"pointer": "/nodes/0/weights/1"}}
    assert_at(file.play().points_at(0.5), TRIANGLE + X + 2 * Y, TRIANGLE + X)
    target["extensions"]["KHR_animation_pointer"]["pointer"] = "/materials/0/alphaCutoff"
    assert file.play().seconds == 0


def test_animations_of_different_objects_play_together(file):
    file.morph(Z)
    file.nodes += [{"mesh": 0}, {"camera": 0}]
    file.animate(2, "translation", [0, 9], [0 * X, X])
    file.animate(0, "translation", [0, 1], [0 * X, X])
    file.animate(1, "translation", [0, 2], [0 * Y, Y])
    file.animate(0, "weights", [0, 1], [0, 1])
    animation = file.play()
    assert animation.seconds == 2
    assert_at(animation.points_at(1), TRIANGLE + X + Z, TRIANGLE + Y / 2)


def test_of_a_skeleton_s_animations_the_first_that_moves_plays(file):
    file.nodes += [{"children": [2]}, {}]
    file.skin([2, 1])
    file.animate(1, "translation", [0, 5], [Z, Z], name="T-pose")
    file.animate(1, "translation", [0, 1], [0 * X, X], name="Walk")
    file.animate(2, "translation", [0, 2], [0 * Y, Y], name="Wave")
    with pytest.warns(MeshFileWarning, match="'Walk' plays, and not 'Wave'"):
        animation = file.play()
    assert animation.seconds == 1
    assert_at(animation.points_at(2), TRIANGLE + X)


@pytest.mark.parametrize(
    ("times", "values", "interpolation", "cause"),
    [
        ([1, 0], [X, Y], "LINEAR", "key times that increase"),
        ([0, np.nan], [X, Y], "LINEAR", "key time nan is not finite"),
        ([0, 1], [X, Y], "CUBICSPLINE", "2 items for 6 key values"),
        ([0, 1], [0, 1], "LINEAR", "must be a VEC3"),
        ([0, 1], [X, Y], "BEZIER", "unknown interpolation"),
    ],
)
def test_a_broken_animation_is_refused_only_when_it_is_played(times, values, interpolation, cause, file):
    file.animate(0, "translation", times, values, interpolation)
    assert_at(file.load().points, TRIANGLE)
    with pytest.raises(MeshFileError, match=cause):
        file.play()
