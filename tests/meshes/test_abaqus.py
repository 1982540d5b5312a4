import numpy as np
import pytest

from colorsweep.meshes import MeshFileError

from ..files import elements

NODES = "*NODE\n1, 0, 0, 0\n2, 1.\n3, , 1\n4, 0, 0, 1,\n"
PART = f'*Part, name="A b"\n{NODES}*Element, type=C3D4H\n1, 1, 2, 3, 4,\n*End Part\n'


def test_instances_are_moved_then_turned_and_joined_by_springs(loads):
    text = f"""{PART}{PART.replace("A b", "Unused")}*Assembly
*Instance, name=One, part="a B"
*End Instance
*Instance, name=Two,
  part="A b"
 2., 0., 0.
 1., 0., 0., 1., 0., 5., 90.
*End Instance
*Node
1, 9, 9, 9
*Element, type=SPRINGA
1, One.2, two.1
2, 1, Two.4
*End Assembly
"""
    mesh = loads("a.inp", text)
    assert np.allclose(mesh.points[4:], [[1, 1, 0], [1, 2, 0], [0, 1, 0], [1, 1, 1], [9, 9, 9]])
    assert elements(mesh) == [[0, 1, 2, 3], [4, 5, 6, 7], [1, 4], [8, 7]]
    assert mesh.labels[[0, 7, 8]].tolist() == ["One.1", "Two.4", "1"]


def test_includes_place_an_instance_and_names_may_have_commas(loads, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "outer.inp").write_text("*Include, input=sub/place.txt\n")
    (tmp_path / "sub" / "place.txt").write_text("10, 0, 0")
    parts = PART.replace("A b", "A, b") + PART.replace("A b", "A, c").replace("2, 1.", "2, 5.")
    mesh = loads(
        "a.inp", parts + '*Instance, name=I, part="A, b"\n*Include, input=sub/outer.inp\n*End Instance\n'
    )
    assert mesh.points[:2, 0].tolist() == [10, 11]


def test_included_files_long_rows_and_other_axes(loads, tmp_path):
    (tmp_path / "nodes.txt").write_text("".join(f"{k}, {k}, {k * k}, 0\n" for k in range(1, 21)))
    (tmp_path / "more.inp").write_text("*Element, type=S8R\n2, 1, 2, 3, 4, 5, 6, 7, 8\n")
    row = ", ".join(map(str, range(1, 16)))
    text = "*System\n0, 0, 5, 0, 1, 5\n*Node\n*Include, input=nodes.txt\n*Element, type=C3D20R\n"
    text += f"1, {row},\n** A note\n16, 17, 18, 19, 20\n*INCLUDE, INPUT=more.inp\n"
    mesh = loads("a.inp", text + "*Element, type=B32\n3, 1, 2, 3, 9\n*Element, type=MASS\n4, 1\n")
    assert elements(mesh) == [list(range(20)), list(range(8)), [0, 2, 1]]
    assert (len(mesh.triangles), mesh.points[1].tolist()) == (2, [-4, 2, 5])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (NODES + "*Element, type=C3D4\n1, 1, 2, 3, 9\n", 7, "tag 9 is not defined"),
        (NODES + "*Element, type=C3D4\n1, 1, 2, 3\n2, 1, 2, 3, 4\n", 8, "does not end an element"),
        (NODES + "*Element, type=C3D4\n1, 1, 2", 7, "truncated"),
        (NODES + "*Element, type=U7\n", 6, "'U7' is not supported"),
        (NODES + "*Elgen\n1, 9\n", 6, "Elgen is not supported"),
        (NODES + "4, 1, 1, 1\n", 6, "defined twice"),
        (PART[:-10], 1, "truncated"),
        (PART + "*Instance, name=x, part=y\n", 10, "not defined"),
        ("*Include, input=gone.inp\n", 1, "gone.inp"),
        ("*Include, input=a.inp\n", 1, "without end"),
    ],
)
def test_what_would_be_misread_is_refused(text, line, cause, loads):
    with pytest.raises(MeshFileError, match=cause) as caught:
        loads("a.inp", text)
    assert caught.value.line == line
