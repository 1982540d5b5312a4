"""Files that other programs wrote."""

import copy

import numpy as np
import pytest

from colorsweep.meshes import load, save

from ..files import elements, rows_of

pytestmark = pytest.mark.filterwarnings("ignore::colorsweep.meshes.MeshFileWarning")


def test_files_from_other_programs(written):
    for path, mesh in written.items():
        found = load(path)
        assert (found.num_nodes, elements(found)) == (mesh.num_nodes, elements(mesh)), path
        assert mesh.points is None or np.allclose(found.points, mesh.points, rtol=0, atol=1e-7)


@pytest.mark.parametrize(("order", "is_incomplete"), [(1, 0), (2, 0), (3, 0), (3, 1), (4, 0), (5, 1)])
def test_what_gmsh_itself_writes(order, is_incomplete, tmp_path):
    try:
        gmsh = pytest.importorskip("gmsh")
    except OSError as error:
        pytest.skip(f"Gmsh lacks a system library: {error}")
    gmsh.initialize(interruptible=False)
    try:
        gmsh.option.setNumber("General.Terminal", 0)
        gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
        gmsh.model.occ.extrude([(2, 1)], 0, 0, 1, [1], recombine=True)
        gmsh.model.occ.addBox(2, 0, 0, 1, 1, 1)
        gmsh.model.occ.synchronize()
        gmsh.option.setNumber("Mesh.MeshSizeMin", 1)
        gmsh.model.mesh.generate(3)
        gmsh.write(str(tmp_path / "linear.msh"))
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", is_incomplete)
        gmsh.model.mesh.setOrder(order)
        for _ in range(2):  # MSH 1 and 2 then list each cell twice.
            for dimension in (1, 2, 3):
                gmsh.model.addPhysicalGroup(dimension, [tag for _, tag in gmsh.model.getEntities(dimension)])
        tags, points, _ = gmsh.model.mesh.getNodes()
        blocks = [block for k in (1, 2, 3) for block in zip(*gmsh.model.mesh.getElements(k), strict=True)]
        expected = sorted(row for _, ids, nodes in blocks for row in nodes.reshape(len(ids), -1).tolist())
        for version, binary, parametric in [
            (1, 0, 0),
            (2.2, 0, 0),
            (2.2, 1, 0),
            (4, 0, 0),
            (4, 0, 1),
            (4.1, 0, 1),
            (4.1, 1, 1),
            (4.1, 1, 0),
        ]:
            for name, value in (
                ("MshFileVersion", version),
                ("Binary", binary),
                ("SaveParametric", parametric),
            ):
                gmsh.option.setNumber(f"Mesh.{name}", value)
            gmsh.write(str(tmp_path / "a.msh"))
            mesh = load(tmp_path / "a.msh")
            assert sorted(mesh.labels[row].tolist() for row in elements(mesh)) == expected
            assert np.allclose(mesh.points[mesh.labels.argsort()], points.reshape(-1, 3)[tags.argsort()])
        linear = load(tmp_path / "linear.msh")
        for other in (mesh, load(tmp_path / "a.msh", weld=True), copy.deepcopy(mesh)):
            assert (len(other.triangles), len(other.edges)) == (len(linear.triangles), len(linear.edges))
        if order > 2:
            with pytest.raises(ValueError, match="up to second order"):
                save(mesh, tmp_path / "a.vtu")
            return
        gmsh.write(str(tmp_path / "a.inp"))
        assert order > 1 or len(load(tmp_path / "a.inp").edges) == len(linear.edges)
        gmsh.option.setNumber("Mesh.Binary", 1)
        gmsh.write(str(tmp_path / "a.vtk"))
    finally:
        gmsh.finalize()
    save(mesh, tmp_path / "a.vtu")  # Its midpoints must come out as Gmsh orders them for VTK.
    ours, theirs = (
        sorted(m.points[row].tolist() for row in rows_of(m.cells))
        for m in map(load, sorted(tmp_path.glob("a.vt?")))
    )
    if order == 1:  # There Gmsh turns its wedges over.
        ours, theirs = (sorted(map(sorted, cells)) for cells in (ours, theirs))
    assert ours == theirs


