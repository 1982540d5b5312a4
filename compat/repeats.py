"""A fast path for calls on small Warp arrays on the CPU, whose checks would cost far more than their work.

The first call with some memory and numbers runs as usual. The second with the same ones is recorded, and
later ones only replay the recording.
"""

import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

from ..runtime.recording import current_recording, record, replay_steps

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_ITEMS = 1 << 16  # In an array.
_MOST_CALLS = 128  # That a thread remembers.
_PLAIN_TYPES = {int, bool, type(None)}


class _RecordedCall(NamedTuple):
    """The steps that do a call's work again, and what the call returns."""

    steps: list[Callable[[], None]]
    result: object


_SEEN_ONCE = _RecordedCall(steps=[], result=None)


class _ThreadState(threading.local):
    """The calls that one thread has made, by key. A recording may hold its thread's working memory."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, _RecordedCall] = {}


_thread = _ThreadState()


def _key_of_call(function: Callable[..., Any], values: Iterable[Any], keywords: Iterable[str]) -> Hashable:
    """Return all that a call's checks depend on, or None for a call that must be checked every time."""
    warp = sys.modules.get("warp")
    if warp is None or current_recording() is not None:
        return None
    key: list[object] = [function, *keywords]
    device = None
    for value in values:
        if type(value) is warp.array and value.size <= _MOST_ITEMS and not value._requires_grad:
            device = value.device
            key += value.ptr, value.shape, value.strides, value.dtype, device.is_cpu
        elif type(value) in _PLAIN_TYPES:
            key += value, type(value)  # The type tells True from 1.
        else:
            return None
    if device is None or not device.is_cpu:
        return None
    return tuple(key)


def _borrow(value: Any) -> Any:
    """Return a Warp array on the same memory that doesn't keep it alive, or a plain value as it is.

    That is safe, since a recording is replayed only while the caller passes an array at that address.
    """
    if type(value) in _PLAIN_TYPES or not value.ptr:
        return value
    warp_array = type(value)
    return warp_array(
        ptr=value.ptr, dtype=value.dtype, shape=value.shape, strides=value.strides, device="cpu"
    )


def _record_call(function: Callable[..., Any], args: Iterable[Any], kwargs: dict[str, Any]) -> _RecordedCall:
    """Record the work that a call launches, without doing it."""
    with record() as recording:
        result = function(*map(_borrow, args), **{name: _borrow(value) for name, value in kwargs.items()})
    return _RecordedCall(replay_steps(recording), result)


def repeatable(function: Function) -> Function:
    """Give the fast path to a function that only launches work.

    What it returns must not depend on when that work is done.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        """Run the function the first time, record it the second, and replay it from then on."""
        calls = _thread.calls
        values = (*args, *kwargs.values()) if kwargs else args
        key = _key_of_call(function, values, kwargs)
        recorded = calls.get(key)
        if recorded is None:
            result = function(*args, **kwargs)
            if key is not None:
                if len(calls) >= _MOST_CALLS:
                    calls.clear()
                calls[key] = _SEEN_ONCE
            return result
        if recorded is _SEEN_ONCE:
            recorded = _record_call(function, args, kwargs)
            calls[key] = recorded
        for step in recorded.steps:
            step()
        return recorded.result

    return cast(Function, call)
