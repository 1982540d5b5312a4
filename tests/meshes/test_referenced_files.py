"""The side files that reading a mesh opens."""

import pytest

from colorsweep.meshes import grid
from colorsweep.meshes.formats import abaqus, libraries, tetgen
from colorsweep.meshes.formats.source import Source


def test_abaqus_lists_includes_at_any_depth_once(tmp_path):
    (tmp_path / "parts").mkdir()
    texts = {
        "job.inp": "*Include, input=parts\\a.inp\n** *Include, input=old.inp\n*Include, input=parts/a.inp\n",
        "parts/a.inp": "*Node, input=nodes.txt\n",
        "parts/nodes.txt": "1, 0, 0, 0\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    found = abaqus.referenced_files(Source(tmp_path / "job.inp"))
    assert found == [tmp_path / "parts/a.inp", tmp_path / "parts/nodes.txt"]


def test_tetgen_lists_the_other_of_its_pair(tmp_path):
    nodes = tmp_path / "a.1.node"
    elements = tmp_path / "a.1.ele.gz"
    nodes.touch()
    assert tetgen.referenced_files(Source(nodes)) == []
    elements.touch()
    assert tetgen.referenced_files(Source(nodes)) == [elements]
    assert tetgen.referenced_files(Source(elements)) == [nodes]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.xdmf", "a.xml"])
def test_libraries_list_what_meshio_wrote_beside_a_file(name, tmp_path):
    meshio = pytest.importorskip("meshio")
    pytest.importorskip("h5py")
    sheet = grid(3)
    tags = {"tag": [sheet.faces[:, 0]]}
    meshio.write(
        tmp_path / name, meshio.Mesh(sheet.points[:, :2], [("triangle", sheet.faces)], cell_data=tags)
    )
    others = [path.resolve() for path in tmp_path.iterdir() if path.name != name]
    assert len(others) == 1
    assert libraries.referenced_files(Source(tmp_path / name)) == others
