"""Hashes of all that a function's machine code can depend on. They are the keys of the compile cache.

Numba compiles a function from its bytecode, and takes its globals, closure cells and default arguments as
constants. A fingerprint hashes the same things, as they are in memory:

- A function of ours counts by its bytecode, its `@overload`s and, in turn, every value that it reads.
- A constant counts by its value, so it doesn't matter which files it was computed from.
- A named tuple's class counts by its fields, in their order, and an enum by its members.
- Another library's function or class counts by its name.
- The source of `runtime/` always counts, since it holds the intrinsics and the compiler's options.
- Any other value can't be followed, so the source of the whole package counts in its place.
"""

import enum
import functools
import hashlib
import inspect
import opcode
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.core.types import Type as NumbaType
from numba.core.typing.templates import builtin_registry

LAYERS = ("runtime", "arrays", "meshes", "coloring", "solver", "plots", "compat", "cli")
"""The folders of the package. Each imports only from those before it."""

_ROOT = Path(__file__).resolve().parent.parent
_IMPORT_TIME = time.time()

# The `repr` of a value of one of these types says all about it.
_PLAIN_TYPES = {type(None), type(...), bool, int, float, complex, str, bytes, range, np.ufunc}

_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_IMPORT_NAME = opcode.opmap["IMPORT_NAME"]
_CACHE = opcode.opmap["CACHE"]
_ATTRIBUTE_LOADS = (opcode.opmap["LOAD_ATTR"], opcode.opmap.get("LOAD_METHOD"))
# The argument of these loads is the number of a name, shifted left to make room for so many flags.
_GLOBAL_FLAG_BITS = 1
_ATTRIBUTE_FLAG_BITS = 1 if sys.version_info >= (3, 12) else 0


@functools.cache
def _hash_of_sources(layers: tuple[str, ...]) -> str:
    """Return a hash of the source files of some layers.

    A file that has been edited since this process started may differ from what it loaded. The hash is then
    one that no other process has.
    """
    digest = hashlib.sha256()
    for layer in layers:
        for path in sorted((_ROOT / layer).rglob("*.py")):
            digest.update(path.read_bytes())
            if _IMPORT_TIME < path.stat().st_mtime <= time.time():
                digest.update(repr(_IMPORT_TIME).encode())
    return digest.hexdigest()


_RUNTIME_HASH = _hash_of_sources(("runtime",))


def _layer_of(module_name: object) -> str | None:
    """Return the layer that a module belongs to, or None if it is not one of ours."""
    package, _, inside = str(module_name).partition(".")
    layer = inside.partition(".")[0]
    return layer if package == "colorsweep" and layer in LAYERS else None


def is_ours(function: object) -> bool:
    """Return whether a function was defined in this package, rather than by a user or a library."""
    return _layer_of(getattr(function, "__module__", None)) is not None


def fingerprint(*values: object) -> str:
    """Return a hash of `values` and of all that they use. It is the same in every process and install."""
    description = _Description()
    description.add((values, _overloads.of_other_libraries()))
    return hashlib.sha256("\0".join([_RUNTIME_HASH, *description.words]).encode()).hexdigest()


def field_names(numba_type: Any) -> list[tuple[str, ...]]:
    """Return the fields of every named tuple inside a Numba type, or inside a tuple of such types.

    A signature leaves these names out, but compiled code has turned each of them into a position.
    """
    if hasattr(numba_type, "dtype") and not hasattr(numba_type, "types"):  # An array or a pointer.
        return field_names(numba_type.dtype)
    members = numba_type if isinstance(numba_type, tuple) else getattr(numba_type, "types", ())
    names = [tuple(getattr(numba_type, "fields", ()))]
    for member in members:
        names += field_names(member)
    return names


class _Bytecode(NamedTuple):
    """What a code object does, with the functions nested in it, apart from its file and line numbers.

    Attributes:
        digest: A hash of its instructions, names and literals.
        global_reads: Each global that it reads, with the attributes that it then takes: `a.b` is ("a", "b").
        has_import: Whether it holds an import statement, whose result is not among the globals.
    """

    digest: str
    global_reads: tuple[tuple[str, ...], ...]
    has_import: bool


