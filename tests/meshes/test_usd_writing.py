"""The USD files that we write: their units, their types, and a full disk."""

import errno
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from colorsweep.meshes import Mesh, grid, load, save_frames
from colorsweep.meshes.fields import Fields
from colorsweep.meshes.formats.usd import USD_TYPES, write_frames

from .usd_stages import animation_of, stage, triangle

Usd = pytest.importorskip("pxr.Usd")
UsdGeom = pytest.importorskip("pxr.UsdGeom")

SAVED = Path(__file__).parent.with_name("saved")
MESH = Mesh(np.eye(3), faces=[[0, 1, 2]])
FRAMES = [MESH.points, 2 * MESH.points]
# Of the types that could hold a field, `convert_usd_type_to_blender` in Blender's importer knows these.
BLENDERS_TYPES = {"int[]", "float[]", "float2[]", "float3[]"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def version_of(opened):
    return opened.GetRootLayer().customLayerData["colorsweep"]["format_version"]


@pytest.mark.parametrize(
    ("metadata", "expected"), [("", (0.01, "Y")), ('metersPerUnit = 0.3\nupAxis = "Z"', (0.3, "Z"))]
)
def test_a_stage_is_written_back_at_its_size(metadata, expected):
    mesh = load(stage(triangle(), metadata=metadata))
    save_frames(mesh, [mesh.points], "out.usda")
    written = Usd.Stage.Open("out.usda")
    assert (UsdGeom.GetStageMetersPerUnit(written), UsdGeom.GetStageUpAxis(written)) == expected
    assert_array_equal(load("out.usda").points, mesh.points)


def test_every_field_has_a_type_that_blender_takes_and_keeps_its_values():
    tensors = np.arange(54).reshape(2, 3, 3, 3)
    point_data = {
        "t": tensors,
        "t_y": np.array([True, False, True]),
        "signed": np.array([-(2**62) - 1, 0, 1]),
        "unsigned": np.array([2**64 - 1, 0, 1], np.uint64),
        "pair": np.ones((3, 2)),
    }
    save_frames(MESH, FRAMES, "a.usdc", point_data=point_data, cell_data={"still": np.eye(3)[None]})
    written = Usd.Stage.Open("a.usdc")
    surface = written.GetPrimAtPath("/simulation/surface")
    found = {p.GetPrimvarName(): p for p in UsdGeom.PrimvarsAPI(surface).GetPrimvarsWithAuthoredValues()}
    assert {str(primvar.GetTypeName()) for primvar in found.values()} == BLENDERS_TYPES
    assert_array_equal(np.stack([found[name].Get(1) for name in ("t_x", "t_y_2", "t_z")], axis=1), tensors[1])
    assert_array_equal(found["t_y"].Get(), [1, 0, 1])
    assert_array_equal(found["still_y"].Get(), [[0, 1, 0]])
    for name in ("signed", "unsigned"):
        assert list(surface.GetAttribute(f"exact:{name}").Get()) == point_data[name].tolist()
        assert_array_equal(found[name].Get(), point_data[name].astype(np.float32))
    assert version_of(written) == 2


def test_a_file_that_needs_no_new_type_keeps_version_1():
    save_frames(MESH, FRAMES, "a.usda", point_data={"force": np.eye(3)})
    assert version_of(Usd.Stage.Open("a.usda")) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_saved_frames_of_every_version_play(version):
    path = SAVED / f"frames_v{version}.usda"
    animation = animation_of(path)
    assert (version_of(Usd.Stage.Open(str(path))), animation.seconds) == (version, 0.25)
    assert_array_equal(load(path).faces, MESH.faces)
    assert_array_equal([animation.points_at(0), animation.points_at(0.25)], FRAMES)


@pytest.mark.parametrize("suffix", USD_TYPES)
def test_a_full_disk_is_an_os_error_and_leaves_no_file(suffix):
    resource = pytest.importorskip("resource")
    mesh = grid(10)
    frames = np.random.default_rng(0).random((5, 100, 3))
    path = Path(f"out{suffix}")
    arguments = mesh, frames, Fields({}, {}), 60, "y", 1, path
    write_frames(*arguments)
    size = path.stat().st_size
    path.unlink()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in (0, 100, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            with pytest.raises(OSError, match=path.name) as caught:
                write_frames(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert (caught.value.errno, list(Path().iterdir())) == (errno.EFBIG, [])
