import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsweep.meshes import Mesh, MeshFileError, load, save

from ..conftest import files_in

CLEAN = "v 0 0 0\nv 1.5 0 0\nv 1 1 -2e-1\nv 0 1 0\nf 1 2 3\nf 1 3 4\nl 2 4\n"


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """Return a function that loads text or bytes as an OBJ file."""
    path = tmp_path_factory.mktemp("obj") / "mesh.obj"

    def load_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path)

    return load_text


def elements(mesh):
    return [[i for i in row if i >= 0] for row in mesh.faces.tolist() + mesh.lines.tolist()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " # v 9 9 9 in C:\\meshes\\\r\n"),
        CLEAN.replace("\n", "\n\n\t ").replace(" ", "\t"),
        CLEAN.replace(" ", " \\\r\n "),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("\nv", " 0.5 0.5 0.5\nv"),
        CLEAN.replace("f 1 2 3", "vt 0 0\nvn 0 0 1\nvp 1\ns off\nlod 2\nf -4/1/1 +2/1/1 -2//1"),
        CLEAN.replace("\nv", "\n\ufeffv"),
        CLEAN.upper(),
        CLEAN.rstrip(),
        CLEAN.encode("utf-16"),
        "f 1 2 3\n" + CLEAN.replace("f 1 2 3\n", ""),
    ],
)
def test_ordinary_variations_read_like_the_clean_file(loads, text):
    mesh = loads(text)
    assert mesh.points.tolist() == [[0, 0, 0], [1.5, 0, 0], [1, 1, -0.2], [0, 1, 0]]
    assert elements(mesh) == [[0, 1, 2], [0, 2, 3], [1, 3]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v 1 2", "fewer than 3 coordinates"),
        ("v 1 nan 2", "not finite"),
        ("v 1 1e999 2", "not finite"),
        ("v 1 1e 2", "not a number"),
        ("v 1 1_0 2", "not a number"),
        ("v1 2 3", "a space must follow"),
        ("f 1.0 2.0 3.0", "not a vertex index"),
        ("f 1 2 -5", "past the first vertex"),
        ("f 1 2 4294967297", "out of range"),
        ("f 1 2 " + "9" * 30, "out of range"),
        ("f 1/1 2/2 3", "truncated"),
        ("l 1", "fewer than 2"),
        ("v 1 \0 2 3", "binary"),
    ],
)
def test_broken_lines_are_named(loads, line, cause):
    with pytest.raises(MeshFileError, match=f"line 8: .*{cause}"):
        loads(CLEAN.replace("\n", "\r\n") + line)


def test_other_text_is_refused(loads):
    with pytest.raises(MeshFileError, match="no vertices"):
        loads("<html>404</html>\n")


@given(
    st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3),
    st.sampled_from(["{!r}", "{:.6f}", "{:+.9e}", "{:.15G}", "{:.25f}"]),
)
def test_numbers_are_rounded_as_python_rounds_them(loads, values, layout):
    words = [layout.format(value) for value in values]
    assert loads("v " + " ".join(words)).points[0].tolist() == list(map(float, words))


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.sampled_from([*"vfl \n\r\\/#-.e09\xff", ""])), max_size=6
    )
)
def test_damage_gives_a_sound_mesh_or_a_clear_error(loads, edits):
    text = list(CLEAN + " ")
    for place, replacement in edits:
        text[place] = replacement
    try:
        mesh = loads("".join(text).encode("latin-1"))
    except MeshFileError as error:
        assert error.cause
    else:
        assert all(0 <= i < mesh.num_nodes for row in elements(mesh) for i in row)


def test_save_keeps_every_bit_and_every_polygon(tmp_path):
    mesh = Mesh(
        np.random.default_rng(0).normal(size=(7, 3)), faces=[[0, 1, 2], [2, 3, 4, 5, 1]], lines=[[5, 0]]
    )
    save(mesh, tmp_path / "a.obj")
    with pytest.raises(ValueError, match="graphs"):
        save(Mesh(lines=[[0, 1]]), tmp_path / "a.obj")
    again = load(tmp_path / "a.obj")
    assert np.array_equal(again.points, mesh.points)
    assert elements(again) == elements(mesh)
    assert [path.name for path in tmp_path.iterdir()] == ["a.obj"]


def test_public_files_match_a_naive_reading(shared_data):
    for path in files_in(shared_data, "surface/*.obj"):
        records = [line.split() for line in path.read_text().splitlines() if line.strip()]
        mesh = load(path)
        assert mesh.points.tolist() == [list(map(float, r[1:4])) for r in records if r[0] == "v"]
        assert elements(mesh) == [[int(w.split("/")[0]) - 1 for w in r[1:]] for r in records if r[0] == "f"]
