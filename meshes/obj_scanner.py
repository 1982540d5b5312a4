"""One compiled pass over the bytes of an OBJ file."""

import numpy as np

from ..arrays.casts import i64
from ..arrays.compiling import compiled, inline

DONE, FEW_COORDINATES, FEW_FACE_VERTICES, FEW_LINE_VERTICES, BAD_INDEX, ZERO_INDEX, BEFORE_FIRST = range(7)
PAST_LAST, BAD_KEYWORD, CUT_SHORT = range(7, 10)

_LF, _CR, _SPACE, _HASH, _BACKSLASH, _SLASH, _PLUS, _MINUS, _POINT, _ZERO = b"\n\r #\\/+-.0"
_V, _F, _L, _E, _A, _Z = b"vfleaz"
_LOWER_CASE = 0x20
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@inline
def _next_token(text: np.ndarray, at: int) -> tuple[int, int]:
    """Where the statement's next token starts and stops. They are equal at the statement's end."""
    while not _ends_line(text[at]):
        if text[at] == _BACKSLASH:
            after = at + 1
            while text[after] <= _SPACE and not _ends_line(text[after]):
                after += 1
            after += text[after] == _CR and text[after + 1] == _LF
            if not _ends_line(text[after]):
                return at, after
            at = after
        elif text[at] > _SPACE:
            break
        at += 1
    stop = at
    while text[stop] > _SPACE and text[stop] != _HASH and text[stop] != _BACKSLASH:
        stop += 1
    return at, stop


@inline
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at` to `value`, which stops growing before it could overflow."""
    while _ZERO <= text[at] <= _ZERO + 9:
        value = min(value, 1 << 56) * 10 + (i64(text[at]) - _ZERO)
        at += 1
    return at, value


@inline
def _sign(text: np.ndarray, at: int) -> tuple[int, int]:
    return at + (text[at] == _MINUS or text[at] == _PLUS), -1 if text[at] == _MINUS else 1


@inline
def _simple_number(text: np.ndarray, start: int, stop: int) -> float:
    """The token's value if one exact multiplication or division gives it (Clinger 1990), else NaN."""
    first, sign = _sign(text, start)
    at, mantissa = _digits(text, first, i64(0))
    digits, power = at - first, 0
    if text[at] == _POINT:
        point = at + 1
        at, mantissa = _digits(text, point, mantissa)
        digits, power = digits + at - point, point - at
    if text[at] | _LOWER_CASE == _E:
        first, direction = _sign(text, at + 1)
        at, exponent = _digits(text, first, i64(0))
        digits, power = min(digits, at - first), power + direction * exponent
    if at != stop or digits == 0 or mantissa > 1 << 53 or abs(power) > 22:
        return np.nan
    return sign * (mantissa / _POWERS_OF_TEN[-power] if power < 0 else mantissa * _POWERS_OF_TEN[power])


@compiled
def scan_obj(
    text: np.ndarray,
    length: int,
    num_vertices: int,
    coordinates: np.ndarray,
    hard_tokens: np.ndarray,
    corners: np.ndarray,
    face_lengths: np.ndarray,
    segments: np.ndarray,
    counts: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the arrays from `text[:length]`, which three line feeds must follow.

    `counts` gets the number of items for each of the five arrays, and of unknown statements.
    What doesn't fit is only counted, so a pass with empty arrays finds their sizes. Coordinates
    that aren't simple are left NaN, with their tokens' spans in `hard_tokens`.

    Returns DONE or a problem, and the span of the text at fault.
    """
    num_coordinates = num_hard = num_corners = num_faces = num_ends = num_unknown = 0
    at = i64(0)
    while at < length:
        start, at = _next_token(text, at)
        keyword = text[start] | _LOWER_CASE
        if at == start:
            pass
        elif keyword != _V and keyword != _F and keyword != _L:
            num_unknown += 1
        elif at > start + 1:
            # Skipping "v1 2 3" or "v,1,2,3" as unknown would shift every later vertex.
            if not _A <= text[start + 1] | _LOWER_CASE <= _Z:
                return BAD_KEYWORD, start, at
            num_unknown += 1
        elif keyword == _V:
            for _ in range(3):
                token, at = _next_token(text, at)
                if token == at:
                    return FEW_COORDINATES, start, at
                if num_coordinates < len(coordinates):
                    coordinates[num_coordinates] = value = _simple_number(text, token, at)
                    if value != value:
                        hard_tokens[num_hard], hard_tokens[num_hard + 1] = token, at
                        num_hard += 2
                num_coordinates += 1
        else:
            found = previous = first_slashes = 0
            while True:
                token, at = _next_token(text, at)
                if token == at:
                    break
                first, sign = _sign(text, token)
                last, index = _digits(text, first, i64(0))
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
        while not _ends_line(text[at]):
            at += 1
        at += 1
    counts[0], counts[1], counts[2] = num_coordinates, num_hard, num_corners
    counts[3], counts[4], counts[5] = num_faces, num_ends, num_unknown
    return DONE, 0, 0
