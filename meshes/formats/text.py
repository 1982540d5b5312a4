"""Decoding the bytes of a file as text."""

import webencodings

# A byte that is not of the encoding becomes an escape such as \xfc, so that names which differ stay apart.
_ERRORS = "backslashreplace"


def decoded(data: bytes) -> str:
    """Read a file's bytes as UTF-8, or as UTF-16 if they start with its byte-order mark."""
    text, _ = webencodings.decode(data, "utf-8", _ERRORS)
    return text


def excerpt(piece: bytes) -> str:
    """Return a token or a line that a scanner has cut out of UTF-8, or out of a binary file's header."""
    return piece.decode("utf-8", _ERRORS)
