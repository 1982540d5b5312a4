"""Refuses code in which a small array would be used after its place on the stack has been given up.

A *maker* is a statement that makes a small array. It has one place, which it fills anew each time it runs,
and which is gone when its function returns.
"""

import numpy as np
from numba import types

from ..editing import Editor, Statement
from ..refusals import refusal


def _holds_arrays(value_type: types.Type) -> bool:
    """Return whether a value of this type is an array, or has one among its parts."""
    if isinstance(value_type, types.BaseTuple):
        return any(map(_holds_arrays, value_type))
    if isinstance(value_type, types.Optional):
        return _holds_arrays(value_type.type)
    if isinstance(value_type, types.BoundFunction):  # Such as the `reshape` of an array.
        return _holds_arrays(value_type.this)
    return isinstance(value_type, types.Array)


def _names_read(editor: Editor, statement: Statement) -> set[str]:
    """Return the names of the variables that a statement reads."""
    if not isinstance(statement, editor.ir.Assign):
        return {variable.name for variable in statement.list_vars()}
    if isinstance(statement.value, editor.ir.Var):
        return {statement.value.name}
    if isinstance(statement.value, editor.ir.Expr):
        return {variable.name for variable in statement.value.list_vars()}
    return set()


def _aliases(editor: Editor, maker: Statement) -> set[str]:
    """Return the names of the variables that may hold a maker's array, or a view of it."""
    sources_of_names = []
    for statement in editor.statements():
        if not isinstance(statement, editor.ir.Assign) or not _holds_arrays(editor.type_of(statement.target)):
            continue
        operation = editor.expression_of(statement, "binop", "unary", "inplace_binop")
        call = editor.expression_of(statement, "call")
        if call is not None and isinstance(editor.known_value(call.func), np.ufunc):
            continue
        if operation is None:
            sources_of_names.append((statement.target.name, _names_read(editor, statement)))
        elif operation.op == "inplace_binop":
            sources_of_names.append((statement.target.name, {operation.lhs.name}))

    aliases = {maker.target.name}
    while found := {name for name, sources in sources_of_names if sources & aliases} - aliases:
        aliases |= found
    return aliases


def _is_read_later(editor: Editor, maker: Statement, name: str) -> bool:
    """Return whether, on some path from a maker, the variable `name` is read before it is assigned."""
    block = next(block for block in editor.blocks.values() if any(each is maker for each in block.body))
    place = next(place for place, each in enumerate(block.body) if each is maker)
    paths = [block.body[place + 1 :]]
    seen_labels: set[int] = set()
    while paths:
        statements = paths.pop()
        for statement in statements:
            if name in _names_read(editor, statement):
                return True
            if isinstance(statement, editor.ir.Assign) and statement.target.name == name:
                break
        else:
            labels = set(statements[-1].get_targets()) - seen_labels
            seen_labels |= labels
            paths += [editor.blocks[label].body for label in labels]
    return False


def is_fed_by_itself(editor: Editor, maker: Statement) -> bool:
    """Return whether a maker may read the array that it made in the last turn of a loop."""
    return bool(_names_read(editor, maker) & _aliases(editor, maker))


def require_short_lives(editor: Editor, makers: list[Statement]) -> None:
    """Raise if a small array is returned, or is still needed when its maker runs again."""
    returned = {each.value.name for each in editor.statements() if isinstance(each, editor.ir.Return)}
    for maker in makers:
        aliases = _aliases(editor, maker)
        if aliases & returned:
            raise refusal(
                "a local array can't be returned; return a tuple, or fill an array that is passed in",
                maker.loc,
            )
        if any(_is_read_later(editor, maker, name) for name in aliases - {maker.target.name}):
            raise refusal(
                "a local array is still in use when its loop makes the next one; "
                "make an array before the loop, and assign to it with `kept[:] = ...`",
                maker.loc,
            )
