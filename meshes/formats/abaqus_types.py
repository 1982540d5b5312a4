"""The shapes of Abaqus' element types, told from their names."""

import re

from .elements import Shape

# These two patterns match whole names.
_POINTS = r"MASS|ROTARYI|HEATCAP|(SPRING|DASHPOT)1|DCOUP[23]D|P[CD]3D|RNODE[23]D"
_PAIRS_OF_NODES = (
    r"(SPRING|DASHPOT)[2A]|JOINTC|D?GAP[A-Z]*|FRAME[23]D|[SM]G?AX1T?|RAX2|DSAX1|F(2D|AX)2|GK(2D|3D|AX)2N?"
)
# The others match the start of a name, since letters for options such as reduced integration may follow.
_LINES = r"(?:T[23]D|RB[23]D|R2D|CONN[23]D|DCC?1D|AC1D)(?P<nodes>[23])"
_BEAMS = r"(?:B|PIPE)[23]([123])|(?:ELBOW3|[SM]G?AX)([12])"  # Either group is the order.
_SHELL_PREFIXES = r"D?S|STRI|SHEAR|(?:S?F?M|R|F)3D"
_PLANAR_PREFIXES = r"CP(?:S|EG?)|(?:GK|CIN)(?:P[SE]|AX)|(?:[DA]?CC?|CG|COH)AX|(?:[DA]CC?|COH)2D"
_FACES = rf"(?:{_SHELL_PREFIXES}|{_PLANAR_PREFIXES})(?P<nodes>[34689])5?(?!\d)"
_CELLS = r"(?:(?:[DAEFQ]|EM)?CC?3D|(?:CO[HD]|GK|CIN|Q)3D|SC|CSS)(?P<nodes>\d+)"

_CELL_CORNERS_BY_NODES = {4: 4, 10: 4, 5: 5, 13: 5, 6: 6, 15: 6, 8: 8, 20: 8, 27: 8}


def shape_of(name: str) -> Shape | None:
    """Return the shape of the element type with this name in upper case, or None if it is not supported."""
    if re.fullmatch(_POINTS, name):
        return Shape(None, nodes=1, corners=1)
    if re.fullmatch(_PAIRS_OF_NODES, name):
        return Shape("lines", nodes=2, corners=2)

    line = re.match(_LINES, name)
    if line:
        return Shape("lines", nodes=int(line["nodes"]), corners=2)

    beam = re.match(_BEAMS, name)
    if beam:
        is_quadratic = "2" in beam.groups()  # A cubic beam has only its ends, as a linear one does.
        return Shape("lines", nodes=3 if is_quadratic else 2, corners=2)

    face = re.match(_FACES, name)
    if face:
        nodes = int(face["nodes"])
        return Shape("faces", nodes, corners=3 if nodes in (3, 6) else 4)

    cell = re.match(_CELLS, name)
    if cell:
        nodes = int(cell["nodes"])
        if nodes in _CELL_CORNERS_BY_NODES:
            return Shape("cells", nodes, corners=_CELL_CORNERS_BY_NODES[nodes])
    return None
