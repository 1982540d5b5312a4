"""USD and glTF place their meshes, and may turn them over."""

import base64
import json

import numpy as np
import pytest

from colorsweep.meshes import MeshFileError, MeshFileWarning, load

SQUARE = """def Mesh "M" {
    point3f[] points = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
    int[] faceVertexCounts = [3, 3]
    int[] faceVertexIndices = [0, 1, 2, 0, 2, 3]
    texCoord2f[] primvars:st = [(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)] (
        interpolation = "faceVarying"
    )
    MORE
}
"""
MIRROR = 'float3 xformOp:scale = (-1, 1, 1)\nuniform token[] xformOpOrder = ["xformOp:scale"]\n'
LEFT = 'uniform token orientation = "leftHanded"\n'


@pytest.fixture
def pxr():
    return pytest.importorskip("pxr")


def facing(mesh):
    a, b, c = mesh.points[mesh.triangles.T]
    return np.sign(np.cross(b - a, c - a)[:, 2]).tolist()


@pytest.mark.parametrize(
    ("more", "signs"),
    [
        ("", [1, 1]),
        (LEFT, [-1, -1]),
        (MIRROR, [1, 1]),
        (LEFT + MIRROR, [-1, -1]),
        (LEFT + "int[] holeIndices = [0]", [-1]),
    ],
)
def test_usd_faces_keep_their_outsides_and_uvs(more, signs, loads, pxr):
    mesh = loads("a.usda", "#usda 1.0\n" + SQUARE.replace("MORE", more))
    assert (facing(mesh), mesh.num_nodes) == (signs, 4) and 3 in mesh.faces
    assert np.array_equal(mesh.uvs, np.abs(mesh.points[mesh.faces][:, :, :2]))


def test_other_usd_shapes_are_a_warning(loads, pxr):
    with pytest.warns(MeshFileWarning, match="the Cube /C"):
        loads("a.usda", '#usda 1.0\ndef Cube "C" {}\n' + SQUARE.replace("MORE", ""))


@pytest.mark.parametrize("holder", ["def", "over"])
def test_a_point_instancer_gives_its_instances_and_not_its_prototypes(holder, loads, pxr):
    text = f"""#usda 1.0
def PointInstancer "I" {{
    double3 xformOp:translate = (0, 0, 7)
    uniform token[] xformOpOrder = ["xformOp:translate"]
    rel prototypes = [</I/P/M>]
    int[] protoIndices = [0, 0, 0]
    point3f[] positions.timeSamples = {{ 3: [(10, 0, 0), (20, 0, 0), (30, 0, 0)] }}
    float3[] scales.timeSamples = {{ 3: [(2, 2, 2), (1, 1, 1), (-1, 1, 1)] }}
    int64[] invisibleIds = [1]
    {holder} "P" {{
        {SQUARE.replace("MORE", MIRROR)}
    }}
}}"""
    mesh = loads("a.usda", text)
    assert mesh.points[[2, 6]].tolist() == [[8, 2, 7], [31, 1, 7]] and facing(mesh) == [1] * 4


def test_simulate_takes_a_stages_axis_and_units(command, tmp_path, pxr):
    for name, meters in (("cm", 0.01), ("floor", 1)):
        head = f'#usda 1.0\n(\nupAxis = "Z"\nmetersPerUnit = {meters}\n)\n'
        low = "double3 xformOp:translate = (-0.3, -0.5, -0.05)\n"
        low += 'uniform token[] xformOpOrder = ["xformOp:translate"]'
        (tmp_path / f"{name}.usda").write_text(head + SQUARE.replace("MORE", low if name == "floor" else ""))
    fall = "simulate cm.usda --pin none --damping 0 --frames 12 -o a.npz"
    for flags, drop in (("", [0, 0, 19.62]), (" --up y --scale 1", [0, 0.1962, 0])):
        assert command(fall + flags)[0] == 0
        assert -np.load("a.npz")["positions"][-1, 0] == pytest.approx(drop, rel=0.02, abs=1e-3)
    assert command(fall + " --collider floor.usda -o a.usda")[0] == 0
    assert np.load("a.npz")["positions"][-1, 0, 2] == pytest.approx(-4.8, abs=0.1)
    stage = pxr.Usd.Stage.Open("a.usda")
    assert (pxr.UsdGeom.GetStageUpAxis(stage), pxr.UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 0.01)
    assert load("a.usda").points.max() == 1


@pytest.mark.parametrize("mode", [4, 5, 6])
@pytest.mark.parametrize("scales", [(-1, 1), (1, -1), (-1, -1)])
def test_a_mirrored_gltf_node_keeps_its_outside(mode, scales, loads):
    data = base64.b64encode(np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]]).tobytes()).decode()
    tree = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": f"data:;base64,{data}"}],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}]}],
        "nodes": [{"children": [1], "scale": [scales[0], 1, 1]}, {"mesh": 0, "scale": [1, scales[1], 1]}],
    }
    assert facing(loads("a.gltf", json.dumps(tree))) == [1]
    tree["nodes"].append({"mesh": 0, "translation": [0, 0, 1]})
    assert facing(loads("a.gltf", json.dumps(tree))) == [1, 1]


def test_usd_in_latin_1_is_refused_with_the_cause(pxr, loads):
    text = "#usda 1.0\n" + SQUARE.replace("MORE", "").replace('"M"', '"W\xfcrfel"')
    with pytest.raises(MeshFileError, match="aren't UTF-8"):
        loads("a.usda", text.encode("latin-1"))
