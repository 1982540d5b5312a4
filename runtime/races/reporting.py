"""Edits a user's function, so that it checks each index and reports each access to the recorder."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import basic_indexing, normalize_indices

from ..codegen import (
    BYTE_POINTER,
    INT64,
    Builder,
    Context,
    Definition,
    Signature,
    Type,
    Typing,
    Value,
    Values,
)
from ..editing import Editor, Expression, Statement, Variable, is_basic_index
from ..fingerprints import is_ours
from ..small_arrays.operations import new_array, shape_of
from . import recorder
from .recorder import AFTER_WRITE, BEFORE_WRITE, MAILBOX, READ

_ONLY_BOUNDS = -1  # In place of an event, for an index that makes a view and reads nothing.

# These look at an array's shape, or make a view of it, and read none of its entries.
_BLIND_FUNCTIONS = (len, np.shape, np.reshape, np.ravel, np.transpose, np.asarray, new_array, shape_of)
_BLIND_METHODS = ("reshape", "ravel", "view", "transpose")
_WRITING_METHODS = ("fill", "sort")


class Site(NamedTuple):
    """A line of a user's function."""

    filename: str
    line: int


SITES: list[Site] = []
"""The sites of all edited functions, which report them by their places in this list."""


def _post(builder: Builder, slot: int, value: Value | int) -> None:
    """Emit a store to one slot of the mailbox."""
    builder.store(INT64(value) if isinstance(value, int) else value, _slot_pointer(builder, slot))


def _slot_pointer(builder: Builder, slot: int) -> Value:
    return builder.inttoptr(INT64(MAILBOX[slot:].ctypes.data), INT64.as_pointer())


def _emit_bounds_checks(
    context: Context, builder: Builder, array: Any, ndim: int, index_types: list[Type], indices: Values
) -> None:
    """Emit code that fills the mailbox and raises IndexError if any integer of an index is out of range."""
    lengths = cgutils.unpack_tuple(builder, array.shape, ndim)
    num_new_axes = sum(index_type == types.none for index_type in index_types)
    axis = 0
    for index_type, index in zip(index_types, indices, strict=True):
        if isinstance(index_type, types.Integer):
            index = context.cast(
                builder, index, index_type, types.int64 if index_type.signed else types.uint64
            )
            # A negative index counts from the end. One that is still negative is huge as an unsigned number.
            is_negative = (
                builder.icmp_signed("<", index, INT64(0)) if index_type.signed else cgutils.false_bit
            )
            from_start = builder.select(is_negative, builder.add(index, lengths[axis]), index)
            with builder.if_then(builder.icmp_unsigned(">=", from_start, lengths[axis]), likely=False):
                _post(builder, recorder.IS_OUT_OF_BOUNDS, 1)
                _post(builder, recorder.ADDRESS, builder.ptrtoint(array.data, INT64))
                _post(builder, recorder.NDIM, ndim)
                _post(builder, recorder.BAD_INDEX, index)
                _post(builder, recorder.BAD_AXIS, axis)
                _post(builder, recorder.BAD_LENGTH, lengths[axis])
                context.call_conv.return_user_exc(builder, IndexError, ("an index is out of bounds",))
        if index_type == types.ellipsis:
            axis += ndim - (len(indices) - num_new_axes - 1)
        elif index_type != types.none:
            axis += 1


@intrinsic(prefer_literal=True)
def _report(typing: Typing, event: Type, array_type: Type, index_type: Type) -> Definition:
    """Check the bounds of `array[index]`, and have the recorder note an event on it."""
    is_tuple = isinstance(index_type, types.BaseTuple)
    given_types = list(index_type) if is_tuple else [index_type]

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _, array_value, index = args
        array = context.make_array(array_type)(context, builder, array_value)
        given = cgutils.unpack_tuple(builder, index, len(given_types)) if is_tuple else [index]
        index_types, indices = normalize_indices(context, builder, given_types, given)
        _emit_bounds_checks(context, builder, array, array_type.ndim, index_types, indices)
        if event.literal_value == _ONLY_BOUNDS:
            return context.get_dummy_value()

        first, shape, strides = basic_indexing(context, builder, array_type, array, index_types, indices)
        _post(builder, recorder.EVENT, event.literal_value)
        _post(builder, recorder.ADDRESS, builder.ptrtoint(first, INT64))
        _post(builder, recorder.ITEMSIZE, array.itemsize)
        _post(builder, recorder.IS_FLOAT, int(isinstance(array_type.dtype, types.Float)))
        _post(builder, recorder.NDIM, len(shape))
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
            _post(builder, recorder.SHAPE + axis, length)
            _post(builder, recorder.STRIDES + axis, stride)
        entry_type = ir.FunctionType(INT64, [BYTE_POINTER, INT64, INT64]).as_pointer()
        entry = builder.inttoptr(builder.load(_slot_pointer(builder, recorder.ENTRY)), entry_type)
        packed_args = builder.inttoptr(
            builder.load(_slot_pointer(builder, recorder.PACKED_ARGS)), BYTE_POINTER
        )
        builder.call(entry, [packed_args, INT64(0), INT64(1)])
        return context.get_dummy_value()

    return types.void(event, array_type, index_type), generate


