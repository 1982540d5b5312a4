"""From bytes to text."""

import json
import re

# No-break and typographic spaces, as pasted text has. The last is Latin-1's, unless it ends another letter.
_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000]|(?<![\udc80-\udc9f\udca1-\udcff])\udca0")


def decoded(data: bytes, errors: str = "backslashreplace") -> str:
    """UTF-8, -16 or -32. Any other byte becomes an escape, so that names which differ stay apart."""
    return data.decode(json.detect_encoding(data), errors)


def for_scanning(data: bytes) -> bytes:
    """As UTF-8 with plain spaces. Files joined with `cat` have byte-order marks in the middle."""
    if data.isascii():
        return data
    text = decoded(data, "surrogateescape").replace("\ufeff", "")
    return _ODD_SPACE.sub(" ", text).encode(errors="surrogateescape")
