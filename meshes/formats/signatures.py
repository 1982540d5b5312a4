"""Recognizing a kind of file by its first bytes, so that a misnamed file is not reported as a broken one."""

import re
from typing import NamedTuple

from .text import decoded

START_BYTES = 400
"""How much of a file is searched for a signature."""


class _Kind(NamedTuple):
    """A kind of file, as error messages name it.

    `signature` is a pattern for the result of `start_of`, in which a byte that is not UTF-8 is an escape
    such as \\x89. `suffixes` are the extensions under which the kind is expected, separated by spaces.
    """

    name: str
    signature: str | None = None
    suffixes: str = ""

    def matches(self, start: str) -> bool:
        return self.signature is not None and re.match(self.signature, start) is not None

    def is_expected_as(self, suffix: str) -> bool:
        return suffix in self.suffixes.split()


# These are never meshes, though they might pass for a table of names.
_STAND_INS = (
    _Kind("a Git LFS pointer (`git lfs pull` fetches the file)", r"version https://(git-lfs|hawser)\."),
    _Kind("a git-annex pointer (`git annex get` fetches the file)", r"[./]*(git/)?annex/objects/"),
    _Kind("a web page", r"(?i)<(!doctype html|html)"),
)
# These hold files of some other kind, so they don't say what a file with their extension should be.
_ARCHIVES = (
    _Kind("a zip archive or a spreadsheet", r"PK\x03\x04", ".npz .usdz .3mf .3dxml .zae .zip"),
    _Kind("a compressed archive", r"BZh\d|\\xfd7zXZ|7z\\xbc|Rar!", ".bz2"),
)
_FORMATS = (
    _Kind("an MFEM mesh", r"MFEM "),
    _Kind("a Fluent mesh", r"\(\d+ [\"(]"),
    _Kind("an FBX file", r"Kaydara FBX|; FBX"),
    _Kind("a picture or a PDF", r"\\x89PNG|\\xff\\xd8\\xff|GIF8|%PDF"),
    _Kind("text in UTF-32 (save it as UTF-8)", r"\x00([^\x00]\x00){4}|\x00\x00\\xfe\\xff"),
    _Kind("a PLY file", r"ply[ \t]*[\r\n]", ".ply"),
    _Kind("an OFF file", r"C?N?OFF\s+[#\d]", ".off"),
    _Kind("an STL file", r"solid\b.*\s+facet", ".stl"),
    _Kind("a glTF file", r"glTF", ".glb .gltf"),
    _Kind("a USD file", r"#usda|PXR-USDC", ".usd .usda .usdc .usdz"),
    _Kind("a Gmsh file", r"\$MeshFormat|\$NOD\b", ".msh"),
    _Kind("a VTK file", r"# vtk Data|(<\?xml[^>]*>\s*)?<VTKFile", ".vtk .vtu .vtp .vti .vtr .vts"),
    _Kind("a Medit mesh", r"MeshVersionFormatted", ".mesh .meshb"),
    _Kind("a Matrix Market file", r"%%MatrixMarket", ".mtx .mm"),
    _Kind("a NumPy file", r"\\x93NUMPY", ".npy .npz"),
    _Kind("an OBJ file (it has no vertices)", suffixes=".obj"),
    _Kind("an Abaqus input file", suffixes=".inp"),
    _Kind("a TetGen file", suffixes=".node .ele"),
    _Kind("a DIMACS graph (it has no line such as 'p edge 100 250')", suffixes=".col .clq .dimacs .gr"),
    _Kind("a table", suffixes=".csv .tsv .txt .edges .edgelist"),
)


def start_of(data: bytes) -> str:
    """Return a file's first bytes as text, without leading white space."""
    return decoded(data[:START_BYTES]).lstrip()


def expected_kind(suffix: str) -> str:
    """Return the name of the kind of file that an extension promises, such as "a PLY file"."""
    for kind in _FORMATS:
        if kind.is_expected_as(suffix):
            return kind.name
    return f"a {suffix} file"


def stand_in_kind(start: str) -> str | None:
    """Return the name of what came in place of the real file, such as a Git LFS pointer, or None."""
    for kind in _STAND_INS:
        if kind.matches(start):
            return kind.name
    return None


def other_kind(start: str, suffix: str) -> str | None:
    """Return the name of the file's kind, if its start makes that plain and it is not what `suffix` says."""
    for kind in (*_ARCHIVES, *_FORMATS):
        if not kind.is_expected_as(suffix) and kind.matches(start):
            return kind.name
    return stand_in_kind(start)
