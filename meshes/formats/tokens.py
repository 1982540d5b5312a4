"""Compiled functions that split text into tokens and parse plain numbers.

Tokens are separated by white space. `#` starts a comment, and a backslash continues a line.
The text is an array of bytes that must end in `PADDING`, so that no loop has to test for its end.
"""

import numpy as np

from ...runtime.compiling import compiled, inline
from ...runtime.kinds import i64

PADDING = b"\n\n\n"
_PADDING_SIZE = len(PADDING)

LOWER_CASE = 0x20
"""The bit that turns an ASCII letter into lower case."""

LINE_FEED = ord("\n")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")
"""Every byte up to this one counts as white space."""
PLUS = ord("+")
MINUS = ord("-")
POINT = ord(".")
ZERO = ord("0")
NINE = ord("9")
LETTER_E = ord("e")
_HASH = ord("#")
_BACKSLASH = ord("\\")

# A float64 holds integers and powers of ten exactly up to these.
_MAX_EXACT_MANTISSA = 1 << 53
_MAX_EXACT_POWER = 22
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MAX_EXACT_POWER + 1)])
# One more digit after this value still fits an int64.
_SATURATED = 1 << 56


@inline
def ends_line(byte: int) -> bool:
    """Return whether the byte is a line feed or a carriage return."""
    return (byte == LINE_FEED) | (byte == CARRIAGE_RETURN)


@inline
def next_token(text: np.ndarray, offset: int) -> tuple[int, int]:
    """Return where the line's next token starts and stops. The two are equal if the line has no more."""
    while not ends_line(text[offset]):
        if text[offset] == _BACKSLASH:
            # A backslash continues the line only if nothing but white space follows it.
            after = offset + 1
            while text[after] <= SPACE and not ends_line(text[after]):
                after += 1
            if text[after] == CARRIAGE_RETURN and text[after + 1] == LINE_FEED:
                after += 1
            if not ends_line(text[after]):
                return offset, after
            offset = after
        elif text[offset] > SPACE:
            break
        offset += 1
    stop = offset
    while text[stop] > SPACE and text[stop] != _HASH and text[stop] != _BACKSLASH:
        stop += 1
    return offset, stop


@inline
def read_digits(text: np.ndarray, offset: int, value: int) -> tuple[int, int]:
    """Append the digits at `offset` to `value`, and return the offset after them and the new value.

    The value stops growing before it could overflow.
    """
    while ZERO <= text[offset] <= NINE:
        digit = i64(text[offset]) - ZERO
        value = min(value, _SATURATED) * 10 + digit
        offset += 1
    return offset, value


@inline
def read_sign(text: np.ndarray, offset: int) -> tuple[int, int]:
    """Return the offset after an optional sign, and the sign as 1 or -1."""
    has_sign = (text[offset] == MINUS) | (text[offset] == PLUS)
    after = offset + 1 if has_sign else offset
    sign = -1 if text[offset] == MINUS else 1
    return after, sign


@inline
def simple_number(text: np.ndarray, start: int, stop: int) -> float:
    """Return the token's value if one exact multiplication or division gives it (Clinger 1990), else NaN."""
    integer_start, sign = read_sign(text, start)
    offset, mantissa = read_digits(text, integer_start, i64(0))
    num_digits = offset - integer_start
    power = 0
    if text[offset] == POINT:
        fraction_start = offset + 1
        offset, mantissa = read_digits(text, fraction_start, mantissa)
        num_digits += offset - fraction_start
        power = fraction_start - offset
    if text[offset] | LOWER_CASE == LETTER_E:
        exponent_start, exponent_sign = read_sign(text, offset + 1)
        offset, exponent = read_digits(text, exponent_start, i64(0))
        num_digits = min(num_digits, offset - exponent_start)  # The exponent needs a digit too.
        power += exponent_sign * exponent
    if offset != stop or num_digits == 0 or mantissa > _MAX_EXACT_MANTISSA or abs(power) > _MAX_EXACT_POWER:
        return np.nan
    magnitude = mantissa / _POWERS_OF_TEN[-power] if power < 0 else mantissa * _POWERS_OF_TEN[power]
    return sign * magnitude


@compiled
def scan_tokens(
    text: np.ndarray,
    offset: int,
    max_tokens: int,
    max_rows: int,
    values: np.ndarray,
    offsets: np.ndarray,
    row_lengths: np.ndarray,
) -> tuple[int, int, int]:
    """Read tokens from `offset` until either limit is reached. A row is a line that has tokens.

    `values` gets each token's `simple_number`, `offsets` its start, and `row_lengths` each row's token count.
    What doesn't fit is only counted, so a pass with empty arrays finds their sizes.

    Returns the offset where it stopped, the number of tokens, and the number of rows.
    """
    num_tokens = 0
    num_rows = 0
    while offset < len(text) - _PADDING_SIZE and num_tokens < max_tokens and num_rows < max_rows:
        first_token = num_tokens
        while num_tokens < max_tokens:
            start, offset = next_token(text, offset)
            if start == offset:  # Only a comment can be left on this line.
                while not ends_line(text[offset]):
                    offset += 1
                offset += 1
                break
            if num_tokens < len(values):
                values[num_tokens] = simple_number(text, start, offset)
                offsets[num_tokens] = start
            num_tokens += 1
        if num_tokens > first_token:
            if num_rows < len(row_lengths):
                row_lengths[num_rows] = num_tokens - first_token
            num_rows += 1
    return offset, num_tokens, num_rows
