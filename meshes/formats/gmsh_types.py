"""Gmsh's element types, to tenth order, with and without inner nodes. All list their corners first."""

import numpy as np

from .elements import Shape


def _family(kind: str | None, corners: int, *, complete: str, incomplete: str = "") -> dict[int, Shape]:
    """Return the shapes of one family of elements, by type.

    `complete` lists "type:nodes" for each order, and `incomplete` does so for those without inner nodes.
    """
    shapes = {}
    for pair in complete.split() + incomplete.split():
        element_type, nodes = pair.split(":")
        shapes[int(element_type)] = Shape(kind, int(nodes), corners)
    return shapes


_POINTS = _family(None, corners=1, complete="15:1")
_LINES = _family("lines", corners=2, complete="1:2 8:3 26:4 27:5 28:6 62:7 63:8 64:9 65:10 66:11")
_TRIANGLES = _family(
    "faces",
    corners=3,
    complete="2:3 9:6 21:10 23:15 25:21 42:28 43:36 44:45 45:55 46:66",
    incomplete="20:9 22:12 24:15 52:18 53:21 54:24 55:27 56:30",
)
_QUADRILATERALS = _family(
    "faces",
    corners=4,
    complete="3:4 10:9 36:16 37:25 38:36 47:49 48:64 49:81 50:100 51:121",
    incomplete="16:8 39:12 40:16 41:20 57:24 58:28 59:32 60:36 61:40",
)
_TETRAHEDRA = _family(
    "cells",
    corners=4,
    complete="4:4 11:10 29:20 30:35 31:56 71:84 72:120 73:165 74:220 75:286",
    incomplete="137:16 32:22 33:28 79:34 80:40 81:46 82:52 83:58",
)
_PYRAMIDS = _family(
    "cells",
    corners=5,
    complete="7:5 14:14 118:30 119:55 120:91 121:140 122:204 123:285 124:385",
    incomplete="19:13 125:21 126:29 127:37 128:45 129:53 130:61 131:69",
)
_PRISMS = _family(
    "cells",
    corners=6,
    complete="6:6 13:18 90:40 91:75 106:126 107:196 108:288 109:405 110:550",
    incomplete="18:15 111:24 112:33 113:42 114:51 115:60 116:69 117:78",
)
_HEXAHEDRA = _family(
    "cells",
    corners=8,
    complete="5:8 12:27 92:64 93:125 94:216 95:343 96:512 97:729 98:1000",
    incomplete="17:20 99:32 100:44 101:56 102:68 103:80 104:92 105:104",
)

SHAPES = _POINTS | _LINES | _TRIANGLES | _QUADRILATERALS | _TETRAHEDRA | _PYRAMIDS | _PRISMS | _HEXAHEDRA
"""The shape of each element type."""

NODE_COUNTS = np.array([SHAPES[code].nodes if code in SHAPES else 0 for code in range(max(SHAPES) + 2)])
"""The number of nodes of each type, or 0 if it is unknown. Both ends are 0, so indices may be clipped."""

UNKNOWN_TYPE = "element type {} is not supported"