def _instructions(code: CodeType) -> Iterator[tuple[int, int]]:
    """Yield the opcode and the argument of each instruction. `dis` would slow down a warm start."""
    high_bits = 0
    for operation, low_bits in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == opcode.EXTENDED_ARG:
            high_bits = (high_bits | low_bits) << 8
        elif operation != _CACHE:
            yield operation, high_bits | low_bits
            high_bits = 0


@functools.cache
def read_bytecode(code: CodeType) -> _Bytecode:
    """Hash a code object, and list the globals that it reads."""
    reads: list[tuple[str, ...]] = []
    has_import = False
    follows_global = False
    for operation, argument in _instructions(code):
        if operation == _LOAD_GLOBAL:
            reads.append((code.co_names[argument >> _GLOBAL_FLAG_BITS],))
            follows_global = True
        elif follows_global and operation in _ATTRIBUTE_LOADS:
            reads[-1] += (code.co_names[argument >> _ATTRIBUTE_FLAG_BITS],)
        else:
            follows_global = False
            has_import = has_import or operation == _IMPORT_NAME

    literals = []
    for literal in code.co_consts:
        if isinstance(literal, CodeType):
            nested = read_bytecode(literal)
            literals.append(nested.digest)
            reads += nested.global_reads
            has_import = has_import or nested.has_import
        elif isinstance(literal, frozenset):  # Its order differs from process to process.
            literals.append(repr(sorted(map(repr, literal))))
        else:
            literals.append(repr(literal))

    parameters = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    text = repr((code.co_exceptiontable, parameters, names, literals))
    digest = hashlib.sha256(code.co_code + text.encode()).hexdigest()
    return _Bytecode(digest, tuple(dict.fromkeys(reads)), has_import)


class _Overloads:
    """An index of the `@overload`s that Numba knows, each as its implementation and its options.

    Numba's list only grows, so each look-up first reads the new entries. They are stored under their
    positions in that list, so it does no harm if two threads read the same ones.
    """

    def __init__(self) -> None:
        self._num_read = 0
        self._by_target: dict[int, dict[int, tuple[object, ...]]] = {}
        self._of_other_libraries: dict[int, tuple[object, ...]] = {}

    def of(self, function: FunctionType) -> list[tuple[object, ...]]:
        """Return the overloads of one of our functions. `@inline` is one too."""
        self._read_new_entries()
        return list(self._by_target.get(id(function), {}).values())

    def of_other_libraries(self) -> list[tuple[object, ...]]:
        """Return our overloads of others' functions and of operators, which any code may use unnamed."""
        self._read_new_entries()
        return list(self._of_other_libraries.values())

    def _read_new_entries(self) -> None:
        """Index what has been registered since the last look-up."""
        count = len(builtin_registry.globals)
        for position in range(self._num_read, count):
            target, numba_type = builtin_registry.globals[position]
            for template in getattr(numba_type, "templates", ()):
                implementation = getattr(template, "_overload_func", None)
                if implementation is None:
                    continue
                overload = (implementation, template._jit_options, template.metadata, template.prefer_literal)
                if is_ours(target):
                    self._by_target.setdefault(id(target), {})[position] = overload
                elif is_ours(implementation):
                    self._of_other_libraries[position] = (target, *overload)
        self._num_read = count


_overloads = _Overloads()


