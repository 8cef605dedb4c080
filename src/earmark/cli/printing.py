"""Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from earmark.errors import EarmarkError, printable


def show(*lines: str) -> None:
    """Print results now, so that a reader need not wait for the rest."""
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:  # The reader has had enough, as with `| head`.
        raise
    except OSError as error:
        raise EarmarkError(f"Standard output cannot be written ({error.strerror}). Send it elsewhere.") from error


def show_json(*results: Mapping[str, object]) -> None:
    from earmark.formats.json_lines import json_text

    lines = map(json_text, results)
    # Another encoding would lose letters, or get escapes that JSON does not have.
    show(*lines if is_unicode() else (json.dumps(json.loads(line)) for line in lines))


def show_either(as_json: bool, result: Mapping[str, object], *lines: str) -> None:
    if as_json:
        show_json(result)
    else:
        show(*lines)


def is_unicode() -> bool:
    stream = getattr(sys.stdout, "rich_proxied_file", sys.stdout)  # While a progress bar shows.
    return "utf" in (stream.encoding or "").lower()


def tell(message: str) -> None:
    """One line. The job goes on even if nobody reads it."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `report(done, total)`, which draws a bar on standard error if that is a terminal. 0 is no total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, columns = Console(stderr=True, soft_wrap=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        console.show_cursor()  # Or a kill would leave it hidden.
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total or None)
