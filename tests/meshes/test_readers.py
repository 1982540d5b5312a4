"""Every reader, on awkward, broken and doubtful files."""

import base64
import io
import json
import re
import tracemalloc
import warnings

import numpy as np
import pytest

from colorsweep.meshes import MeshFileError, MeshFileWarning, load

from ..conftest import files_in
from ..files import EXPECTED, GOOD, INPUTS, contents, elements, rows_of

TEXT = [name for name in GOOD if not re.search("glb|gz|binary|tristrips|usd|BOM|latin1|excel", name)]

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_files(name):
    expected = EXPECTED[name]
    if "usd" in name:
        pytest.importorskip("pxr")
    if "error" in expected:
        cause, _, line = expected["error"].partition(", line ")
        with pytest.raises(MeshFileError, match=re.escape(name)) as caught:
            load(INPUTS / name)
        assert not line or caught.value.line == int(line)
        assert set(re.findall(r"\w+", cause)) <= set(re.findall(r"\w+", caught.value.cause))
        return
    mesh = load(INPUTS / name)
    assert (mesh.num_nodes, sorted(elements(mesh))) == (expected["nodes"], sorted(expected["elements"]))
    for kind in map(rows_of, (mesh.faces, mesh.cells, mesh.lines)):
        assert kind == [row for row in expected["elements"] if row in kind]
    assert expected.get("count") in (None, len(mesh.cells) or len(mesh.faces))
    assert "labels" not in expected or mesh.labels.tolist() == expected["labels"]


def test_an_npz_of_frames_loads_in_its_first_pose(tmp_path):
    np.savez(tmp_path / "dance.npz", positions=[np.eye(3), 2 * np.eye(3)], faces=[[0, 1, 2]], fps=30.0)
    assert np.array_equal(load(tmp_path / "dance.npz").points, np.eye(3))


def test_every_public_file_opens(shared_data):
    sizes = {path.name: len(elements(load(path))) for path in files_in(shared_data, "*/*")}
    assert min(sizes.values()) > 0
    assert (sizes["bunny.ply"], sizes["Armadillo13K.msh"], sizes["teapot.stl"]) == (16301, 54985, 894)


