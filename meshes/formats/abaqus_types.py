"""The shapes of Abaqus' element types, from their names."""

import re

from .elements import Shape

_POINTS = r"MASS|ROTARYI|HEATCAP|(SPRING|DASHPOT)1|DCOUP[23]D|P[CD]3D|RNODE[23]D"
_PAIRS = (
    r"(SPRING|DASHPOT)[2A]|JOINTC|D?GAP[A-Z]*|FRAME[23]D|[SM]G?AX1T?|RAX2|DSAX1|F(2D|AX)2|GK(2D|3D|AX)2N?"
)
_LINES = r"(?:T[23]D|RB[23]D|R2D|CONN[23]D|DCC?1D|AC1D)([23])"
_BEAMS = r"(?:B|PIPE)[23]([123])|(?:ELBOW3|[SM]G?AX)([12])"
_SHELLS = r"D?S|STRI|SHEAR|(?:S?F?M|R|F)3D"
_PLANES = r"CP(?:S|EG?)|(?:GK|CIN)(?:P[SE]|AX)|(?:[DA]?CC?|CG|COH)AX|(?:[DA]CC?|COH)2D"
_FACES = rf"(?:{_SHELLS}|{_PLANES})([34689])5?(?!\d)"
_CELLS = r"(?:(?:[DAEFQ]|EM)?CC?3D|(?:CO[HD]|GK|CIN|Q)3D|SC|CSS)(\d+)"
_CELL_CORNERS = {4: 4, 10: 4, 5: 5, 13: 5, 6: 6, 15: 6, 8: 8, 20: 8, 27: 8}


def shape_of(name: str) -> Shape | None:
    if re.fullmatch(_POINTS, name):
        return Shape(None, 1, 1)
    if re.fullmatch(_PAIRS, name):
        return Shape("lines", 2, 2)
    if found := re.match(_LINES, name):
        return Shape("lines", int(found[1]), 2)
    if found := re.match(_BEAMS, name):  # The digit is the order, and a cubic beam has only its ends.
        return Shape("lines", 2 + ("2" in found.groups()), 2)
    if found := re.match(_FACES, name):
        return Shape("faces", nodes := int(found[1]), 3 if nodes in (3, 6) else 4)
    if (found := re.match(_CELLS, name)) and (nodes := int(found[1])) in _CELL_CORNERS:
        return Shape("cells", nodes, _CELL_CORNERS[nodes])
    return None
