"""Pieces of USD text, from which the tests build stages."""

from pathlib import Path

import numpy as np

from colorsweep.meshes.animated import load_animation

TRIANGLE = np.array([[0.0, 0, 0], [2, 0, 0], [0, 1, 0]])
BOUND = '(prepend apiSchemas = ["SkelBindingAPI"])'
QUARTER_TURN = (0.5**0.5, 0, 0, 0.5**0.5)  # About z.


def tuples(rows):
    return [tuple(row) for row in np.asarray(rows).tolist()]


def matrix(x=0, y=0, z=0, scale_x=1):
    return ((scale_x, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (x, y, z, 1))


def translate(value):
    """`value` is a vector, or a dict of them by time code."""
    samples = ".timeSamples" if isinstance(value, dict) else ""
    order = 'uniform token[] xformOpOrder = ["xformOp:translate"]'
    return f"double3 xformOp:translate{samples} = {value}\n{order}\n"


def prim(kind, name, *lines, metadata=""):
    body = "\n".join(lines)
    return f'def {kind} "{name}" {metadata} {{\n{body}\n}}\n'


def triangle(name="M", *lines, z=0, metadata=""):
    points = f"point3f[] points = {tuples(np.add(TRIANGLE, [0, 0, z]))}"
    faces = "int[] faceVertexCounts = [3]\nint[] faceVertexIndices = [0, 1, 2]"
    return prim("Mesh", name, points, faces, *lines, metadata=metadata)


def instancer(name, prototype, *lines, positions=((0, 0, 0),)):
    """Return a PointInstancer that puts the one prototype at each position."""
    return prim(
        "PointInstancer",
        name,
        f"rel prototypes = [<{prototype}>]",
        f"int[] protoIndices = {[0] * len(positions)}",
        f"point3f[] positions = {tuples(positions)}",
        *lines,
    )


def stage(*prims, metadata="", name="stage.usda"):
    """Write a stage that has 10 time codes a second, and return its path."""
    path = Path(name)
    path.write_text(f"#usda 1.0\n(\ntimeCodesPerSecond = 10\n{metadata}\n)\n" + "\n".join(prims))
    return path


def animation_of(path):
    return load_animation(Path(path), fps=60, max_nodes=10**6)


def turned(points, degrees):
    """Return the points turned about z."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
