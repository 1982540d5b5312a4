"""glTF scenes, skins, morph targets and limits, against closed forms."""

import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from colorsweep.meshes import MeshFileError
from colorsweep.meshes.formats.gltf import referenced_files
from colorsweep.meshes.formats.source import Source
from colorsweep.meshes.mesh import units_of

from .gltf_files import TRIANGLE, File, X, Y, Z, assert_at, turn

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*coincident vertices")


@pytest.fixture
def file(tmp_path):
    return File(tmp_path)


def test_the_unit_is_the_meter_and_y_is_up(file):
    for mesh in (file.load(), file.load(weld=True), file.play().mesh):
        assert units_of(mesh) == ("y", 1)


def test_only_the_default_scene_is_read(file):
    file.nodes = [{"mesh": 0, "translation": [k, 0, 0]} for k in range(3)]
    file.meshes.append(file.meshes[0])
    file.tree["scenes"] = [{"nodes": [1]}, {"nodes": [2]}, {}]
    assert_at(file.load().points, TRIANGLE + X)
    file.tree["scene"] = 1.0  # The specification lets integers be written so.
    assert_at(file.load().points, TRIANGLE + 2 * X)
    file.tree["scene"] = 2
    with pytest.raises(MeshFileError, match="its scene shows no mesh"):
        file.load()


def test_a_file_with_no_scenes_gives_all_its_meshes_in_their_order(file):
    file.meshes.append(file.meshes[0])
    file.nodes = [{"mesh": 1, "translation": [5, 0, 0]}]
    assert_at(file.load().points, TRIANGLE, TRIANGLE + 5 * X)


def test_a_hidden_node_hides_all_below_it(file):
    hidden = {"KHR_node_visibility": {"visible": False}}
    file.nodes += [{"children": [2], "extensions": hidden}, {"mesh": 0, "translation": [1, 0, 0]}]
    assert_at(file.load().points, TRIANGLE)


def test_each_instance_has_its_own_place_winding_and_uvs(file):
    file.primitive["attributes"]["TEXCOORD_0"] = file.accessor([[0, 1], [1, 1], [0, 0]])
    file.nodes += [{"mesh": 0, "scale": [-1, 1, 1]}, {"mesh": 0}]
    mesh = file.load()
    assert_at(mesh.points, TRIANGLE, TRIANGLE * [-1, 1, 1], TRIANGLE)
    assert mesh.faces.tolist() == [[0, 1, 2], [3, 5, 4], [6, 7, 8]]
    assert_allclose(mesh.uvs, np.array([[0, 0], [1, 0], [0, 1]])[mesh.faces % 3])


def test_meshes_share_an_accessor_s_vertices_only_while_they_are_in_one_place(file):
    file.meshes.append({"primitives": [{**file.primitive, "mode": 3}]})
    file.nodes.append({"mesh": 1})
    assert file.load().lines.tolist() == [[0, 1], [1, 2]]
    file.animate(1, "translation", [0, 1], [0 * X, X])
    assert_at(file.play().points_at(1), TRIANGLE, TRIANGLE + X)
    file.nodes[1]["translation"] = [0, 1, 0]
    assert_at(file.load().points, TRIANGLE, TRIANGLE + Y)
    assert file.load().lines.tolist() == [[3, 4], [4, 5]]


def test_primitives_share_vertices_unless_they_deform_differently(file):
    file.morph(X)
    file.nodes += [{"translation": [0, 1, 0]}]
    file.skin([1])
    file.meshes[0] = {"primitives": [file.primitive, {**file.primitive, "mode": 3}], "weights": [1]}
    assert_at(file.load().points, TRIANGLE + X + Y)
    file.morph(Z)
    assert_at(file.load().points, TRIANGLE + Z + Y, TRIANGLE + X + Y)


def test_gpu_instances_are_placed_within_their_node(file):
    attributes = {
        "TRANSLATION": file.accessor([X, Y]),
        "ROTATION": file.accessor([[0, 0, 0, 127], [0, 0, 90, 90]], "int8", normalized=True),
        "SCALE": file.accessor([[1, 1, 1], [-2, 1, 1]]),
    }
    file.nodes[0] |= {
        "scale": [3, 1, 1],
        "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}},
    }
    file.tree["extensionsRequired"] = ["EXT_mesh_gpu_instancing"]
    mesh = file.load()
    assert_at(mesh.points / [3, 1, 1], TRIANGLE + X, turn(90).apply(TRIANGLE * [-2, 1, 1]) + Y)
    assert mesh.faces.tolist() == [[0, 1, 2], [3, 5, 4]]


