"""Keeps compiled code on disk, in Numba's folders.

Numba writes to the first of these that it can: NUMBA_CACHE_DIR, the `__pycache__` beside the source, and the
user's cache folder. It reads only that one. We also read any of them that is read-only, as in a container
whose image was warmed when it was built.

A *locator* is Numba's object for one of these folders.
"""

import contextlib
import copy
import hashlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numba import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from .fingerprints import field_names, fingerprint, is_ours

# Hexadecimal digits of a key's hash in a file's name. The file holds the whole key, so a clash is noticed.
_NAME_DIGITS = 12


class KeyedFile:
    """Stores each entry in a file named after its key. An entry that is damaged costs only a compile.

    Numba numbers its files in an index, with no lock. Processes that compile two signatures at once,
    as MPI ranks may, can pick one number, and then each would run the other's code.

    Args:
        file: Numba's own object, which does the reading and writing.
        other_folders: Gives the folders to look in for an entry that is not in the folder of `file`.
    """

    def __init__(self, file: IndexDataCacheFile, other_folders: Callable[[], Iterable[str]] = tuple) -> None:
        self._file = file
        self._other_folders = other_folders

    def save(self, key: object, data: object) -> None:
        """Store `data` under `key`."""
        entry = (key, self._file._source_stamp, data)
        self._file._save_data(self._file_name(key), entry)

    def load(self, key: object) -> object:
        """Return the data that is stored under `key` in any of the folders, or None."""
        data = self._load_from(self._file, key)
        if data is not None:
            return data
        for folder in self._other_folders():
            file_elsewhere = copy.copy(self._file)
            file_elsewhere._cache_path = folder
            data = self._load_from(file_elsewhere, key)
            if data is not None:
                return data
        return None

    def _file_name(self, key: object) -> str:
        """Return the name of the file for a key, which differs between versions of Numba."""
        digest = hashlib.sha256(repr((key, self._file._version)).encode()).hexdigest()
        return str(self._file._data_name(int(digest[:_NAME_DIGITS], 16)))

    def _load_from(self, file: IndexDataCacheFile, key: object) -> object:
        """Return the data for `key` in one folder, or None if it is missing, damaged or out of date."""
        try:
            stored_key, stored_stamp, data = file._load_data(self._file_name(key))
        except Exception:  # Unpickling a damaged file may raise anything.
            return None
        is_current = stored_key == key and stored_stamp == file._source_stamp
        return data if is_current else None


def _folder_locators(implementation: Any) -> list[Any]:
    """Return Numba's locator classes for the three folders. Its others are for notebooks and zip files."""
    return list(implementation._locator_classes[:3])


def allowing_read_only(implementation: Any) -> type:
    """Return a subclass of one of Numba's CacheImpl classes that works even where no folder is writable."""
    _, beside_the_source, _ = _folder_locators(implementation)

    class LastResort(beside_the_source):  # type: ignore[misc, valid-type]
        """The `__pycache__` beside the source, without the test that it can be written to."""

        @classmethod
        def from_function(cls, function: Callable[..., Any], source_path: str) -> "LastResort | None":
            return cls(function, source_path) if os.path.exists(source_path) else None

    locators = [*implementation._locator_classes, LastResort]
    return type(implementation.__name__, (implementation,), {"_locator_classes": locators})


class SharedCache:
    """What the CPU's cache and CUDA's both change in Numba's. It comes first among their bases.

    Args:
        function: The function whose code is stored.
        options: The options that `function` is compiled with.
    """

    _impl_class: Any

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)  # type: ignore[call-arg]
        self._function = function
        self._options = dict(options)
        file: IndexDataCacheFile = self._cache_file  # type: ignore[has-type]
        if is_ours(function):
            # The key covers the source. Numba's stamp may be the file's time of modification, which a
            # container's image doesn't keep exactly.
            file._source_stamp = None
        self._cache_file = KeyedFile(file, self._read_only_folders)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """Return the key of the code for one signature. Numba's own key misses edits to other files."""
        argument_types = tuple(getattr(signature, "args", signature))
        digest = fingerprint(self._function, self._options, field_names(argument_types))
        processor = codegen.magic_tuple()
        return signature, processor, digest

    def _read_only_folders(self) -> Iterator[str]:
        """Yield those of Numba's folders for this function that exist, but that can't be written to."""
        source_path = inspect.getfile(self._function)
        locators = _folder_locators(self._impl_class)
        if not config.CACHE_DIR:
            # The first locator would then lead into the working folder, whose pickles may be anyone's.
            locators = locators[1:]
        for locator in locators:
            folder = locator(self._function, source_path).get_cache_path()
            # `from_function` gives None for a folder that it can't write to.
            if os.path.isdir(folder) and locator.from_function(self._function, source_path) is None:
                yield folder

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the code for one signature, if that can be done."""
        with contextlib.suppress(OSError):  # The folder may be read-only, full, or gone since it was found.
            super().save_overload(signature, compiled)  # type: ignore[misc]


class CpuCache(SharedCache, FunctionCache):
    """Numba's cache for the CPU, without the half second that it spends importing a compiler to load code."""

    _impl_class = allowing_read_only(FunctionCache._impl_class)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the stored code for one signature, or None."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def can_keep_code() -> bool:
    """Return whether code that is compiled now can be stored for later processes."""
    locators = _folder_locators(FunctionCache._impl_class)
    return any(locator.from_function(can_keep_code, __file__) for locator in locators)
