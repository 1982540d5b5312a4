"""Two things that Typer's parser can't do: flags whose values are optional, and refusing a repeated flag."""

import re
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand

from .terminal import end_with_closed_pipe

AUTO = "auto"
"""The value of a flag that was given without one."""

_MOST_VALUES_BY_FLAG = {"--ground": 1, "--sphere": 4, "--self-collision": 1}
_NUMBERS_AND_COMMAS = re.compile(r"(,?[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)+,?")


def _is_value(word: str) -> bool:
    return word == AUTO or _NUMBERS_AND_COMMAS.fullmatch(word) is not None


def join_optional_values(args: Sequence[str]) -> list[str]:
    """Join each flag whose value is optional to the numbers after it, or to AUTO if there are none.

    So `--sphere 0 1 0 2 --ground` becomes `--sphere=0,1,0,2 --ground=auto`.
    """
    joined: list[str] = []
    rest = deque(args)
    while rest:
        word = rest.popleft()
        if word == "--":  # No flags come after this.
            return [*joined, word, *rest]
        if word in _MOST_VALUES_BY_FLAG:
            values: list[str] = []
            while rest and len(values) < _MOST_VALUES_BY_FLAG[word] and _is_value(rest[0]):
                values.append(rest.popleft())
            word = f"{word}={','.join(values) or AUTO}"
        joined.append(word)
    return joined


class Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where Typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Count how often each flag is given, and then parse as usual."""
        _, _, parameters_given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(parameters_given).items():
            may_repeat = parameter.multiple or getattr(parameter, "is_flag", False)
            if count > 1 and not may_repeat:
                raise ValueError(f"{parameter.opts[0]} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Run the command. On a closed pipe Typer would exit with 1, which is our code for conflicts."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            return end_with_closed_pipe()