@given(st.integers(0, 2**32), st.lists(st.booleans(), min_size=1, max_size=5))
def test_a_chain_of_nodes_applies_each_transform_in_turn(tmp_path_factory, seed, as_matrices):
    rng = np.random.default_rng(seed)
    file = File(tmp_path_factory.getbasetemp())
    expected = TRIANGLE
    handedness = 1
    for child, as_matrix in enumerate(as_matrices):
        translation = rng.normal(size=3)
        rotation = Rotation.from_rotvec(rng.normal(size=3))
        scale = rng.normal(size=3)
        node = {"translation": list(translation), "rotation": list(rotation.as_quat()), "scale": list(scale)}
        if as_matrix:
            columns = np.vstack([rotation.apply(np.diag(scale)), translation])
            node = {"matrix": np.column_stack([columns, [0, 0, 0, 1]]).ravel().tolist()}
        file.nodes.append(node | {"children": [child]})
        expected = rotation.apply(expected * scale) + translation
        handedness *= scale.prod()
    mesh = file.load()
    assert_at(mesh.points, expected)
    assert mesh.faces.tolist() == [[0, 1, 2] if handedness > 0 else [0, 2, 1]]


def test_a_hierarchy_may_be_deeper_than_python_s_stack(file):
    file.nodes += [{"children": [child], "translation": [1, 0, 0]} for child in range(3000)]
    file.animate(3000, "translation", [0, 1], [X, 2 * X])
    assert_at(file.play().points_at(1), TRIANGLE + 3001 * X)


def test_a_skin_follows_its_joints_and_not_its_own_node(file):
    file.nodes[0] |= {"translation": [9, 9, 9], "scale": [-1, 1, 1]}
    file.nodes += [
        {"scale": [0.01] * 3, "children": [0, 2]},
        {"translation": [0, 2, 0], "rotation": list(turn(90).as_quat())},
    ]
    file.skin([2])
    assert_at(file.load().points * 100, turn(90).apply(TRIANGLE) + 2 * Y)
    inverse_bind = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, -2, 0, 1]
    file.skin([2], inverseBindMatrices=file.accessor([inverse_bind]))
    assert_at(file.load().points * 100, turn(90).apply(TRIANGLE - 2 * Y) + 2 * Y)
    assert file.load().faces.tolist() == [[0, 1, 2]]
    file.nodes[1]["scale"] = [1, 1, -1]
    assert file.load().faces.tolist() == [[0, 2, 1]]


@pytest.mark.parametrize(("dtype", "whole"), [("uint8", 255), ("uint16", 65535), ("float32", 0.9)])
def test_all_sets_of_joints_count(dtype, whole, file):
    file.nodes += [{"translation": [5, 0, 0]}, {"translation": [0, 5, 0]}]
    file.skin([2, 1], joints=[1, 200, 0, 0])  # A joint with no weight may be anything.
    normalized = dtype != "float32"
    file.primitive["attributes"] |= {
        "WEIGHTS_0": file.accessor([[whole / 5, 0, 0, 0]] * 3, dtype, normalized=normalized),
        "JOINTS_1": file.accessor([[1, 1, 0, 1]] * 3, "uint16"),
        "WEIGHTS_1": file.accessor([[0, 0, 4 * whole / 5, 0]] * 3, dtype, normalized=normalized),
    }
    assert_at(file.load().points, TRIANGLE + X + 4 * Y)


def test_a_vertex_with_no_weight_follows_its_first_joint(file):
    file.nodes += [{}, {"translation": [1, 0, 0]}]
    file.skin([1, 2], joints=[1, 0, 0, 0], weights=[0, 0, 0, 0])
    assert_at(file.load().points, TRIANGLE + X)


def test_a_node_s_morph_weights_override_its_mesh_s(file):
    file.morph(X, Y)
    assert_at(file.load().points, TRIANGLE)
    file.meshes[0]["weights"] = [0.5, -1]
    file.nodes += [{"mesh": 0, "weights": [0, 2]}, {"mesh": 0, "weights": [0, 0]}]
    assert_at(file.load().points, TRIANGLE + X / 2 - Y, TRIANGLE + 2 * Y, TRIANGLE)


def test_sparse_and_empty_morph_targets_apply_before_the_skin(file):
    file.primitive["targets"] = [
        {"NORMAL": 0},
        {"POSITION": file.declare(count=3)},
        {"POSITION": file.sparse(3, [2], [X])},
    ]
    file.meshes[0]["weights"] = [1, 1, 2]
    file.nodes += [{"rotation": list(turn(90).as_quat())}]
    file.skin([1])
    assert_at(file.load().points, turn(90).apply(TRIANGLE + np.outer([0, 0, 2], X)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "cycle"),
        ({"nodes": [{"mesh": 0}, {"children": [2]}, {"children": [1]}]}, "cycle"),
        ({"nodes": [{"mesh": 0}, {"children": [0]}, {"children": [0]}]}, "listed as a child twice"),
        ({"nodes": [{"mesh": 0, "children": [7]}]}, r"nodes\[7\] is used, but not defined"),
        ({"nodes": [{"mesh": 0, "scale": [1, 1]}]}, "scale must have 3 numbers"),
        ({"nodes": [{"mesh": 0, "scale": [1e308] * 3}]}, "not finite"),
        ({"nodes": [{"mesh": 0, "weights": [1, 1]}]}, "2 weights for 1 morph targets"),
        ({"skins": [{"joints": []}]}, "not among the 0 of its skin"),
        ({"nodes": [], "meshes": []}, "there is no mesh in it"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "export it with no compression"),
        ({"extensionsRequired": ["ACME_displacement"]}, "needs 'ACME_displacement'"),
        ({"asset": {"version": "2.1", "minVersion": "2.1"}}, "needs glTF '2.1'"),
    ],
)
def test_a_broken_or_unsupported_file_is_refused(change, cause, file):
    file.morph(X)
    file.skin([0])
    file.tree |= change
    with pytest.raises(MeshFileError, match=cause):
        file.load()