@pytest.mark.parametrize("name", TEXT)
def test_ordinary_changes_to_text_change_nothing(name, loads):
    text = (INPUTS / name).read_text()
    clean = contents(load(INPUTS / name))
    changed = [text.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", " \t\n  ")]
    changed += [] if "no_last_marker" in name else [text.rstrip()]
    changed += ["\ufeff" + text, text.encode("utf-16"), text.replace(" ", "\t ")]
    if not re.search("csv|vtu|xml|gltf", name):
        changed.append(text.replace("\n", "\n# caf\xe9 1 2 3\n").encode("latin-1"))
    for data in changed:
        assert contents(loads(name, data)) == clean
    assert "tetgen" in name or contents(loads(name.upper(), text)) == clean


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "# FromNodeId\tToNodeId\n0\t1\n1\t2  # last\n"),
        ("a.edges", "% a graph\n  0   1 {'weight': 2}\n1 2 {}\n"),
        ("a.csv", ",a,b\n7,0,1\n8,1,2\n"),
        ("a.csv", ",0,1\n7,0,1\n8,1,2\n"),
        ("a.csv", '"","left","right"\n"1",0,1\n"2",1,2\n'),
        (
            "a.csv",
            'sep=;\nSprings, 2\n\nWeight;Note;Target;Source\n0,5;"a;\nb";1;0\n;;;\n1,5;;2;1\n',
        ),
        ("a.csv", "vertex_1, vertex_2\n0.0, 1.0\nvertex_1, vertex_2\n1.0, 2.0"),
        ("a.txt", "# id source target\n7 0 1\n8 1 2\n"),
        ("a.csv", "from,to,note\n0,1,\n,,half way\n1,2,\n"),
        ("a.txt", "# format: u v\n0 1 5\n1 2 5\n"),
        ("a.txt", "From bunny to graph\n0 1 10\n1 2 10\n"),
        ("a.csv", "Springs from Blender to solver\nsource,target\n0,1\n1,2\n"),
        ("a.csv", "2024 spring export\nNodes,Edges\n3,2\nsource,target\n0,1\n1,2\n"),
        ("a.txt", '"from" "to" "w"\n"1" 0 1 0.5\n"2" 1 2 0.5\n'),
        ("a.csv", "eid,node_i,node_j\n5,0,1\n9,1,2\n"),
        ("a.csv", "weight,vertex_u,vertex_v\n5,0,1\n9,1,2\n"),
        ("a.csv", "node1,node2,start,end\n0,1,7,8\n1,2,7,9\n"),
        ("a.csv", "node,neighbor,weight\n0,1,7\n1,2,7\n"),
        ("a.txt", "0\t\t1\n1 \\\n 2\n"),
        (
            "a.mesh",
            "MeshVersionFormatted 1 Dimension 2\nVertices 3\n0 0\n1 0\n2 0\n"
            "end of it\nEdges 2\n1 2 0\n2 3 0\nEnd",
        ),
        ("a.obj", b"v 0 0 0\n\xc2\xa0v 1 0 0\n\xe2\x80\x83v 2 0 0\nl 1 2 3"),
        ("a.csv", "0;1;0,5\n1;2;0,25\n"),
        ("a.txt", "0.000000000000000000e+00 1.000000000000000000e+00\n1.000000000000000000e+00 2e0\n"),
        ("a.col", "c in C:\\graphs\\\nc wrapped on\nevery line\np col 3 2\nn 1 7\ne 1 2 9\nc \\\ne 2 3\n"),
        ("a.off", "OFF 3 2 0 0 0 0 1 0 0\n2 0\n0 2 0 1 2 1 2"),
        (
            "a.mesh",
            "MeshVersionFormatted 2 Dimension 2 Vertices 3 0 0 1 1 0 1 2 0 1 Corners 1 1 "
            "Edges 2 1 2 0\n2\n3 0 End",
        ),
        (
            "a.msh",
            "$NOD\n3\n1 0 0 0 2 1 0 0\n3 2 0 0\n$ENDNOD\n"
            "$ELM\n3\n1 1 7 1 2 1 2\n2 1 8 1 2 2 1\n3 1 7 1 2 2 3\n$ENDELM",
        ),
        ("a.vtk", "# vtk\n\nASCII\nDATASET STRUCTURED_POINTS\nSPACING 1 1 1\nDIMENSIONS 1 3 1\n"),
        ("a.edgelist", "a b {'weight': 1, 'x': 2}\nb 3 {}\n"),
        ("a.edgelist", "start end {}\nend u {}\n"),
        ("a.txt", "# By NetworkX\nann bob 0.5\nbob cy 2\n"),
        ("a.csv", "ann,bob\nbob,cy\n"),
        ("a.csv", b"source,target\nM\xfcller,M\xf6ller\nM\xf6ller,x\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2.0 3\n2 3e0 .5"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1\n2 3 1\0"),
        ("a.edgelist", "Ann Bob\nBob 1984\n"),
        ("a.edgelist", "7 8 {}\n8 t {}\n"),
        ("a.edgelist", "10.0.0.1 10.0.0.2 {}\n10.0.0.2 10.0.0.3 {}\n"),
        ("a.csv", "New York,Boston,3\nBoston,Salt Lake,4\n"),
        ("a.tsv", "New York\tBoston\nBoston\tSalt Lake\n"),
        ("a.csv", "left,right\n0,1\nleft,right\n1,2\n"),
        ("a.inp", "*Node\n1,0\n2,1\n3,2\n*Element,type=CONN3D2\n1,1,2\n2, ,2\n3,3,\n4,2,3\n"),
        ("a.gr", "p sp 3 2\na 1 2 5\na 2 3 5\n"),
        (
            "a.mtx",
            "%%matrixmarket MATRIX coordinate complex hermitian\n% a\nb 2\n3 3 2\n1 2 1D0 0\n% x\n2 3 0 0",
        ),
        ("a.off", "COFF3 2 0\n0 0 0 9 9 9 9\n1 0 0 9 9 9 9\n2 0 \\\n 0 9 9 9 9\n2 0 1\n2 1 2\n"),
        (
            "a.mesh",
            "Dimension 2\nVertices 3\n0 0 1\n1 0 1\n2 0 1\nCorners\n1\n1\nEdges\n2\n1 2 0\n2 3 0\nEnd",
        ),
        ("a.vtk", "# vtk\n\nASCII\nDATASET POLYDATA\nPOINTS 3 int\n0 0 0 1 0\n0 2 0 0\nLINES 1 4\n3 0 1 2\n"),
    ],
)
def test_a_path_of_three_nodes_however_it_is_written(name, text, loads):
    mesh = loads(name, text)
    assert (mesh.num_nodes, elements(mesh)) == (3, [[0, 1], [1, 2]])


