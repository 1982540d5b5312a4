"""What holds for every format: gzip, files of other kinds, and the libraries' readers."""

import gzip
import shutil
import sys
import tracemalloc

import numpy as np
import pytest

from colorsweep.meshes import MeshFileError, beam, grid, load
from colorsweep.meshes.files import READERS

from ..files import GOOD, INPUTS, contents, elements

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")

LFS = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d7a' * 16}\nsize 12345\n"


def test_any_file_may_be_gzipped(written, tmp_path):
    for path in INPUTS.glob("*.ele"):
        (tmp_path / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for path in [*written, *(INPUTS / name for name in GOOD if not name.endswith(".gz"))]:
        packed = tmp_path / f"{path.name}.gz"
        packed.write_bytes(gzip.compress(path.read_bytes()))
        assert contents(load(packed)) == contents(load(path)), path
    # A browser may unpack a file and keep its name, or the reverse.
    assert load(shutil.copy(INPUTS / "obj_packed.obj.gz", tmp_path / "a.obj")).num_nodes == 4
    assert load(shutil.copy(INPUTS / "gmsh1_tets.msh", tmp_path / "a.msh.gz")).num_nodes == 5


def test_cut_or_endless_gzip_is_refused(loads):
    with pytest.raises(MeshFileError, match="gzip data is broken or truncated"):
        loads("a.obj.gz", (INPUTS / "obj_packed.obj.gz").read_bytes()[:-9])
    data = gzip.compress(b"\n" * (10 << 20)) * 30
    tracemalloc.start()
    with pytest.raises(MeshFileError, match="unpacks to more than"):
        loads("a.obj.gz", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 << 20


@pytest.mark.parametrize("suffix", [*READERS, ".xdmf"])
def test_a_whole_file_of_another_kind_is_quoted_and_not_called_truncated(suffix, loads):
    others = {
        LFS: "Git LFS pointer.*'version https://git-lfs",
        "\n<!DOCTYPE html>\n<html>v 1\n": "web page.*'<!DOCTYPE html>'",
        b"\x89PNG\r\n\x1a\n" + bytes(range(200)): "picture.*PNG",
    }
    if suffix not in (".ele", ".csv", ".tsv", ".txt", ".edges", ".edgelist"):
        others["Dear reader,\nthe mesh will follow.\n" * 5] = "starts 'Dear reader,'"
    for data, words in others.items():
        with pytest.raises(MeshFileError, match=words) as caught:
            loads(f"tetgen_zero_based{suffix}" if suffix == ".node" else f"b{suffix}", data)
        assert "trunc" not in caught.value.cause


@pytest.mark.parametrize(
    "suffix", [".xdmf", ".nas", ".avs", ".su2", ".mdpa", ".dat", ".vol", ".vol.gz", ".f3grid", ".3mf"]
)
def test_libraries_read_further_formats_in_the_files_numbering(suffix, tmp_path, loads, capfd):
    meshio = pytest.importorskip("meshio")
    trimesh = pytest.importorskip("trimesh")
    mesh = grid(3) if suffix == ".3mf" else beam(3, 2, 2)
    path = tmp_path / f"a{suffix}"
    order = np.random.default_rng(0).permutation(mesh.num_nodes)
    points = mesh.points[order]
    rows = np.argsort(order)[elements(mesh)]
    if suffix == ".3mf":
        trimesh.Trimesh(points, rows, process=False).export(path)
    else:
        meshio.write(path, meshio.Mesh(points, [("tetra", rows)]))
    capfd.readouterr()
    found = load(path)
    assert elements(found) == rows.tolist() and np.allclose(found.points, points)
    with pytest.raises(MeshFileError, match="max_nodes"):
        load(path, max_nodes=3)
    with pytest.raises(MeshFileError):
        loads(path.name, path.read_bytes()[: 4 if suffix == ".f3grid" else path.stat().st_size // 2])
    assert tuple(capfd.readouterr()) == ("", "")


def test_without_the_libraries_the_extra_is_named(loads, monkeypatch):
    for name in ("meshio", "trimesh"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MeshFileError, match="formats extra"):
        loads("a.xdmf", "<Xdmf/>")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_long_table_reads_as_a_short_one_does(ending, loads):
    edges = grid(40).edges
    rows = [f"0,5;{b};{a}" for a, b in edges]
    for name, lines in {
        "a.csv": ["Springs", "", "length;target;source", *rows],
        "b.csv": [
            "length;target;source",
            *rows[:-9],
            '"a;7;8' + rows[-9][3:].replace(";", '";', 1),
            *rows[-8:],
        ],
        "a.txt": ["# From To", *(f"{a}\t{b}" for a, b in edges)],
    }.items():
        assert np.array_equal(loads(name, ending.join(lines)).lines, edges)
    with pytest.raises(MeshFileError, match="line 3002"):
        loads("a.csv", ending.join(["length;target;source", *rows[:3000], "1;2.5;3"]))


def test_a_name_in_latin_1_does_not_spoil_a_gltf(loads):
    path = INPUTS / "gltf_sparse_no_view.gltf"
    named = path.read_bytes().replace(b'{"mesh": 0}', b'{"mesh": 0, "name": "W\xfcrfel"}')
    assert b"\xfc" in named and contents(loads("a.gltf", named)) == contents(load(path))


@pytest.mark.parametrize("section", ["$CAD\n1\n$EndCAD\n", "$CAD\n1\n$ENDCAD\n", "$Cad\n1\n$EndCad\n"])
def test_gmsh_skips_a_users_section_whatever_its_case(section, loads):
    path = INPUTS / "gmsh22_tet10.msh"
    assert contents(loads("a.msh", path.read_bytes() + section.encode())) == contents(load(path))
