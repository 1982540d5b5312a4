"""Files that have lost their contents, and meshes that never had any."""

import gzip
import io

import numpy as np
import pytest

from colorsweep.coloring import Coloring
from colorsweep.meshes import Mesh, MeshFileError, load, save
from colorsweep.meshes.files import READERS

VTK = "# vtk DataFile Version 3.0\n\nASCII\nDATASET "
HEADERS = {
    "a.obj": "# Blender\nmtllib a.mtl\n",
    "b.obj": "# Blender\n",
    "a.ply": "ply\nformat ascii 1.0\nelement vertex 0\nproperty float x\nproperty float y\nend_header\n",
    "a.off": "OFF\n0 0 0\n",
    "a.stl": "solid a\nendsolid a\n",
    "b.stl": b"binary".ljust(80) + bytes(4),
    "a.gltf": '{"asset": {"version": "2.0"}}',
    "a.msh": "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n0\n$EndNodes\n$Elements\n0\n$EndElements\n",
    "a.vtk": f"{VTK}POLYDATA\nPOINTS 0 float\n",
    "b.vtk": f"{VTK}STRUCTURED_POINTS\nDIMENSIONS 0 0 0\n",
    "a.vtu": '<VTKFile type="UnstructuredGrid"><UnstructuredGrid/></VTKFile>',
    "a.vti": '<VTKFile type="ImageData"><ImageData/></VTKFile>',
    "a.mesh": "MeshVersionFormatted 2\nDimension 3\nVertices\n0\nEnd\n",
    "a.inp": "*Heading\n*Node\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real general\n0 0 0\n",
    "a.col": "p edge 0 0\n",
    "a.csv": "source,target\n",
    "a.txt": "# FromNodeId ToNodeId\n",
}


@pytest.mark.parametrize("suffix", READERS)
def test_an_emptied_file_is_called_empty(suffix, loads):
    with pytest.raises(MeshFileError, match="the file is empty"):
        loads(f"a{suffix}", b"")


@pytest.mark.parametrize("suffix", [suffix for suffix in READERS if "usd" not in suffix])
@pytest.mark.parametrize(
    "data", [b" \r\n", b"\xef\xbb\xbf", gzip.compress(b"")], ids=["spaces", "bom", "gzip"]
)
def test_a_blank_file_is_refused(suffix, data, loads):
    with pytest.raises(MeshFileError):
        loads(f"a{suffix}", data)


@pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")
@pytest.mark.parametrize("name", HEADERS)
def test_a_header_alone_is_refused(name, loads):
    with pytest.raises(MeshFileError, match=r"no (vertices|mesh|\*Node|edges)"):
        loads(name, HEADERS[name])


def test_an_array_of_no_rows_is_refused(loads):
    file = io.BytesIO()
    np.save(file, np.empty((0, 3), int))
    with pytest.raises(MeshFileError, match="no vertices"):
        loads("a.npy", file.getvalue())


def test_a_graph_may_have_nodes_and_no_edges(loads):
    assert loads("a.col", "p edge 5 0\n").num_nodes == 5


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".vtu"])
def test_an_empty_mesh_that_we_saved_comes_back(suffix, tmp_path):
    save(Mesh(np.empty((0, 3))), tmp_path / f"a{suffix}")
    assert load(tmp_path / f"a{suffix}").points.shape == (0, 3)


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".json", ".npy", ".npz", ".ply", ".vtu"])
def test_an_emptied_coloring_is_refused(suffix, tmp_path):
    (tmp_path / f"a{suffix}").touch()
    with pytest.raises(MeshFileError):
        Coloring.load(tmp_path / f"a{suffix}")