def test_stl_keywords_may_share_a_line_with_each_other_and_a_name(loads):
    facet = "facet normal 0 0 1 outer loop vertex 0 0 0 vertex 1 0 0 vertex {} 1 0 endloop endfacet"
    mesh = loads("a.stl", f"solid one vertex of a facet {facet.format(0)} {facet.format(1)} endsolid vertex")
    assert elements(mesh) == [[0, 1, 2], [0, 1, 3]]


def test_names_and_numbers_may_mix(loads):
    assert loads("a.edgelist", "Ann Bob\nBob Cy\n1984 7\n7 9\n").labels.tolist() == [
        *["Ann", "Bob", "Cy", "1984", "7", "9"]
    ]
    assert loads("a.csv", "source,target\n1,x\n2,x\n").labels.tolist() == ["1", "x", "2"]


def test_named_nodes_become_labels(loads):
    mesh = loads("a.csv", 'source,target\nbob,"Ann, Jr"\n# a note\n#c\xe9,bob\n')
    assert (mesh.labels.tolist(), elements(mesh)) == (["bob", "Ann, Jr", "#c\xe9"], [[0, 1], [2, 0]])


PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nelement face {}\n"
PLY += "property list uchar int vertex_indices\nend_header\n"
GMSH = "$MeshFormat\n{} 0 8\n$EndMeshFormat\n$Nodes\n"
VTK = "# vtk\nx\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS {} float\n0 0 0\n"
VTU = '<VTKFile type="UnstructuredGrid"><U>\n<Piece NumberOfPoints="{}"><Points><DataArray>\n{}</DataArray>'
VTU += "</Points></Piece></U></VTKFile>"


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("a.csv", "0,1\n1,2.5\n", 2, "'2.5' is not a plain whole"),
        ("a.csv", "0,x\n1,2\n", 1, "'x' is not a plain whole"),
        ("a.csv", "0,1\n#REF!,2\n", 2, "'#REF!' is not"),
        ("a.csv", "#N/A,1\n1,2\n", 1, "'#N/A' is not"),
        ("a.txt", "left right\nb c\nc a\n", 1, "header 'source,target'"),
        ("a.csv", "NA,1\n1,2\n", 1, "'NA' is not"),
        ("a.csv", "0,\n1,2\n", 1, "two ends"),
        ("a.csv", "0,1,1\n1,0,1\n1,1,0\n", 1, "adjacency matrix"),
        ("a.txt", "0 0 1 2 3\n1 2 2 3 4\n", 1, "two long rows"),
        ("a.csv", "0;1.000\n", 1, "'1.000' is not a plain whole"),
        ("a.csv", "from,to\n0,1\n2", 3, "two ends"),
        ("a.csv", 'from,to,note\n0,1,"x\n2,3,y\n', 2, "quote is never closed"),
        ("a.csv", "ann,bob\n", 1, "header 'source,target'"),
        ("a.col", "p edge 2 1\ne 0 1\n", 2, "numbered from 1"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n99 99 1\n12 3", 3, "2 of its 3"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2\n2 3\n", 4, "more entries"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 2.5 3\n", 3, "not a whole"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2.5\n", 3, "not a whole"),
        ("a.txt", "%%MatrixMarket matrix coordinate real general\n3 3 1\n2 1 1.5\n", None, "Matrix Market"),
        ("a.col", "p edge 3 4\ne 1 2\ne 2 1\n", 1, "4 edges declared, 2 found"),
        ("a.obj", "v 0 0\nv 1 0 0\n", 1, "fewer than 3 coordinates"),
        ("tetgen_zero_based.node", "1 3 0 0\n0 0,5 0 0\n", 2, "decimal comma"),
        ("a.off", "OFF\n1 1 0\n0,5 0 0\n3 0 0 0\n", 3, "decimal comma"),
        ("a.off", "OFF\n1 1 0\n0 0 0\n3 0 0 0\n3 0 0 0\n", 5, "more faces"),
        ("a.ply", PLY.format("ascii", 1, 1) + "0 0\n3 0 0 1\n", 10, "index 1 is out of range"),
        ("a.ply", PLY.format("ascii", 1, 1) + "0 nan\n3 0 0 0\n", 9, "not finite"),
        (
            "a.stl",
            "solid\nfacet\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\n",
            7,
            "no closing endsolid",
        ),
        ("a.msh", GMSH.format("3"), 2, "save it as MSH 4.1"),
        (
            "a.msh",
            GMSH.format(2.2) + "2\n1 0 0 0\n1 1 0 0\n$EndNodes\n$Elements\n0\n$EndElements",
            7,
            "twice",
        ),
        ("a.msh", GMSH.format(2.2) + "0\n$EndNodes\n$Elements\n1\n1 34 0 1\n$EndElements", 9, "type 34"),
        ("a.mesh", "Vertices\n0\nTetrahedraP5\n0\n", 4, "not supported"),
        ("a.vtk", VTK.format(1) + "CELLS 1 2\n1 0\nCELL_TYPES 1\n42\n", 10, "type 42"),
        ("a.vtk", VTK.format(1) + "CELLS 1 2\n1 0\nCELL_TYPES 1\n10\n", 10, "must have 4 nodes"),
        ("a.vtu", VTU.format(1, "0 0\nx"), 4, "'x' is not a number"),
        ("tetgen_zero_based.node", "", None, "empty"),
        ("lonely.node", "0 3 0 0", None, "lonely.ele must be beside it"),
        ("a.gltf", '{"asset": {"version": "2.0"},\n"meshes": [', 2, "truncated JSON"),
    ],
)
def test_broken_files_name_the_line_and_the_cause(name, text, line, cause, loads):
    with pytest.raises(MeshFileError, match=cause) as caught:
        loads(name, text)
    assert line == caught.value.line


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize("count", [90_000_000, 10**12])
def test_huge_counts_are_refused_with_no_large_allocation(count, loads):
    files = [
        ("a.off", f"OFF\n{count} 0 0\n"),
        ("a.off", f"OFF\n0 {count} 0\n"),
        *(
            ("a.ply", PLY.format(kind, *n))
            for kind in ("ascii", "binary_big_endian")
            for n in ((count, 0), (0, count))
        ),
        ("a.stl", bytes(80) + min(count, 2**32 - 1).to_bytes(4, "little")),
        ("a.msh", GMSH.format(2.2) + f"{count}\n"),
        ("a.msh", GMSH.format(4.1) + f"{count} 1 1 1\n1 1 0 {count}\n"),
        ("a.vtk", VTK.format(count)),
        ("a.vtk", VTK.format(1) + f"CELLS {count} {count}\n"),
        ("a.vtu", VTU.format(count, "0")),
        ("a.vtk", f"# vtk\n\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS {count} 2 1\n"),
        ("a.meshb", np.int32([1, 2, 4, 0, min(count, 2**31 - 1)]).tobytes()),
        ("a.mesh", f"Vertices {count}"),
        ("tetgen_zero_based.node", f"{count} 3 0 0"),
        ("a.col", f"p edge 5 {count}"),
        ("a.col", f"p edge {count * 2} 0"),
        ("a.mtx", f"%%MatrixMarket matrix array real general\n{count} {count}\n"),
        ("a.mtx", f"%%MatrixMarket matrix coordinate real general\n9 9 {count}\n"),
        ("a.csv", f"0,{count * 2}"),
        ("a.npy", npy_header((count, 2))),
    ]
    for name, data in files:
        for begin in (lambda: None, tracemalloc.start):  # The first turn may compile.
            begin()
            with pytest.raises(MeshFileError, match=r"truncated|limit of (100,000,000|3,000,)"):
                loads(name, data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1_000_000, name


@pytest.mark.parametrize("name", [name for name in GOOD if "usd" not in name])
def test_the_limit_on_nodes_can_be_set(name):
    assert load(INPUTS / name, max_nodes=EXPECTED[name]["nodes"]).num_nodes == EXPECTED[name]["nodes"]
    with pytest.raises(MeshFileError, match="max_nodes, raises it"):
        load(INPUTS / name, max_nodes=EXPECTED[name]["nodes"] - 1)


def test_seams_are_welded_only_when_asked():
    with pytest.warns(MeshFileWarning, match=r"split seam \(2, the first at index 4\)") as caught:
        apart = load(INPUTS / "obj_coincident_panels.obj")
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        joined = load(INPUTS / "obj_coincident_panels.obj", weld=True)
        load(INPUTS / "obj_uv_seam.obj")
    assert joined.vertex_map.tolist() == [0, 1, 2, 3, 1, 4, 2]
    assert np.array_equal(joined.points[joined.faces], apart.points[apart.faces])


@pytest.mark.parametrize(
    ("name", "text", "doubt"),
    [
        ("a.txt", "0 1 2\n2 1 3\n", "triangles"),
        ("a.csv", "cost,left,right\n7,0,1\n", "from 'cost' and 'left'"),
        ("a.txt", "3 2\n0 1\n1 2\n", "counts"),
        ("a.mesh", "Vertices 1 0 0 0 0", "no End"),
        ("a.col", "p edge 3 4\ne 1 2\ne 2 3\n", "counts each twice"),
        ("a.edgelist", "ann bob\ncy di\n", "first row is read as an edge"),
    ],
)
def test_doubtful_files_warn(name, text, doubt, loads):
    with pytest.warns(MeshFileWarning, match=doubt):
        loads(name, text)


def test_gltf_modes_placements_and_sparse_accessors(loads):
    data = np.float32([[k, 0, 0, 9] for k in range(4)]).tobytes() + np.float32([0, 5, 0]).tobytes() + b"\3"
    views = [
        {"byteLength": 64, "byteStride": 16},
        {"byteOffset": 64, "byteLength": 12},
        {"byteOffset": 76, "byteLength": 1},
    ]
    sparse = {"count": 1, "values": {"bufferView": 1}, "indices": {"bufferView": 2, "componentType": 5121}}
    tree = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": "data:;base64," + base64.b64encode(data).decode()}],
        "bufferViews": [{"buffer": 0, **view} for view in views],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode} for mode in (5, 6, 2)]}],
        "nodes": [
            {"mesh": 0, "rotation": [0, 0, 1, 0]},
            {"children": [0], "translation": [0, 0, 1]},
        ],
    }
    mesh = loads("a.gltf", json.dumps(tree))
    assert np.allclose(mesh.points, [[0, 0, 1], [-1, 0, 1], [-2, 0, 1], [0, -5, 1]])
    assert elements(mesh) == [[0, 1, 2], [2, 1, 3], [0, 1, 2], [0, 2, 3], [0, 1], [1, 2], [2, 3], [3, 0]]
    with pytest.raises(MeshFileError, match="draco"):
        loads("a.gltf", json.dumps({**tree, "extensionsRequired": ["KHR_draco_mesh_compression"]}))


