"""The edits that turn a user's NumPy into operations on small arrays.

Calls such as `np.zeros` are replaced before types are inferred, since merely typing them would allocate.
Arithmetic is replaced afterward, when it is known which operands are arrays.
"""

import inspect
import math
import operator
from typing import Any

import numpy as np
from numba import types

from ..editing import Editor, Expression, Statement, Variable, is_basic_index
from ..refusals import HEAP_ADVICE, note_call, refusal
from .lifetimes import is_fed_by_itself, require_short_lives
from .operations import (
    MAX_ENTRIES,
    as_shape,
    broadcast_shapes,
    combine,
    new_array,
    of_first,
    shape_of,
    store,
    vector_dot,
    vector_norm,
)

# The parameters of each function that makes an array. Its shape is `shape`, or that of `like` or `values`.
_MAKERS: dict[Any, Any] = {
    np.empty: lambda shape, dtype=None: None,
    np.zeros: lambda shape, dtype=None: None,
    np.ones: lambda shape, dtype=None: None,
    np.full: lambda shape, fill_value, dtype=None: None,
    np.empty_like: lambda like, dtype=None: None,
    np.zeros_like: lambda like, dtype=None: None,
    np.ones_like: lambda like, dtype=None: None,
    np.array: lambda values, dtype=None: None,
    np.copy: lambda values: None,
}
_FILL_VALUES: dict[Any, int] = {np.zeros: 0, np.zeros_like: 0, np.ones: 1, np.ones_like: 1}
_STAND_INS: dict[Any, Any] = {np.dot: vector_dot, np.linalg.norm: vector_norm}
# numba-cuda lacks these ufuncs, but has their twins for numbers.
_TWINS_OF_UFUNCS: dict[Any, Any] = {np.sqrt: math.sqrt, np.exp: math.exp, np.absolute: abs}
_ALLOCATING_METHODS = ("astype", "flatten", "nonzero", "argsort", "cumsum", "cumprod", "repeat")
_CONTAINERS = {"build_list": "a list", "build_set": "a set", "build_map": "a dictionary"}


def _lists_to_tuples(editor: Editor, variable: Variable) -> None:
    """Turn the nested lists that are written inside `np.array(...)` into tuples, which need no memory."""
    definition = editor.definition(variable)
    if isinstance(definition, editor.ir.Expr) and definition.op == "build_list":
        uses = sum(variable in statement.list_vars() for statement in editor.statements())
        if uses == 2:  # Only its own definition and the call see it.
            definition.op = "build_tuple"
            for item in definition.items:
                _lists_to_tuples(editor, item)


def _room_for(editor: Editor, shape: Variable, call: Expression) -> int:
    """Return the number of entries of a shape that is a constant, and 0 for any other."""
    known = editor.known_value(shape)
    lengths = known if isinstance(known, tuple) else (known,)
    if not all(isinstance(length, int | np.integer) for length in lengths):
        return 0
    num_entries = int(math.prod(lengths))
    if num_entries > MAX_ENTRIES:
        cause = f"a local array holds at most {MAX_ENTRIES} entries, not {num_entries}; pass it in instead"
        raise refusal(cause, call.loc)
    return max(num_entries, 0)


def _make_array(editor: Editor, maker: Any, call: Expression, args: list[Variable]) -> Variable:
    """Add the statements that stand in for a call of one of `_MAKERS`, and return the array's variable."""
    try:
        given = inspect.signature(_MAKERS[maker]).bind(*args, **dict(call.kws)).arguments
    except TypeError:
        parameters = inspect.signature(_MAKERS[maker])
        raise refusal(f"np.{maker.__name__} takes only {parameters} here", call.loc) from None
    values = given.get("values") or given.get("fill_value")
    model = given.get("like") or given.get("values")
    if model is None:
        shape = editor.call(as_shape, given["shape"])
        room = _room_for(editor, given["shape"], call)
    else:
        _lists_to_tuples(editor, model)
        shape = editor.call(shape_of, model)
        room = 0
    example = given.get("dtype") or model or values or editor.constant(np.float64)
    array = editor.call(new_array, shape, example, editor.constant(room), editor.constant(0))
    if maker in _FILL_VALUES:
        values = editor.constant(_FILL_VALUES[maker])
    if values is not None:
        editor.call(store, array, values)
    return array


def replace_calls(editor: Editor) -> None:
    """Replace the calls of NumPy that make small arrays, and refuse Python's containers."""

    def visit(statement: Statement) -> None:
        call = editor.expression_of(statement, "call")
        if call is not None and call.vararg is None:
            callee = editor.known_value(call.func)
            callee = callee if callable(callee) else None
            owner, method = editor.method_of(call)
            if method == "copy" and not call.args:
                statement.value = _make_array(editor, np.copy, call, [owner])
            elif callee in _MAKERS:
                statement.value = _make_array(editor, callee, call, call.args)
            elif callee in _STAND_INS and not call.kws:
                statement.value = editor.call(_STAND_INS[callee], *call.args)
            elif method in _ALLOCATING_METHODS:
                raise refusal(f"{method} {HEAP_ADVICE}", call.loc)
            else:
                note_call(editor.function.__name__, method or getattr(callee, "__name__", ""), call.loc)
        editor.add(statement)

    editor.rewrite(visit)
    for statement in editor.statements():
        container = editor.expression_of(statement, *_CONTAINERS)
        if container is not None:
            cause = f"{_CONTAINERS[container.op]} needs memory from the heap; use a tuple or np.zeros(n)"
            raise refusal(cause, container.loc)