def test_required_extensions_that_move_no_vertex_are_accepted(file):
    file.tree["extensionsRequired"] = ["KHR_materials_unlit", "EXT_texture_webp", "KHR_mesh_quantization"]
    file.primitive["attributes"]["POSITION"] = file.accessor(TRIANGLE, "int16")
    assert_at(file.load().points, TRIANGLE)


def test_instances_count_toward_the_limits(file):
    file.nodes *= 100
    assert file.load(max_nodes=300).num_nodes == 300
    with pytest.raises(MeshFileError, match="300 nodes are more than the limit of 299"):
        file.load(max_nodes=299)
    file.primitive["indices"] = file.accessor([0, 1, 2] * 1000, "uint8")
    with pytest.raises(MeshFileError, match="300,000 indices"):
        file.load(max_nodes=300)
    file.nodes *= 11
    file.meshes[0]["primitives"] *= 1000
    with pytest.raises(MeshFileError, match="limit of 1,000,000 primitives"):
        file.load()


@pytest.mark.parametrize(("count", "cause"), [(10**12, "nodes are more than"), (30_000_000, "for its size")])
def test_a_small_file_can_not_declare_its_way_to_much_memory(count, cause, file):
    attributes = {"_ID": file.declare(count=count)}
    file.nodes[0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    with pytest.raises(MeshFileError, match=cause):
        file.load()
    file.nodes = [{"mesh": 0}]
    file.primitive["attributes"]["POSITION"] = file.sparse(count, [0], [X])
    with pytest.raises(MeshFileError, match=cause):
        file.load()


def places_in(value):
    """Yield each list or dict within some JSON, once with each of its keys."""
    if isinstance(value, list | dict):
        for key in range(len(value)) if isinstance(value, list) else value:
            yield value, key
            yield from places_in(value[key])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")
def test_any_wrong_value_in_a_character_gives_a_pose_or_a_mesh_file_error(file):
    instances = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}
    file.nodes += [{"children": [2], "scale": [1, 2, 3]}, {"mesh": 0, "extensions": instances}]
    file.skin([1, 2], inverseBindMatrices=file.accessor([np.eye(4).ravel()] * 2))
    file.primitive["targets"] = [{"POSITION": file.sparse(3, [1], [X])}]
    file.animate(1, "rotation", [0, 1], turn([[0], [90]]).as_quat())
    file.animate(0, "weights", [0, 1], [0, 0, 0, 0, 1, 0], "CUBICSPLINE")
    file.tree |= {"scene": 0, "scenes": [{"nodes": [0, 1]}]}
    refused = 0
    for holder, key in list(places_in([file.tree, file.nodes, file.meshes])):
        right = holder[key]
        for wrong in (None, -1, 0, 2, 0.5, 10**30, float("nan"), "x", [], [[1]], {}):
            holder[key] = wrong
            try:
                animation = file.play()
                assert animation.points_at(0.5).shape == animation.mesh.points.shape
            except MeshFileError:
                refused += 1
        holder[key] = right
    assert refused > 1000


def test_referenced_files_are_listed_without_being_opened(tmp_path):
    uris = ["my%20data.bin", "../shared.bin", "data:;base64,AAAA", "my data.bin"]
    tree = {
        "asset": {"version": "2.0"},
        "extensionsRequired": ["KHR_draco_mesh_compression"],
        "buffers": [{}, *({"uri": uri} for uri in uris)],
        "images": [{"uri": "maps/skin.png"}, {"bufferView": 0}, {"uri": "https://example.invalid/a.png"}],
        "extensions": {"EXT_lights_ies": {"lights": [{"uri": "lamp.ies"}]}},
    }
    text = json.dumps(tree).encode()
    (tmp_path / "a.gltf").write_bytes(text)
    (tmp_path / "a.glb").write_bytes(
        struct.pack("<4s3I4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text
    )
    expected = [tmp_path / name for name in ("my data.bin", "../shared.bin", "maps/skin.png", "lamp.ies")]
    for name in ("a.gltf", "a.glb"):
        assert referenced_files(Source(tmp_path / name, 0)) == expected


def test_a_buffer_is_read_from_its_own_file(file):
    (file.path.parent / "x y.bin").write_bytes(file.data)
    file.tree["buffers"] = [{"uri": "x%20y.bin"}]
    file.nodes[0]["name"] = r"C:\xyz"  # An escaped backslash, and no stray byte.
    assert_at(file.load().points, TRIANGLE)
