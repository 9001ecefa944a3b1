"""Makes Ctrl-C and SIGTERM end a command at any moment.

Python raises `KeyboardInterrupt` wherever the main thread happens to be. An import may swallow it,
or leave an extension module half loaded, and a garbage collector's callback can only print it.
A thread that is just starting may never be stopped, as JAX's timer of a minute is not. In those
places the signal is sent again a moment later.
"""

import _thread
import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

_RETRY_S = 0.02


class Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which ends a command as Ctrl-C does."""


_STOPS = {signal.SIGINT: KeyboardInterrupt, signal.SIGTERM: Terminated}


@contextlib.contextmanager
def ending_on_signals() -> Iterator[None]:
    """Raises `KeyboardInterrupt` or `Terminated` for a signal that arrives within."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    retries: list[threading.Timer] = []
    outer, usual_hook, closing = _fragile(sys._getframe()), sys.unraisablehook, False

    def retry() -> None:
        retries.append(threading.Timer(_RETRY_S, _send, received[:1]))
        retries[-1].start()

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if closing or _fragile(frame) > outer:
            retry()
        else:
            cancel()
            raise _STOPS[signal.Signals(number)]

    def cancel() -> None:
        while retries:
            retries.pop().cancel()

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        if received and isinstance(event.exc_value, KeyboardInterrupt):
            retry()
        else:
            usual_hook(event)

    # A shell makes its background jobs ignore Ctrl-C.
    numbers = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
    sys.unraisablehook, usual = unraisable, [signal.signal(number, stop) for number in numbers]
    try:
        yield
    except (Exception, KeyboardInterrupt):
        if not received:
            raise
        retry()  # A library may have turned the interruption into an error of its own.
    finally:
        closing, is_owed = True, bool(retries)
        cancel()
        sys.unraisablehook = usual_hook
        for number, handler in zip(numbers, usual, strict=True):
            signal.signal(number, handler)
        cancel()
        if is_owed:
            raise _STOPS[signal.Signals(received[0])]


def _fragile(frame: FrameType | None) -> int:
    """How many imports and starts of threads are in progress in that frame and its callers."""
    names = (each.f_code.co_qualname for each, _ in traceback.walk_stack(frame))
    return sum(name in ("_find_and_load", "Thread.start") for name in names)


def _send(number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # It also wakes a thread that waits for a lock.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        _thread.interrupt_main(signal.Signals(number))
