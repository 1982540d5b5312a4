"""Compiled passes over the bytes of an OBJ file. The text must be followed by `tokens.PADDING`."""

from typing import NamedTuple

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64
from .tokens import LOWER_CASE, ends_line, next_token, read_digits, read_sign, simple_number

# How a scan ended.
DONE = 0
FEW_COORDINATES = 1
FEW_FACE_VERTICES = 2
FEW_LINE_VERTICES = 3
BAD_INDEX = 4
ZERO_INDEX = 5
BEFORE_FIRST = 6
PAST_LAST = 7
BAD_KEYWORD = 8
CUT_SHORT = 9

COUNTS = np.dtype(
    [
        ("coordinates", np.int64),
        ("corners", np.int64),
        ("faces", np.int64),
        ("segment_ends", np.int64),
        ("other_statements", np.int64),
        ("uvs", np.int64),
    ]
)
"""The record of what a scan counts. Other statements are all but `v`, `f` and `l`, so `vt` is among them."""

_A = ord("a")
_F = ord("f")
_L = ord("l")
_T = ord("t")
_V = ord("v")
_Z = ord("z")
_SLASH = ord("/")


class Geometry(NamedTuple):
    """The flat arrays that a scan fills.

    Attributes:
        coordinates: Three for each vertex. One that `simple_number` can't parse is left NaN.
        offsets: The byte at which each coordinate's token starts.
        corners: The vertex indices of all faces in turn, from 0.
        face_lengths: The number of corners of each face.
        segment_ends: Two vertex indices for each segment of each polyline.
    """

    coordinates: np.ndarray
    offsets: np.ndarray
    corners: np.ndarray
    face_lengths: np.ndarray
    segment_ends: np.ndarray


@inline
def _is_vt(text: np.ndarray, start: int, stop: int) -> bool:
    """Return whether the token is the keyword of texture coordinates, in either case."""
    return (stop == start + 2) & (text[start] | LOWER_CASE == _V) & (text[start + 1] | LOWER_CASE == _T)


