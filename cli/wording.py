"""Rewords the library's advice for `simulate`, whose user has flags in place of arguments."""

import contextlib
from collections.abc import Iterator

_FLAGS_BY_LIBRARY_WORDS = {
    'substeps="auto"': "--substeps auto",
    "the Implicit solver": "--solver implicit",
    "use Implicit": "use --solver implicit",
    "check that the units are SI": "check --scale and that the units are SI",
    "grain=(1, 0, 0)": "--grain 1,0,0",
}


def in_flags(message: object) -> str:
    """Return a message of the library's, with flags in place of its arguments."""
    text = str(message)
    for words, flag in _FLAGS_BY_LIBRARY_WORDS.items():
        text = text.replace(words, flag)
    return text


@contextlib.contextmanager
def errors_in_flags() -> Iterator[None]:
    """Reword any ValueError that the library raises."""
    try:
        yield
    except ValueError as error:
        raise ValueError(in_flags(error)) from None