def test_usd_instances_and_errors(loads, capfd):
    pytest.importorskip("pxr")
    text = (INPUTS / "usd_quad_facevarying.usda").read_text()
    loads("flag.usda", text)
    scene = '#usda 1.0\ndef "A" (references = @flag.usda@</Flag>) {}\ndef "B" (references = @%s@</Flag>) {\n'
    scene += 'double3 xformOp:translate = (0, 0, 2)\nuniform token[] xformOpOrder = ["xformOp:translate"]\n}'
    mesh = loads("SCENE.USDA", scene % "flag.usda")
    assert (elements(mesh)[-1], mesh.points[11].tolist()) == ([7, 10, 8], [5, 5, 7])
    for data, cause in [
        (scene % "gone.usda", "gone.usda"),
        (text[:150], "line"),
        (text.replace("4, 3", "4"), "add up"),
    ]:
        with pytest.raises(MeshFileError, match=cause):
            loads("broken.usda", data)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.csv", 'length,stiffness,source,target\n"0,25",500,0,1\n', [[0, 1]]),
        ("a.csv", 'source,target,note\n0,1,"see\n5,6,and more"\n', [[0, 1]]),
        ("a.tsv", "\t0\t1\n0\t5\t6\n1\t6\t7\n", [[5, 6], [6, 7]]),
        ("a.tsv", "\tleft\tright\n0\t5\t6\n1\t6\t7\n", [[5, 6], [6, 7]]),
        ("a.csv", "source,target\n#a,#b\n#b,#c\n", [[0, 1], [1, 2]]),
        ("a.csv", "source,target\n1,2\n#a,2\n", [[0, 1], [2, 1]]),
        ("a.csv", "source,target\n1,2\n#3,2\n# a, b\n", [[1, 2]]),
        ("a.csv", "source,target\n10.0.0.1,10.0.0.2\n", [[0, 1]]),
    ],
)
def test_quotes_row_numbers_and_hashtags_shift_no_edge(name, text, lines, loads):
    assert loads(name, text).lines.tolist() == lines


@pytest.mark.parametrize(
    "text",
    [
        "v0,v1,v2\n0,1,9\n1,2,9\n",
        "0 0 1\n" + "".join(f"{k} {k + 1} {k + 2}\n" for k in range(20)),
        "0 1 2 3\n1 2\n2 3\n",
    ],
)
def test_a_lost_column_is_a_warning(text, loads):
    with pytest.warns(MeshFileWarning, match="only two columns"):
        loads("a.csv", text)


def test_positions_in_an_npz_are_found_or_mentioned(tmp_path):
    np.savez(tmp_path / "a.npz", nodes=np.zeros((9, 3)), edges=[[0, 1]])
    assert load(tmp_path / "a.npz").points.shape == (9, 3)
    np.savez(tmp_path / "a.npz", where=np.zeros((9, 3)), edges=[[0, 1]])
    with pytest.warns(MeshFileWarning, match="'where' is left out"):
        load(tmp_path / "a.npz")
