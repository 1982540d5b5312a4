"""Telling a whole file of another kind from a broken one of the kind that its name says."""

import re

from .text import decoded

# These are never meshes, though they might pass for a table of names.
_STAND_INS = {
    "a Git LFS pointer (`git lfs pull` fetches the file)": r"version https://(git-lfs|hawser)\.",
    "a git-annex pointer (`git annex get` fetches the file)": r"[./]*(git/)?annex/objects/",
    "a web page": r"(?i)<(!doctype html|html)",
}
# With the extensions under which each is expected.
_OTHERS = {
    "an MFEM mesh": (r"MFEM ", ""),
    "a Fluent mesh": (r"\(\d+ [\"(]", ""),
    "an FBX file": (r"Kaydara FBX|; FBX", ""),
    "a picture or a PDF": (r"\\x89PNG|\\xff\\xd8\\xff|GIF8|%PDF", ""),
    "a zip archive or a spreadsheet": (r"PK\x03\x04", ".npz .usdz .3mf .3dxml .zae .zip"),
    "a compressed archive": (r"BZh\d|\\xfd7zXZ|7z\\xbc|Rar!", ".bz2"),
    "text in UTF-32 (save it as UTF-8)": (r"\x00([^\x00]\x00){4}|\x00\x00\\xfe\\xff", ""),
    "a PLY file": (r"ply[ \t]*[\r\n]", ".ply"),
    "an OFF file": (r"C?N?OFF\s+[#\d]", ".off"),
    "an STL file": (r"solid\b.*\s+facet", ".stl"),
    "a glTF file": (r"glTF", ".glb .gltf"),
    "a USD file": (r"#usda|PXR-USDC", ".usd .usda .usdc .usdz"),
    "a Gmsh file": (r"\$MeshFormat|\$NOD\b", ".msh"),
    "a VTK file": (r"# vtk Data|(<\?xml[^>]*>\s*)?<VTKFile", ".vtk .vtu .vtp .vti .vtr .vts"),
    "a Medit mesh": (r"MeshVersionFormatted", ".mesh .meshb"),
    "a Matrix Market file": (r"%%MatrixMarket", ".mtx .mm"),
    "a NumPy file": (r"\\x93NUMPY", ".npy .npz"),
}
_UNSIGNED = {
    "an OBJ file (it has no vertices)": ".obj",
    "an Abaqus input file": ".inp",
    "a TetGen file": ".node .ele",
    "a DIMACS graph (it has no line such as 'p edge 100 250')": ".col .clq .dimacs .gr",
    "a table": ".csv .tsv .txt .edges .edgelist",
}


def expected_kind(suffix: str) -> str:
    kinds = {name: suffixes for name, (_, suffixes) in _OTHERS.items() if "archive" not in name} | _UNSIGNED
    return next((name for name, suffixes in kinds.items() if suffix in suffixes.split()), f"a {suffix} file")


def start_of(data: bytes) -> str:
    return decoded(data[:400]).lstrip()


def stand_in(start: str) -> str | None:
    return next((name for name, pattern in _STAND_INS.items() if re.match(pattern, start)), None)


def other_kind(start: str, suffix: str) -> str | None:
    """What the file is, if that is plain and is not what `suffix` says."""
    for name, (pattern, suffixes) in _OTHERS.items():
        if suffix not in suffixes.split() and re.match(pattern, start):
            return name
    return stand_in(start)
