"""Small files that declare, or unpack to, far more than their size."""

import base64
import contextlib
import shutil
import struct
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from colorsweep.cli import main
from colorsweep.coloring import Coloring
from colorsweep.coloring.files.storage import read_arrays, write_arrays
from colorsweep.meshes import MeshFileError, grid, load
from colorsweep.meshes.animated import load_animation
from colorsweep.meshes.formats import source
from colorsweep.solver.checkpoints.reading import read_contents

SAVED = Path(__file__).parent.parent / "saved"
MATRIX = "%%MatrixMarket matrix coordinate real general\n"
VTK = "# vtk DataFile Version 3.0\n\nASCII\nDATASET "
ZEROS = 8 << 20


@pytest.fixture(autouse=True)
def small_limits(tmp_path, monkeypatch):
    """So that what passes them is quick to write."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "_ARRAYS_ALWAYS_UNPACKED", 1 << 16)


@contextlib.contextmanager
def unpacking_little():
    """Assert that the block never allocates as much as half of ZEROS bytes."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < ZEROS / 2
    finally:
        tracemalloc.stop()


def put_zeros(path, name):
    with np.load(path) as old:
        arrays = dict(old)
    np.savez_compressed(path, **arrays | {name: np.zeros((ZEROS // 24, 3), np.int64)})


def write_declaring(name, side):
    """A file of side³ nodes."""
    count = side**3
    axis = " ".join(map(str, range(side)))
    piece = f'<Piece Extent="1 {side} 1 {side} 1 {side}">'
    axes = f"<Coordinates>{f'<DataArray>{axis}</DataArray>' * 3}</Coordinates>"
    dimensions = f"DIMENSIONS {side} {side} {side}\n"
    texts = {
        "a.vti": f'<VTKFile type="ImageData"><ImageData>{piece}</Piece></ImageData></VTKFile>',
        "a.vtr": f'<VTKFile type="RectilinearGrid"><Grid>{piece}{axes}</Piece></Grid></VTKFile>',
        "points.vtk": f"{VTK}STRUCTURED_POINTS\n{dimensions}",
        "axes.vtk": f"{VTK}RECTILINEAR_GRID\n{dimensions}"
        + "".join(f"{letter}_COORDINATES {side} float\n{axis}\n" for letter in "XYZ"),
        "a.mtx": f"{MATRIX}{count} {count} 1\n1 2 1\n",
        "a.col": f"p edge {count} 1\ne 1 2\n",
        "a.csv": f"0,1\n1,{count - 1}\n",
        "long.csv": "0,1\n" * 2100 + f"1,{count - 1}\n",
    }
    if name in texts:
        Path(name).write_text(texts[name])
    elif name == "a.npy":
        np.save(name, [[0, count - 1]])
    elif name == "count.npz":
        np.savez(name, edges=[[0, 1]], num_nodes=count)
    else:
        scipy.sparse.save_npz(name, scipy.sparse.coo_array(([1.0], ([0], [1])), (count, count)))
    return name


DECLARING = "a.vti a.vtr points.vtk axes.vtk a.mtx a.col a.csv long.csv a.npy count.npz sparse.npz"


@pytest.mark.parametrize("name", DECLARING.split())
def test_a_small_file_may_not_declare_90_million_nodes(name):
    assert load(write_declaring(name, 3)).num_nodes == 27
    write_declaring(name, 448)
    with unpacking_little(), pytest.raises(MeshFileError, match=r"89,915,392 nodes .* of 3,0.*--max-nodes"):
        load(name)


@pytest.mark.parametrize("name", DECLARING.split())
def test_max_nodes_lets_a_sound_file_past(name, monkeypatch):
    monkeypatch.setattr(source, "_ALWAYS_DECLARED", 0)
    with pytest.raises(MeshFileError, match="for a file of its size"):
        load(write_declaring(name, 35))
    assert load(name, max_nodes=35**3).num_nodes == 35**3


def test_instances_count_against_the_size_of_all_of_a_jobs_files(monkeypatch):
    monkeypatch.setattr(source, "_ALWAYS_DECLARED", 0)
    Path("nodes.inp").write_text("".join(f"{tag},{tag},0,0\n" for tag in range(1, 2001)))
    part = "*Part,name=p\n*Node,input=nodes.inp\n*Element,type=T3D2\n1,1,2\n*End Part\n"
    Path("a.inp").write_text(part)
    assert load("a.inp").num_nodes == 2000
    Path("a.inp").write_text(part + "*Instance,name=i,part=p\n*End Instance\n" * 500)
    with pytest.raises(MeshFileError, match="1,000,000 nodes"):
        load("a.inp")


@pytest.mark.parametrize("words", ["color a.mtx", "solve a.mtx", "solve b.mtx wide.mtx"])
def test_the_command_has_the_limit_by_default(words, capsys):
    Path("a.mtx").write_text(f"{MATRIX}4000000 4000000 1\n1 1 1\n")
    Path("b.mtx").write_text(f"{MATRIX}2 2 2\n1 1 1\n2 2 1\n")
    Path("wide.mtx").write_text(f"{MATRIX}2 2000000 1\n1 1 1\n")
    assert main(words.split()) == 2
    assert "--max-nodes" in capsys.readouterr().err


def write_npz(kind):
    """Return a function that reads the file a.npz, and the name of an array that it needs."""
    sheet = grid(3)
    if kind == "mesh":
        np.savez("a.npz", points=sheet.points, faces=sheet.faces)
        return lambda: load("a.npz").faces, "faces"
    if kind == "matrix":
        scipy.sparse.save_npz("a.npz", scipy.sparse.csr_array(np.ones((3, 3))))
        return lambda: load("a.npz").lines, "indices"
    if kind == "frames":
        np.savez("a.npz", positions=[sheet.points, sheet.points + 1], faces=sheet.faces)
        return lambda: load_animation(Path("a.npz"), 1, None).points_at(0.5), "faces"
    if kind == "coloring":
        shutil.copy(SAVED / "runs_v1.npz", "a.npz")
        return lambda: Coloring.load("a.npz").colors, "elements"
    shutil.copy(SAVED / "checkpoint_v1_xpbd.npz", "a.npz")
    return lambda: read_contents(Path("a.npz")).arrays["array_0"], "array_0"


@pytest.mark.filterwarnings("ignore:.*'notes' is left out")
@pytest.mark.parametrize("kind", ["mesh", "matrix", "frames", "coloring", "checkpoint"])
def test_an_npz_unpacks_only_what_is_needed_and_within_the_limit(kind):
    read, needed = write_npz(kind)
    expected = read()
    put_zeros("a.npz", "notes")
    with unpacking_little():
        assert np.array_equal(read(), expected)
    put_zeros("a.npz", needed)
    with (
        unpacking_little(),
        pytest.raises(ValueError, match=f"'{needed}', it unpacks to more than the limit"),
    ):
        read()


def test_saving_without_compression_lets_a_sound_file_past():
    np.savez_compressed("packed.npz", colors=np.zeros(300_000, np.int32))
    with pytest.raises(MeshFileError, match="without compression"):
        read_arrays("packed.npz")
    np.savez("plain.npz", **np.load("packed.npz"))
    assert read_arrays("plain.npz")["colors"].shape == (300_000,)


def test_a_mesh_unpacks_only_its_first_frame():
    sheet = grid(3)
    frames = np.broadcast_to(sheet.points, (40_000, 9, 3)).copy()
    frames[1:] += 1
    np.savez_compressed("a.npz", positions=frames, faces=sheet.faces)
    assert np.array_equal(load("a.npz").points, sheet.points)


def test_a_coloring_that_is_nearly_all_padding_opens_whole():
    elements = np.full((1000, 2000), -1, np.int32)
    elements[:, :3] = [0, 1, 2]
    elements[7] = np.arange(2000)
    write_arrays("a.npz", {"colors": np.arange(1000), "elements": elements})
    assert elements.nbytes > 200 * Path("a.npz").stat().st_size
    assert np.array_equal(read_arrays("a.npz")["elements"], elements)
    write_arrays("a.npz", {"colors": np.arange(1000), "elements": np.full_like(elements, -1)})
    with pytest.raises(MeshFileError, match="no row fills"):
        read_arrays("a.npz")


def test_rows_of_no_columns_count_too():
    rows = np.empty((10**9, 0), int)
    np.save("a.npy", rows)
    np.savez("a.npz", faces=rows)
    for name, cause in {"a.npy": "are empty", "a.npz": "more than the limit"}.items():
        with unpacking_little(), pytest.raises(MeshFileError, match=cause):
            load(name)


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_huge_header_is_not_unpacked(packing):
    with zipfile.ZipFile("a.npz", "w", packing) as archive:
        archive.writestr("faces.npy", b"\x93NUMPY\2\0" + struct.pack("<I", ZEROS) + bytes(ZEROS))
    with unpacking_little(), pytest.raises(MeshFileError):
        load("a.npz")


def test_compressed_vtk_arrays_share_the_limit():
    """Each piece is within the limit, and all of them point at the same data."""
    packed = zlib.compress(bytes(24_000))
    data = base64.b64encode(struct.pack("<4I", 1, 24_000, 24_000, len(packed))) + base64.b64encode(packed)
    array = '<DataArray type="Float64" NumberOfComponents="3" format="appended" offset="0"/>'
    piece = f'<Piece NumberOfPoints="1000"><Points>{array}</Points></Piece>'

    def load_pieces(count):
        """Load a file of `count` pieces that all point to one compressed array."""
        Path("a.vtp").write_text(
            '<VTKFile type="PolyData" compressor="vtkZLibDataCompressor">'
            f"<PolyData>{piece * count}</PolyData>"
            f'<AppendedData encoding="base64">_{data.decode()}</AppendedData></VTKFile>'
        )
        return load("a.vtp", weld=True)

    assert len(load_pieces(2).vertex_map) == 2000
    with pytest.raises(MeshFileError, match="unpacks to more than the limit"):
        load_pieces(50)