@intrinsic
def _enter_site(typing: Typing, site: Type) -> Definition:
    """Tell the recorder which line the next events belong to."""

    def generate(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _post(builder, recorder.SITE, args[0])
        return context.get_dummy_value()

    return types.void(types.int64), generate


class _Reporter:
    """Adds the reports for one function's statements."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        # A helper of ours, such as `dot`, leaves the site at the user's line that called it.
        self._has_sites = not is_ours(editor.function)

    def visit(self, statement: Statement) -> None:
        """Add a statement, between the reports of what it reads and writes."""
        editor = self._editor
        expression = editor.expression_of(statement)
        is_store = isinstance(statement, editor.ir.SetItem | editor.ir.StaticSetItem)
        if isinstance(statement, editor.ir.Raise | editor.ir.StaticRaise):
            self._enter(statement)
        if is_store and editor.is_array(statement.target):
            self._enter(statement)
            self._read([statement.value])
            self._write(statement, statement.target, getattr(statement, "index_var", statement.index))
        elif expression is not None and self._is_of_interest(expression):
            self._enter(statement)
            self._visit_expression(statement, expression)
        else:
            editor.add(statement)

    def _is_of_interest(self, expression: Expression) -> bool:
        """Return whether an expression may touch an array, raise, or call a function that does."""
        if expression.op in ("call", "getitem", "static_getitem", "exhaust_iter"):
            return True
        return expression.op != "getattr" and any(map(self._editor.is_array, expression.list_vars()))

    def _visit_expression(self, statement: Statement, expression: Expression) -> None:
        editor = self._editor
        written = None
        if expression.op in ("getitem", "static_getitem") and editor.is_array(expression.value):
            index = expression.index if expression.op == "getitem" else expression.index_var
            is_view = editor.is_array(statement.target) and is_basic_index(editor.type_of(index))
            self._report(_ONLY_BOUNDS if is_view else READ, expression.value, index)
        elif expression.op in ("getiter", "exhaust_iter") and editor.is_array(expression.value):
            if editor.type_of(expression.value).ndim == 1:  # A matrix gives views, which report themselves.
                self._read([expression.value])
        elif expression.op in ("binop", "inplace_binop", "unary"):
            self._read(expression.list_vars())
            if expression.op == "inplace_binop" and editor.is_array(expression.lhs):
                written = expression.lhs
        elif expression.op == "call":
            written = self._visit_call(expression)
        if written is None:
            editor.add(statement)
        else:
            self._write(statement, written, index=None)

    def _visit_call(self, call: Expression) -> Variable | None:
        """Report that a library's function reads its arrays, and return the one that it writes, if any."""
        editor = self._editor
        callee = editor.known_value(call.func)
        owner, method = editor.method_of(call)
        is_edited = hasattr(callee, "colorsweep_edits")
        is_named_tuple = isinstance(callee, type) and issubclass(callee, tuple)
        is_blind = any(callee is blind for blind in _BLIND_FUNCTIONS)
        if is_edited or is_named_tuple or is_blind or method in _BLIND_METHODS:
            return None
        args = [*call.args, *dict(call.kws).values()]
        if isinstance(callee, np.ufunc) and len(args) > callee.nin:
            self._read(args[:-1])
            return args[-1]
        self._read(args if owner is None or method == "fill" else [owner, *args])
        return owner if method in _WRITING_METHODS and editor.is_array(owner) else None

    def _enter(self, statement: Statement) -> None:
        if self._has_sites:
            SITES.append(Site(statement.loc.filename, statement.loc.line))
            self._editor.call(_enter_site, self._editor.constant(len(SITES) - 1))

    def _report(self, event: int, array: Variable, index: Variable | None) -> None:
        """Add the report of an event on `array[index]`, or on the whole array if that is no plain part."""
        editor = self._editor
        if index is None or not is_basic_index(editor.type_of(index)):
            index = editor.constant(())
        editor.call(_report, editor.constant(event), array, index)

    def _read(self, variables: list[Variable]) -> None:
        """Add reports that those of the variables that are arrays are read whole."""
        for array in filter(self._editor.is_array, variables):
            self._report(READ, array, index=None)

    def _write(self, statement: Statement, array: Variable, index: Variable | None) -> None:
        """Add a statement that writes to `array[index]`, between the reports that tell what it changed."""
        self._report(BEFORE_WRITE, array, index)
        self._editor.add(statement)
        self._report(AFTER_WRITE, array, index)


def add_reports(editor: Editor) -> None:
    """Make a function check its indices, and report what it reads and writes."""
    editor.rewrite(_Reporter(editor).visit)
