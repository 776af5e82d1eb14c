"""Reports the progress of a run."""

import sys
import time
from collections.abc import Callable

from learnsim import _core

Progress = bool | Callable[[float, float], object]

INITIAL_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 30.0


class ProgressReporter:
    """Prints progress to stderr, or passes it to a callback.

    A terminal or notebook shows one line that is redrawn. Any other stream gets periodic lines.
    The C++ extension calls `update` ten times per second, which also lets Python handle Ctrl-C.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._current_file = ""
        self._start_time = self._last_log_time = 0.0
        self._line_width = 0

    def update(self, file: str, done: float, total: float) -> None:
        """Reports the progress of the download of `file` or, if `file` is "", of the simulation.

        `done` and `total` count bytes for a download, and otherwise trial-steps (steps summed over
        all trials).
        """
        current_time = time.monotonic()
        if file != self._current_file or not self._start_time:
            self._current_file, self._start_time, self._last_log_time = (
                file,
                current_time,
                current_time,
            )
        if callable(self._progress):
            if not file and total:
                self._progress(done, total)
            return
        seconds = current_time - self._start_time
        if not self._progress or seconds < INITIAL_DELAY_SECONDS or not 0 < done < total:
            return
        text = _core.format_progress(done, total, seconds, "bytes" if file else "trial-steps")
        self._print_line(f"downloading {file} {text}" if file else text, current_time)

    def _print_line(self, text: str, current_time: float) -> None:
        if sys.stderr is None:
            return
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            # Notebooks support the carriage return, but not the erase-line escape sequence.
            print("\r" + text.ljust(self._line_width), end="", file=sys.stderr, flush=True)
            self._line_width = max(self._line_width, len(text))
        elif current_time - self._last_log_time >= LOG_INTERVAL_SECONDS:
            print(text, file=sys.stderr, flush=True)
            self._last_log_time = current_time

    def close(self) -> None:
        if self._line_width:
            print("\r" + " " * self._line_width, end="\r", file=sys.stderr, flush=True)