class _Description:
    """A list of words that is equal for two values only if they compile to the same code."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._function_numbers: dict[FunctionType, int] = {}

    def add(self, value: Any) -> None:
        """Describe a value, and all that it uses."""
        kind = type(value)
        if kind in _PLAIN_TYPES or isinstance(value, np.dtype | NumbaType):
            self.words.append(repr(value))
        elif kind is FunctionType and is_ours(value):
            self._add_function(value)
        elif isinstance(value, tuple) or kind is list:
            self.words.append(f"{len(value)} items")
            if kind is not tuple:
                self.add(kind)
            for item in value:
                self.add(item)
        elif kind is dict:
            self.words.append("dict")
            self.add(tuple(value.items()))
        elif kind in (set, frozenset) and all(type(member) in _PLAIN_TYPES for member in value):
            self.words.append(repr(sorted(map(repr, value))))
        elif isinstance(value, np.ndarray | np.generic):
            self.words.append(repr((kind, value.dtype, value.shape, value.strides, value.tobytes())))
        elif isinstance(value, ModuleType):
            self._add_name(value.__name__, module_name=value.__name__)
        elif isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            self._add_named_tuple_class(value)
        elif isinstance(value, enum.Enum):
            self.add((kind, value.name))
        elif isinstance(value, enum.EnumType):
            self.words.append(f"{value.__module__}.{value.__qualname__}")
            members: Any = value.__members__
            self.add({name: member.value for name, member in members.items()})
        elif hasattr(value, "py_func"):  # A function that Numba has wrapped, for either device.
            self.words.append(kind.__name__)
            self.add((value.py_func, value.targetoptions, getattr(value, "locals", None)))
        elif getattr(value, "__module__", None) and hasattr(value, "__qualname__"):
            self._add_name(f"{value.__module__}.{value.__qualname__}", module_name=value.__module__)
        else:
            self._add_whole_package()

    def _add_name(self, name: str, module_name: str) -> None:
        """Describe a module, class or callable by its name, which is enough unless it is ours to edit."""
        self.words.append(name)
        if module_name == "colorsweep" or _layer_of(module_name) not in (None, "runtime"):
            self._add_whole_package()

    def _add_named_tuple_class(self, kind: Any) -> None:
        """Describe the fields of a named tuple, and their defaults. Compiled code can't call its methods."""
        self.words.append(f"{kind.__module__}.{kind.__qualname__}{kind._fields}")
        self.add(kind.__new__.__defaults__)

    def _add_whole_package(self) -> None:
        """Stand in for a value that can't be followed, which any file may have had a part in."""
        self.words.append(_hash_of_sources(LAYERS))

    def _add_function(self, function: FunctionType) -> None:
        """Describe one of our functions in full, or by its number if it has been met before."""
        if function in self._function_numbers:
            self.words.append(f"function {self._function_numbers[function]}")
            return
        self._function_numbers[function] = len(self._function_numbers)

        bytecode = read_bytecode(function.__code__)
        self.words.append(bytecode.digest)
        if bytecode.has_import:
            self._add_whole_package()
        for path in bytecode.global_reads:
            self._add_global(function.__globals__, path)
        for cell in function.__closure__ or ():
            self._add_cell(cell)
        self.add((function.__defaults__, function.__kwdefaults__, *_overloads.of(function)))

    def _add_global(self, scope: dict[str, Any], path: tuple[str, ...]) -> None:
        """Describe a global. Of one of our modules, only the attribute that `path` leads to counts."""
        for depth, name in enumerate(path):
            if name not in scope:
                self.words.append("built in, or not defined yet")
                return
            value = scope[name]
            if not (inspect.ismodule(value) and _layer_of(value.__name__)):
                self._add_class_attribute(value, path[depth + 1 :])
                break
            scope = vars(value)
        self.add(value)

    def _add_class_attribute(self, owner: object, attributes: tuple[str, ...]) -> None:
        """Account for a method or a property of one of our named tuples or enums, if `attributes` has one.

        The Python of an `@overload` may use those, and they are no part of the description of their class.
        """
        kind = owner if isinstance(owner, type) else type(owner)
        if attributes and is_ours(kind) and issubclass(kind, tuple | enum.Enum):
            data_names = (*getattr(kind, "_fields", ()), *getattr(kind, "__members__", ()), "value")
            if attributes[0] not in data_names:
                self._add_whole_package()

    def _add_cell(self, cell: CellType) -> None:
        """Describe a variable that a function closes over."""
        try:
            value = cell.cell_contents
        except ValueError:
            self.words.append("not defined yet")
        else:
            self.add(value)
