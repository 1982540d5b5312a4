"""Compiled passes over the bytes of an OBJ file."""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64
from .tokens import LOWER_CASE, digits_at, ends_line, next_token, sign_at, simple_number

DONE, FEW_COORDINATES, FEW_FACE_VERTICES, FEW_LINE_VERTICES, BAD_INDEX, ZERO_INDEX, BEFORE_FIRST = range(7)
PAST_LAST, BAD_KEYWORD, CUT_SHORT = range(7, 10)

_V, _F, _L, _T, _A, _Z, _SLASH = b"vfltaz/"


@inline
def _is_vt(text: np.ndarray, start: int, stop: int) -> bool:
    return (stop == start + 2) & (text[start] | LOWER_CASE == _V) & (text[start + 1] | LOWER_CASE == _T)


@compiled
def scan_obj(
    text: np.ndarray,
    length: int,
    num_vertices: int,
    axes: int,
    coordinates: np.ndarray,
    offsets: np.ndarray,
    corners: np.ndarray,
    face_lengths: np.ndarray,
    segments: np.ndarray,
    counts: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the arrays from `text[:length]`, which three line feeds must follow.

    Vertices need `axes` coordinates.
    `counts` gets the number of items for each of the five arrays, of unknown statements, and of `vt`.
    What doesn't fit is only counted, so a pass with empty arrays finds their sizes. Coordinates
    that aren't simple are left NaN, and `offsets` says where each one's token starts.

    Returns DONE or a problem, and the span of the text at fault.
    """
    num_coordinates = num_corners = num_faces = num_ends = num_unknown = num_uvs = 0
    at = i64(0)
    while at < length:
        start, at = next_token(text, at)
        keyword = text[start] | LOWER_CASE
        if at == start:
            pass
        elif keyword != _V and keyword != _F and keyword != _L:
            num_unknown += 1
        elif at > start + 1:
            # Skipping "v1 2 3" or "v,1,2,3" as unknown would shift every later vertex.
            if not _A <= text[start + 1] | LOWER_CASE <= _Z:
                return BAD_KEYWORD, start, at
            num_unknown += 1
            num_uvs += _is_vt(text, start, at)
        elif keyword == _V:
            for axis in range(3):
                token, at = next_token(text, at)
                if token == at and axis < axes:
                    return FEW_COORDINATES, start, at
                if num_coordinates < len(coordinates):
                    coordinates[num_coordinates] = simple_number(text, token, at) if token < at else 0.0
                    offsets[num_coordinates] = token
                num_coordinates += 1
        else:
            found = previous = first_slashes = 0
            while True:
                token, at = next_token(text, at)
                if token == at:
                    break
                first, sign = sign_at(text, token)
                last, index = digits_at(text, first, i64(0))
                if last == first or (last < at and text[last] != _SLASH):
                    return BAD_INDEX, token, at
                if index == 0:
                    return ZERO_INDEX, token, last
                index = index - 1 if sign > 0 else num_coordinates // 3 - index
                if not 0 <= index < num_vertices:
                    return BEFORE_FIRST if index < 0 else PAST_LAST, token, last
                if found == 0:
                    first_slashes = at - last
                elif at == length and first_slashes > 0 and last == at:
                    return CUT_SHORT, token, at
                if keyword == _F:
                    if num_corners < len(corners):
                        corners[num_corners] = index
                    num_corners += 1
                elif found > 0:
                    if num_ends < len(segments):
                        segments[num_ends], segments[num_ends + 1] = previous, index
                    num_ends += 2
                found, previous = found + 1, index
            if found < (3 if keyword == _F else 2):
                return FEW_FACE_VERTICES if keyword == _F else FEW_LINE_VERTICES, start, at
            if keyword == _F:
                if num_faces < len(face_lengths):
                    face_lengths[num_faces] = found
                num_faces += 1
        while not ends_line(text[at]):
            at += 1
        at += 1
    counts[0], counts[1], counts[2] = num_coordinates, num_coordinates, num_corners
    counts[3], counts[4], counts[5], counts[6] = num_faces, num_ends, num_unknown, num_uvs
    return DONE, 0, 0


@compiled
def scan_uvs(text: np.ndarray, length: int, values: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> int:
    """Fill in the pairs of `vt`, and the pair of each corner that has one, in text that `scan_obj` took.

    Returns where the first corner with a wrong index starts, or -1.
    """
    pairs = corners = 0
    at = i64(0)
    while at < length:
        start, at = next_token(text, at)
        if _is_vt(text, start, at):
            for place in range(2 * pairs, 2 * pairs + 2):
                token, at = next_token(text, at)
                values[place], offsets[place] = simple_number(text, token, at) if token < at else 0.0, token
            pairs += 1
        elif at == start + 1 and text[start] | LOWER_CASE == _F:
            while True:
                token, at = next_token(text, at)
                if token == at:
                    break
                slash = token
                while slash < at and text[slash] != _SLASH:
                    slash += 1
                if slash + 1 < at and text[slash + 1] != _SLASH:
                    first, sign = sign_at(text, slash + 1)
                    last, index = digits_at(text, first, i64(0))
                    row = index - 1 if sign > 0 else pairs - index
                    if index == 0 or not 0 <= 2 * row < len(values) or (last < at and text[last] != _SLASH):
                        return token
                    rows[corners] = row
                corners += 1
        while not ends_line(text[at]):
            at += 1
        at += 1
    return -1