def test_what_vtk_itself_writes(tmp_path):
    vtk = pytest.importorskip("vtk")
    from vtk.util.numpy_support import numpy_to_vtk

    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(np.random.default_rng(0).random((9, 3))))
    points.GetData().SetComponentName(0, "x")
    points.GetData().GetRange(-1)  # This leaves metadata in the files.
    grid = vtk.vtkUnstructuredGrid()
    surface = vtk.vtkPolyData()
    surface.Allocate()
    flat = [(vtk.VTK_VERTEX, [0]), (vtk.VTK_POLY_LINE, [0, 1, 2]), (vtk.VTK_POLYGON, [4, 3, 2, 1, 0])]
    flat.append((vtk.VTK_TRIANGLE_STRIP, [5, 6, 7, 8]))
    for data, cells in (
        (grid, [*flat, (vtk.VTK_VOXEL, range(8)), (vtk.VTK_PIXEL, range(4))]),
        (surface, flat),
    ):
        data.SetPoints(points)
        time = numpy_to_vtk(np.ones(1))
        time.SetName("time")
        data.GetFieldData().AddArray(time)
        for kind, nodes in cells:
            data.InsertNextCell(kind, len(nodes), list(nodes))
    faces = [[4, 3, 2, 1, 0], [5, 6, 7], [7, 6, 8]]
    lines = [[0, 1], [1, 2]]
    expected = {
        id(grid): [[0, 1, 3, 2, 4, 5, 7, 6], *faces, [0, 1, 3, 2], *lines],
        id(surface): faces + lines,
    }
    legacy = [{"FileType": kind, "FileVersion": version} for kind in (1, 2) for version in (42, 51)]
    xml = [{"DataMode": mode, "CompressorType": kind} for mode in range(3) for kind in (0, 1, 3)]
    xml += [
        {"EncodeAppendedData": 0, "CompressorType": kind, "ByteOrder": kind, "HeaderType": 64}
        for kind in (0, 1)
    ]
    for data, suffix, make, choices in [
        (grid, ".vtk", vtk.vtkUnstructuredGridWriter, legacy),
        (surface, ".vtk", vtk.vtkPolyDataWriter, legacy),
        (grid, ".vtu", vtk.vtkXMLUnstructuredGridWriter, xml),
        (surface, ".vtp", vtk.vtkXMLPolyDataWriter, xml),
    ]:
        for options in choices:
            writer = make()
            for name, value in {
                **options,
                "InputData": data,
                "FileName": str(tmp_path / f"a{suffix}"),
            }.items():
                getattr(writer, f"Set{name}")(value)
            writer.Write()
            assert elements(load(tmp_path / f"a{suffix}")) == expected[id(data)], options


@pytest.mark.parametrize("extent", [(1, 3, 0, 1, 2, 5), (0, 2, 4, 4, 0, 1), (0, 0, 0, 0, 0, 3)])
def test_the_structured_grids_that_vtk_writes(extent, tmp_path):
    vtk = pytest.importorskip("vtk")
    from vtk.util.numpy_support import numpy_to_vtk

    image = vtk.vtkImageData()
    rectilinear = vtk.vtkRectilinearGrid()
    curved = vtk.vtkStructuredGrid()
    for grid in (image, rectilinear, curved):
        grid.SetExtent(extent)
    image.SetOrigin(1, 2, 3)
    image.SetSpacing(0.5, 2, 4)
    for axis, size in zip("XYZ", image.GetDimensions(), strict=True):
        getattr(rectilinear, f"Set{axis}Coordinates")(numpy_to_vtk(np.arange(size) ** 2.0))
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(np.random.default_rng(0).random((image.GetNumberOfPoints(), 3))))
    curved.SetPoints(points)
    for grid, suffix in ((image, "vti"), (rectilinear, "vtr"), (curved, "vts")):
        expected = [
            [cell.GetPointId(k) for k in range(cell.GetNumberOfPoints())]
            for cell in map(grid.GetCell, range(grid.GetNumberOfCells()))
        ]
        for name, kind in ((suffix, 0), ("vtk", 1), ("vtk", 2)):
            writer = vtk.vtkDataSetWriter() if kind else vtk.vtkXMLDataSetWriter()
            path = tmp_path / f"a.{name}"
            writer.SetInputData(grid)
            writer.SetFileName(str(path))
            if kind:
                writer.SetFileType(kind)
            writer.Write()
            mesh = load(path)
            assert np.allclose(mesh.points, [grid.GetPoint(k) for k in range(mesh.num_nodes)], atol=1e-5)
            assert list(map(sorted, elements(mesh))) == list(map(sorted, expected))
            assert grid is not curved or elements(mesh) == expected
