"""Two things that Typer's parser can't do: flags whose values are optional, and refusing a repeated flag."""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand

from .terminal import end_with_closed_pipe

AUTO = "auto"
"""The value of a flag that was given without one."""
NONE = "none"
"""The value that turns off what would otherwise be done unasked."""

_FLAGS_THAT_TAKE_NONE = ("--self-collision", "--sew", "--settle")
_MOST_VALUES_BY_FLAG = {"--ground": 1, "--sphere": 4, "--weld": 1} | dict.fromkeys(_FLAGS_THAT_TAKE_NONE, 1)
_NUMBERS_AND_COMMAS = re.compile(r"(,?[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)+,?")


def _is_value(word: str, flag: str) -> bool:
    """Return whether the word after a flag is its value, and not the next argument."""
    if word == NONE:
        return flag in _FLAGS_THAT_TAKE_NONE
    return word == AUTO or _NUMBERS_AND_COMMAS.fullmatch(word) is not None


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def positive_number(text: str, flag: str, expected: str) -> float:
    """Return the positive, finite number that is a flag's value. `expected` describes it in the error."""
    number = _number_or_nan(text)
    if not 0 < number < math.inf:
        raise ValueError(f"{flag} takes {expected}, not {text!r}")
    return number


def parse_seconds(text: str | None, flag: str) -> float | str | None:
    """Return a flag's seconds as a number, and AUTO, NONE or None as they are."""
    if text is None or text in (AUTO, NONE):
        return text
    return positive_number(text, flag, "a positive number of seconds, none, or nothing")


def parse_weld(text: str | None) -> bool | float:
    """Return the value of `--weld` as `load` takes it: whether to weld, or a tolerance."""
    if text is None:
        return False
    if text == AUTO or _number_or_nan(text) == 0:
        return True
    return positive_number(text, "--weld", "a distance in the file's units, or nothing")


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
            while rest and len(values) < _MOST_VALUES_BY_FLAG[word] and _is_value(rest[0], word):
                values.append(rest.popleft())
            word = f"{word}={','.join(values) or AUTO}"
        joined.append(word)
    return joined


class Command(TyperCommand):
    """A command that refuses a second value for a flag that takes one, where Typer would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Count how often each flag is given, and then parse as usual."""
        values, unclaimed, parameters_given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(parameters_given).items():
            may_repeat = parameter.multiple or getattr(parameter, "is_flag", False)
            if count > 1 and not may_repeat:
                raise ValueError(f"{parameter.opts[0]} is given {count} times, but takes one value")
        if unclaimed and values.get("collider"):  # The shell has turned body_*.obj into many names.
            raise ValueError(
                f"unexpected extra argument {unclaimed[0]}; --collider takes one name, so give a sequence "
                "as its folder, or in quotes as 'body_####.obj'"
            )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Run the command. On a closed pipe Typer would exit with 1, which is our code for conflicts."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            return end_with_closed_pipe()
