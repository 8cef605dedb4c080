"""Ctrl-C, SIGTERM and a closed terminal: remove what is half written, and then die of the signal."""

import os
import signal
import threading
from contextlib import suppress
from functools import partial

GRACE = 2  # Seconds to unwind. A worker that is compiling a graph would take longer, and nothing needs its result.

heard: list[int] = []


def listen() -> None:
    for number in signal.valid_signals():
        wanted = getattr(number, "name", "") in ("SIGINT", "SIGTERM", "SIGHUP")
        if wanted and signal.getsignal(number) is not signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, partial(_unwind, os.getpid()))


def end_if_stopped() -> None:
    """A shell ends its loop or its script only if the signal itself ended the command."""
    if heard:
        signal.signal(heard[0], signal.SIG_DFL)
        signal.raise_signal(heard[0])
        os._exit(128 + heard[0])  # The first process of a container does not die of signals.


def _unwind(process: int, number: int, _: object) -> None:
    if os.getpid() != process:  # A forked worker, whose parent does the rest.
        raise KeyboardInterrupt
    if heard:  # A second signal must not cut the tidying short.
        return
    heard.append(number)
    (timer := threading.Timer(GRACE, os._exit, [128 + number])).daemon = True
    timer.start()
    with suppress(OSError):  # Past the stream, whose lock the interrupted code may hold.
        os.write(2, b"\n" * os.isatty(2) + f"Stopped by {signal.Signals(number).name}.\n".encode())
    raise KeyboardInterrupt