def _new_like(editor: Editor, shape: Variable, array_type: Any) -> Variable:
    """Add a small array of this Numba type, and return its variable."""
    is_by_column = int(array_type.layout == "F")
    example = editor.constant(np.dtype(array_type.dtype.name))
    return editor.call(new_array, shape, example, editor.constant(0), editor.constant(is_by_column))


def _combined(editor: Editor, array_type: Any, operation: Any, first: Variable, second: Variable) -> Variable:
    """Add a small array that holds `operation(first, second)`, and return its variable."""
    shape = editor.call(broadcast_shapes, editor.call(shape_of, first), editor.call(shape_of, second))
    result = _new_like(editor, shape, array_type)
    editor.call(combine, result, editor.constant(operation), first, second)
    return result


def _copied(editor: Editor, array: Variable) -> Variable:
    """Add a small copy of an array, and return its variable."""
    result = _new_like(editor, editor.call(shape_of, array), editor.type_of(array))
    editor.call(store, result, array)
    return result


def _as_operation(editor: Editor, statement: Statement) -> tuple[Any, list[Variable]] | None:
    """Return the function and the operands of arithmetic on arrays, or None for any other statement."""
    expression = editor.expression_of(statement, "call", "binop", "inplace_binop", "unary")
    if expression is None or not editor.is_array(statement.target):
        return None
    if expression.op == "unary":
        return expression.fn, [expression.value]
    if expression.op != "call":
        function = expression.fn if expression.op == "binop" else expression.immutable_fn
        if function is operator.matmul:
            raise refusal("@ needs BLAS, which a GPU lacks; write the product as a loop", statement.loc)
        return function, [expression.lhs, expression.rhs]
    callee = editor.known_value(expression.func)
    if isinstance(callee, np.ufunc) and len(expression.args) == callee.nin <= 2:
        return _TWINS_OF_UFUNCS.get(callee, callee), expression.args
    return None


def _is_in_place(editor: Editor, statement: Statement) -> bool:
    """Return whether a statement is such as `array += ...`."""
    expression = editor.expression_of(statement, "inplace_binop")
    return expression is not None and editor.is_array(expression.lhs)


def _makes_array(editor: Editor, statement: Statement) -> bool:
    """Return whether a statement makes a small array, or is arithmetic that is to be replaced by one."""
    call = editor.expression_of(statement, "call")
    if call is not None and editor.known_value(call.func) is new_array:
        return True
    return _as_operation(editor, statement) is not None and not _is_in_place(editor, statement)


def _picks_by_array(editor: Editor, statement: Statement) -> bool:
    """Return whether a statement is such as `x[rows[i]]`, which gathers entries into a new array."""
    pick = editor.expression_of(statement, "getitem")
    if pick is None or not editor.is_array(pick.value) or not editor.is_array(statement.target):
        return False
    return not is_basic_index(editor.type_of(pick.index))


def replace_arithmetic(editor: Editor) -> None:
    """Replace arithmetic on arrays, and the assignment of one array to a part of another."""
    makers = [statement for statement in editor.statements() if _makes_array(editor, statement)]
    require_short_lives(editor, makers)
    fed_by_themselves = {id(maker) for maker in makers if is_fed_by_itself(editor, maker)}

    def replace_operation(statement: Statement, function: Any, operands: list[Variable]) -> None:
        if len(operands) == 1:
            function = of_first(function)
            operands = [*operands, editor.constant(0)]
        first, second = operands
        if _is_in_place(editor, statement):
            # The right side may overlap the left, and NumPy reads all of it first.
            second = _copied(editor, second) if editor.is_array(second) else second
            editor.call(combine, first, editor.constant(function), first, second)
            statement.value = first
            return
        statement.value = _combined(editor, editor.type_of(statement.target), function, first, second)
        if id(statement) in fed_by_themselves:  # In `a = a[::-1] + b`, the result must not overwrite `a`.
            statement.value = _copied(editor, statement.value)

    def visit(statement: Statement) -> None:
        operation = _as_operation(editor, statement)
        if operation is not None:
            replace_operation(statement, *operation)
        elif call := editor.expression_of(statement, "call"):
            callee = editor.known_value(call.func)
            is_of_float = len(call.args) == 1 and isinstance(editor.type_of(call.args[0]), types.Float)
            if isinstance(callee, np.ufunc) and callee in _TWINS_OF_UFUNCS and is_of_float:
                statement.value = editor.call(_TWINS_OF_UFUNCS[callee], *call.args)
        elif _picks_by_array(editor, statement):
            raise refusal(f"an array or a mask as an index {HEAP_ADVICE}", statement.loc)
        is_store = isinstance(statement, editor.ir.SetItem | editor.ir.StaticSetItem)
        if is_store and editor.is_array(statement.target) and editor.is_array(statement.value):
            index = getattr(statement, "index_var", statement.index)
            part = editor.call(operator.getitem, statement.target, index)
            editor.call(store, part, _copied(editor, statement.value))
        else:
            editor.add(statement)

    editor.rewrite(visit)
