"""Showing how far a simulation has come and how long it has left: as a bar on a terminal, or in a log."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from .schedule import Schedule
from .terminal import note

# A log gets its first line soon, and then one at twice the interval each time, up to the longest.
_SECONDS_TO_FIRST_NOTE = 10.0
_MOST_SECONDS_BETWEEN_NOTES = 60.0
_FRAMES_TIMED = 20  # The cost of a frame changes as contacts come and go, so only the latest count.


def _describe_duration(seconds: float) -> str:
    """Return a time no more exactly than it can be foreseen, such as "40 s", "12 min" or "1 h 05 min"."""
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


@contextlib.contextmanager
def showing_progress(schedule: Schedule, frames_before: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of each frame when it is done."""
    console = Console(stderr=True)
    finish_times: deque[float] = deque(maxlen=_FRAMES_TIMED + 1)
    interval = _SECONDS_TO_FIRST_NOTE
    next_note_time = 0.0
    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(
            schedule.phase_of(frames_before + 1), total=schedule.last_frame, completed=frames_before
        )

        def show_progress(frame: int) -> None:
            """Update the bar, or write a line if enough time has passed since the last."""
            nonlocal interval, next_note_time
            now = time.monotonic()
            finish_times.append(now)
            if len(finish_times) == 1:  # The first frame also loads or compiles kernels, so it is no guide.
                next_note_time = now + interval
                return
            frame_seconds = (now - finish_times[0]) / (len(finish_times) - 1)
            time_left = _describe_duration(frame_seconds * (schedule.last_frame - frame))
            may_end_early = schedule.dressing.rest_speed and frame < schedule.dressing.dressed_frame
            outlook = f"{'up to' if may_end_early else 'about'} {time_left} left"
            text = f"{schedule.phase_of(frame)}, {schedule.describe(frame)}: {outlook}"
            if console.is_terminal:
                bar.update(task, description=text, total=schedule.last_frame, completed=frame)
            elif now >= next_note_time and frame < schedule.last_frame:
                note(text)
                interval = min(2 * interval, _MOST_SECONDS_BETWEEN_NOTES)
                next_note_time = now + interval

        yield show_progress
