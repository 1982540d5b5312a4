"""Text in encodings other than plain UTF-8."""

import codecs

import pytest

from colorsweep.meshes import MeshFileError

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
NAMES = "source,target\nMüller,Möller\nMöller,Miller\n"


@pytest.mark.parametrize(
    "data",
    [
        NAMES.encode(),
        NAMES.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + NAMES.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + NAMES.encode("utf-16-be"),
    ],
)
def test_names_are_read_as_they_were_written(data, loads):
    assert loads("a.csv", data).labels.tolist() == ["Müller", "Möller", "Miller"]


def test_latin_1_names_that_differ_by_an_accent_stay_apart(loads):
    graph = loads("a.csv", NAMES.encode("latin-1"))
    assert graph.labels.tolist() == [r"M\xfcller", r"M\xf6ller", "Miller"]
    assert graph.lines.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("name", "text"), [("a.obj", TRIANGLE), ("a.csv", NAMES), ("a.stl", "solid a\n" * 9)]
)
@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
def test_utf_32_is_refused_by_name(name, text, encoding, loads):
    with pytest.raises(MeshFileError, match="UTF-32"):
        loads(name, ("\ufeff" + text).encode(encoding))


def test_a_vertex_after_a_latin_1_space_is_not_skipped(loads):
    with pytest.raises(MeshFileError, match="line 2: a byte that is not UTF-8"):
        loads("a.obj", ("v 9 9 9\n\xa0" + TRIANGLE).encode("latin-1"))


def test_a_binary_file_may_have_a_latin_1_comment(loads):
    header = "ply\nformat binary_little_endian 1.0\ncomment Würfel\nelement vertex 1\n"
    header += "property uchar x\nproperty uchar y\nproperty uchar z\nend_header\n"
    assert loads("a.ply", header.encode("latin-1") + b"\1\2\xff").points.tolist() == [[1, 2, 255]]
