"""Defers the caller's signal handlers until a run has stored its finished trials."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

from learnsim import _core

Handler = Callable[[int, FrameType | None], object]

# A SIGALRM handler is usually a periodic timer, which must not cause a checkpoint on every tick.
DEFERRED_SIGNALS = {signal.SIGINT, *_core.STOP_SIGNALS} - {signal.SIGALRM}


class DeferredHandlers:
    """Within the context, a signal with a Python handler is queued for `call_pending`.

    The C++ extension itself defers the signals whose disposition is the default action.
    """

    def __init__(self, is_enabled: bool) -> None:
        # Only the main thread can set or run handlers.
        self._is_enabled = is_enabled and threading.current_thread() is threading.main_thread()
        self._handlers: dict[int, Handler] = {}
        self._pending: list[tuple[int, FrameType | None]] = []

    def __enter__(self) -> Self:
        for signal_number in DEFERRED_SIGNALS if self._is_enabled else ():
            handler = signal.getsignal(signal_number)
            if callable(handler) and handler is not signal.default_int_handler:
                self._handlers[signal_number] = handler
                signal.signal(signal_number, self._queue_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._handlers.items():
            if signal.getsignal(signal_number) == self._queue_signal:
                signal.signal(signal_number, handler)
        self.call_pending()

    def has_pending(self) -> bool:
        return bool(self._pending)

    def call_pending(self) -> None:
        while self._pending:
            signal_number, frame = self._pending.pop(0)
            self._handlers[signal_number](signal_number, frame)

    def _queue_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self._pending.append((signal_number, frame))
