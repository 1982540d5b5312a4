"""Keeps compiled code on disk, in Numba's folders.

Numba writes to the first of these that it can: NUMBA_CACHE_DIR, the `__pycache__` beside the source, and the
user's cache folder. It reads only that one. We also read any of them that is read-only, as in a container
whose image was warmed when it was built.
"""

import contextlib
import copy
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from numba import config
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from .fingerprints import field_names, fingerprint, is_ours


class KeyedFile:
    """Stores each entry in a file named after its key. One that is damaged costs only a compile.

    Numba numbers its files in an index, with no lock. Processes that compile two signatures at once,
    as MPI ranks may, can pick one number, and then each would run the other's code.

    Args:
        file: Numba's own IndexDataCacheFile, which does the reading and writing.
        other_folders: Gives the folders to look in for an entry that is not in that of `file`.
    """

    def __init__(self, file: Any, other_folders: Callable[[], Iterator[str]] = lambda: iter(())) -> None:
        self._file = file
        self._other_folders = other_folders

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._file._version)).encode()).hexdigest()
        return str(self._file._data_name(int(digest[:12], 16)))

    def save(self, key: Any, data: Any) -> None:
        self._file._save_data(self._name(key), (key, self._file._source_stamp, data))

    def load(self, key: Any) -> Any:
        if (data := self._load_from(self._file, key)) is not None:
            return data
        for folder in self._other_folders():
            elsewhere = copy.copy(self._file)
            elsewhere._cache_path = folder
            if (data := self._load_from(elsewhere, key)) is not None:
                return data
        return None

    def _load_from(self, file: Any, key: Any) -> Any:
        try:
            stored_key, stamp, data = file._load_data(self._name(key))
        except Exception:  # Unpickling a damaged file may raise anything.
            return None
        return data if (stored_key, stamp) == (key, file._source_stamp) else None


def _folder_locators(implementation: Any) -> list[Any]:
    """Return Numba's classes for the three folders. Its others are for notebooks and zip files."""
    return list(implementation._locator_classes[:3])


def even_if_read_only(implementation: Any) -> type:
    """Return a subclass of one of Numba's CacheImpl classes that works where no folder is writable."""
    _, beside_the_source, _ = _folder_locators(implementation)

    class LastResort(beside_the_source):  # type: ignore[misc, valid-type]
        @classmethod
        def from_function(cls, function: Any, source: str) -> Any:
            return cls(function, source) if os.path.exists(source) else None

    locators = [*implementation._locator_classes, LastResort]
    return type(implementation.__name__, (implementation,), {"_locator_classes": locators})


class SharedCache:
    """What the CPU's cache and CUDA's both change in Numba's. It comes first among their bases.

    Args:
        options: The options that `function` is compiled with.
    """

    _impl_class: Any

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)  # type: ignore[call-arg]
        self._function = function
        self._options = dict(options)
        file: Any = self._cache_file  # type: ignore[has-type]
        if is_ours(function):
            # The key covers the source. Numba's stamp may be the file's time of modification, which a
            # container's image doesn't keep exactly.
            file._source_stamp = None
        self._cache_file = KeyedFile(file, self._read_only_folders)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """Return the key of the code for one signature. Numba's own key misses edits to other files."""
        argument_types = tuple(getattr(signature, "args", signature))
        digest = fingerprint(self._function, self._options, field_names(argument_types))
        return signature, codegen.magic_tuple(), digest

    def _read_only_folders(self) -> Iterator[str]:
        source = inspect.getfile(self._function)
        locators = _folder_locators(self._impl_class)
        # With no NUMBA_CACHE_DIR, the first leads into the working folder, whose pickles may be anyone's.
        for locator in locators if config.CACHE_DIR else locators[1:]:
            folder = locator(self._function, source).get_cache_path()
            if os.path.isdir(folder) and locator.from_function(self._function, source) is None:
                yield folder

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # The folder may be read-only, full, or gone since it was found.
            super().save_overload(signature, compiled)  # type: ignore[misc]


class CpuCache(SharedCache, FunctionCache):
    """Numba's cache, less the half second that it spends importing a compiler before any load."""

    _impl_class = even_if_read_only(FunctionCache._impl_class)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def can_keep_code() -> bool:
    """Return whether code that is compiled now can be stored for later processes."""
    locators = _folder_locators(FunctionCache._impl_class)
    return any(locator.from_function(can_keep_code, __file__) for locator in locators)
