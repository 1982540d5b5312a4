"""Edits to a user's function, made on Numba's intermediate form (IR) while it is being compiled.

The IR is a list of statements in each basic block, and a statement does one thing to named variables, such
as `$3 = x[a]`. It needs no source text, so it serves functions that were typed at a prompt too.

Numba and numba-cuda each keep a registry of *rewrites*, which they offer every function once before its types
are inferred and once after. Ours act only on a function that carries `Edits`.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from numba import types
from numba.core.rewrites import rewrite_registry

Variable: TypeAlias = Any
Statement: TypeAlias = Any
Expression: TypeAlias = Any


class Edits(NamedTuple):
    """What is to be changed in a user's function, and in the Python functions that it calls.

    Attributes:
        untyped: The edits to make before types are inferred, in order.
        typed: Those to make afterward.
        of_compiled: The edits for a function that the user has put under `numba.njit`. With None, such a
            function is called as it is.
    """

    untyped: tuple[Callable[["Editor"], None], ...] = ()
    typed: tuple[Callable[["Editor"], None], ...] = ()
    of_compiled: "Edits | None" = None


class Editor:
    """The IR of one function, with the means to read its statements and to add new ones.

    Attributes:
        ir: The module of the IR's classes. Numba and numba-cuda each have their own.
        function: The Python function that is being compiled.
        blocks: The basic blocks, by their labels.
    """

    def __init__(self, state: Any, is_typed: bool) -> None:
        self._state = state
        self._is_typed = is_typed
        self._added: list[Statement] = []
        self._scope: Any = None
        self._location: Any = None
        self.function = state.func_ir.func_id.func
        self.blocks = state.func_ir.blocks
        self.ir: Any = sys.modules[type(state.func_ir).__module__]

    @property
    def return_type(self) -> types.Type:
        return self._state.return_type

    def statements(self) -> Iterator[Statement]:
        """Yield every statement of the function."""
        for block in self.blocks.values():
            yield from block.body

    def rewrite(self, visit: Callable[[Statement], None]) -> None:
        """Replace each statement by those that `visit` adds for it. To leave one as it is, `add` it."""
        for block in self.blocks.values():
            self._added = []
            self._scope = block.scope
            for statement in block.body:
                self._location = statement.loc
                visit(statement)
            block.body = self._added

    def expression_of(self, statement: Statement, *operations: str) -> Expression | None:
        """Return what a statement assigns, if that is an expression, and is one of `operations` if any."""
        if not isinstance(statement, self.ir.Assign) or not isinstance(statement.value, self.ir.Expr):
            return None
        return statement.value if not operations or statement.value.op in operations else None

    def definition(self, variable: Variable) -> Any:
        """Return what is assigned to a variable, or None if several statements assign to it."""
        try:
            return self._state.func_ir.get_definition(variable)
        except KeyError:
            return None

    def known_value(self, variable: Variable) -> Any:
        """Return the value of a constant, a global, a module's attribute or a tuple of those, or None."""
        definition = self.definition(variable)
        if isinstance(definition, self.ir.Const | self.ir.Global | self.ir.FreeVar):
            return definition.value
        if isinstance(definition, self.ir.Expr) and definition.op == "getattr":
            return getattr(self.known_value(definition.value), definition.attr, None)
        if isinstance(definition, self.ir.Expr) and definition.op == "build_tuple":
            return tuple(map(self.known_value, definition.items))
        return None

    def method_of(self, call: Expression) -> tuple[Variable, str | None]:
        """Return the object and the name of the method that is called, or None twice for any other call."""
        definition = self.definition(call.func)
        is_attribute = isinstance(definition, self.ir.Expr) and definition.op == "getattr"
        if is_attribute and not callable(self.known_value(call.func)):
            return definition.value, definition.attr
        return None, None

    def type_of(self, variable: Variable) -> types.Type:
        """Return a variable's type, once types are inferred."""
        return self._state.typemap[variable.name]

    def is_array(self, variable: Variable) -> bool:
        return isinstance(self.type_of(variable), types.Array)

    def add(self, statement: Statement) -> None:
        self._added.append(statement)

    def assign(self, target: Variable, value: Any) -> None:
        """Add the statement `target = value`."""
        self.add(self.ir.Assign(value, target, self._location))

    def constant(self, value: Any) -> Variable:
        """Return a new variable that holds a number, a function or a NumPy type."""
        is_integer = type(value) is int
        if not self._is_typed:
            value_type = None
        elif is_integer:
            value_type = types.IntegerLiteral(value)
        else:
            value_type = self._state.typingctx.resolve_value_type(value)
        if is_integer:
            return self._new_variable(self.ir.Const(value, self._location), value_type)
        return self._new_variable(self.ir.Global("added", value, self._location), value_type)

    def call(self, function: Callable[..., Any], *args: Variable) -> Variable:
        """Add a call, and return the variable that holds its result."""
        callee = self.constant(function)
        call = self.ir.Expr.call(callee, list(args), (), self._location)
        if not self._is_typed:
            return self._new_variable(call, None)
        argument_types = tuple(map(self.type_of, args))
        signature = self._state.typingctx.resolve_function_type(self.type_of(callee), argument_types, {})
        self._state.calltypes[call] = signature
        return self._new_variable(call, signature.return_type)

    def _new_variable(self, value: Any, value_type: types.Type | None) -> Variable:
        variable = self._scope.redefine("$added", self._location)
        if self._is_typed:
            self._state.typemap[variable.name] = value_type
        self._state.func_ir._definitions[variable.name] = [value]
        self.assign(variable, value)
        return variable


def is_basic_index(index_type: types.Type) -> bool:
    """Return whether an index gives one entry or a view, as an array of indices does not."""
    parts = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
    basic_types = types.Integer | types.SliceType | types.NoneType | types.EllipsisType
    return all(isinstance(part, basic_types) for part in parts)


def _rewrite_class(is_typed: bool) -> type:
    """Return a class that a registry takes, which makes a function's untyped or typed edits."""

    class MakeEdits:
        """The registry makes one of these for a function, and asks `match` about each of its blocks."""

        def __init__(self, state: Any) -> None:
            edits = getattr(state.func_ir.func_id.func, "colorsweep_edits", None)
            if edits is not None:
                for edit in edits.typed if is_typed else edits.untyped:
                    edit(Editor(state, is_typed))

        def match(self, *block_and_types: Any) -> bool:
            """Return False, since an edit needs the whole function, and has been made already."""
            return False

    return MakeEdits


def register_edits(registry: Any) -> None:
    """Have a compiler make the edits, before its own rewrites turn arithmetic on arrays into allocations."""
    registry.rewrites["before-inference"].insert(0, _rewrite_class(is_typed=False))
    registry.rewrites["after-inference"].insert(0, _rewrite_class(is_typed=True))


register_edits(rewrite_registry)