@compiled
def scan_obj(
    text: np.ndarray, length: int, num_vertices: int, dimension: int, geometry: Geometry, counts: np.ndarray
) -> tuple[int, int, int]:
    """Fill `geometry` from `text[:length]`, and `counts`, which is an array of one `COUNTS`.

    What doesn't fit is only counted, so a pass with empty arrays finds their sizes. Indices must lie below
    `num_vertices`. A vertex needs `dimension` coordinates, and a missing z is 0.

    Returns DONE or a problem, and the start and the stop of the text at fault.
    """
    coordinates, offsets, corners, face_lengths, segment_ends = geometry
    num_coordinates = 0
    num_corners = 0
    num_faces = 0
    num_ends = 0
    num_others = 0
    num_uvs = 0
    offset = i64(0)
    while offset < length:
        statement, offset = next_token(text, offset)
        letter = text[statement] | LOWER_CASE
        if offset == statement:  # The line is blank, or a comment.
            pass
        elif letter != _V and letter != _F and letter != _L:
            num_others += 1
        elif offset > statement + 1:  # The keyword is longer, as "vn" is.
            # Skipping "v1 2 3" or "v,1,2,3" as another statement would shift every later vertex.
            if not _A <= text[statement + 1] | LOWER_CASE <= _Z:
                return BAD_KEYWORD, statement, offset
            num_others += 1
            num_uvs += 1 if _is_vt(text, statement, offset) else 0
        elif letter == _V:
            for axis in range(3):
                token, offset = next_token(text, offset)
                if token == offset and axis < dimension:
                    return FEW_COORDINATES, statement, offset
                if num_coordinates < len(coordinates):
                    coordinates[num_coordinates] = (
                        simple_number(text, token, offset) if token < offset else 0.0
                    )
                    offsets[num_coordinates] = token
                num_coordinates += 1
        else:  # This is a face or a polyline, whose tokens are "v", "v/vt", "v/vt/vn" or "v//vn".
            is_face = letter == _F
            num_indices = 0
            previous_index = 0
            first_suffix_length = 0
            while True:
                token, offset = next_token(text, offset)
                if token == offset:
                    break
                digits_start, sign = read_sign(text, token)
                digits_stop, number = read_digits(text, digits_start, i64(0))
                if digits_stop == digits_start or (digits_stop < offset and text[digits_stop] != _SLASH):
                    return BAD_INDEX, token, offset
                if number == 0:
                    return ZERO_INDEX, token, digits_stop
                # A negative number counts back from the last vertex so far.
                index = number - 1 if sign > 0 else num_coordinates // 3 - number
                if not 0 <= index < num_vertices:
                    return BEFORE_FIRST if index < 0 else PAST_LAST, token, digits_stop

                # If the file ends in a token that lacks the first one's slashes, it was cut there.
                if num_indices == 0:
                    first_suffix_length = offset - digits_stop
                elif offset == length and first_suffix_length > 0 and digits_stop == offset:
                    return CUT_SHORT, token, offset

                if is_face:
                    if num_corners < len(corners):
                        corners[num_corners] = index
                    num_corners += 1
                elif num_indices > 0:
                    if num_ends < len(segment_ends):
                        segment_ends[num_ends] = previous_index
                        segment_ends[num_ends + 1] = index
                    num_ends += 2
                num_indices += 1
                previous_index = index
            if num_indices < (3 if is_face else 2):
                return FEW_FACE_VERTICES if is_face else FEW_LINE_VERTICES, statement, offset
            if is_face:
                if num_faces < len(face_lengths):
                    face_lengths[num_faces] = num_indices
                num_faces += 1
        while not ends_line(text[offset]):
            offset += 1
        offset += 1

    totals = counts[0]
    totals["coordinates"] = num_coordinates
    totals["corners"] = num_corners
    totals["faces"] = num_faces
    totals["segment_ends"] = num_ends
    totals["other_statements"] = num_others
    totals["uvs"] = num_uvs
    return DONE, 0, 0


@compiled
def scan_uvs(
    text: np.ndarray, length: int, values: np.ndarray, offsets: np.ndarray, uv_of_corner: np.ndarray
) -> int:
    """Read the texture coordinates of a text that `scan_obj` has accepted.

    `values` gets u and v of each `vt`, and `offsets` the starts of their tokens. `uv_of_corner` gets the
    index of the `vt` of each face corner that names one, and is left as it is for the others.

    Returns the start of the first corner whose index is wrong, or -1.
    """
    num_uvs = 0
    num_corners = 0
    offset = i64(0)
    while offset < length:
        statement, offset = next_token(text, offset)
        if _is_vt(text, statement, offset):
            for entry in range(2 * num_uvs, 2 * num_uvs + 2):
                token, offset = next_token(text, offset)
                values[entry] = simple_number(text, token, offset) if token < offset else 0.0
                offsets[entry] = token
            num_uvs += 1
        elif offset == statement + 1 and text[statement] | LOWER_CASE == _F:
            while True:
                token, offset = next_token(text, offset)
                if token == offset:
                    break
                slash = token
                while slash < offset and text[slash] != _SLASH:
                    slash += 1
                names_uv = slash + 1 < offset and text[slash + 1] != _SLASH
                if names_uv:
                    digits_start, sign = read_sign(text, slash + 1)
                    digits_stop, number = read_digits(text, digits_start, i64(0))
                    index = number - 1 if sign > 0 else num_uvs - number
                    if number == 0 or not 0 <= 2 * index < len(values):
                        return token
                    if digits_stop < offset and text[digits_stop] != _SLASH:
                        return token
                    uv_of_corner[num_corners] = index
                num_corners += 1
        while not ends_line(text[offset]):
            offset += 1
        offset += 1
    return -1
