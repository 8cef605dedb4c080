"""The `earmark` program: its start, its errors and its exit status."""

import ctypes
import errno
import gc
import os
import sys
import threading
import warnings
from contextlib import suppress

from earmark.cli import stopping
from earmark.cli.printing import tell
from earmark.errors import EarmarkError, EarmarkWarning


def run() -> None:
    """The installed command, which has the process to itself."""
    stopping.listen()
    _end_with(2)  # OpenBLAS, without memory, ends the process with 1, which would mean "different".
    # The imports leave no garbage, and looking for it is a tenth of a short command's time.
    gc.disable()
    (timer := threading.Timer(1, gc.enable)).daemon = True
    timer.start()
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: PTH123, SIM115
    try:
        status = _status()
    except KeyboardInterrupt:
        status = 2
    except SystemExit as stop:  # From `serve`, when it has finished.
        status = int(stop.code or 0)
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    stopping.end_if_stopped()
    # Taking graphs apart costs 0.3 s, and a stream that failed would fail again. These two libraries tidy up at exit.
    if not {"torch", "matplotlib"} & sys.modules.keys():
        os._exit(status)
    with suppress(OSError):
        sys.stdout.close()
    _end_with(status)
    sys.exit(status)


def main() -> None:
    """Run the command in `sys.argv` inside another program, whose signals it leaves alone."""
    sys.exit(_status())


def _end_with(status: int) -> None:
    """Set the status of any call of C's `exit`. The latest setting counts."""
    if os.name == "posix":
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)


def _status() -> int:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.simplefilter("always", EarmarkWarning)
    warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
    try:
        from earmark.cli.app import run_command

        return run_command()
    except Exception as error:  # Python would exit with 1, which `verify` uses for "different".
        if os.environ.get("EARMARK_DEBUG") and not isinstance(error, EarmarkError):
            raise
        if not stopping.heard:  # A library may turn the interrupt into an error of its own.
            tell(f"error: {_explained(error)}")
        return 2


def _explained(error: Exception) -> str:
    if isinstance(error, EarmarkError):
        return str(error)
    if isinstance(error, MemoryError) or "can't start new thread" in str(error):
        return "There is too little memory. Free some, or give fewer --workers or a smaller input."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: cannot be used ({error.strerror}). Check the path, its rights and the room there."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"Something could not be written ({error.strerror}). Make room for the output, and in TMPDIR."
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return f"unexpected {cause}. Set EARMARK_DEBUG=1 to see where, and please report it."
