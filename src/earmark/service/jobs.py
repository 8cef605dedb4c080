"""The work of one request: its uploads, its warnings, its progress and its turn."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from anyio import from_thread
from fastapi import HTTPException, Request, Response, UploadFile

from earmark.api.gallery import Gallery
from earmark.audio.upload import Upload
from earmark.errors import collecting_warnings
from earmark.service.answers import answer
from earmark.service.limits import LONG_SECONDS, MOST_LONG, Limits

LONGEST_FILE_NAME = 255


class Desk:
    """What all requests share."""

    def __init__(self, gallery: Gallery, limits: Limits) -> None:
        self.gallery, self.limits = gallery, limits
        self.watched: dict[str, Job] = {}  # By the id that the client gave.
        self.long_jobs: list[Job] = []  # The first one runs.
        self.long_job_ended = threading.Condition()


def desk_of(request: Request) -> Desk:
    return request.app.state.desk


@contextmanager
def working(request: Request) -> Iterator["Job"]:
    with collecting_warnings() as warnings, ExitStack() as stack:
        yield Job(request, warnings, stack)


class Job:
    """Lives in the request's own thread."""

    def __init__(self, request: Request, warnings: list[str], stack: ExitStack) -> None:
        self._request, self._warnings, self._stack, self._desk = request, warnings, stack, desk_of(request)
        self.gallery, self.model = self._desk.gallery, self._desk.gallery.model
        self._seconds: list[tuple[float, float]] = []  # For each upload: read, and in all.
        self._is_long = self._waits = False
        if name := request.headers.get("x-job-id"):
            self._desk.watched[name] = self
            stack.callback(self._desk.watched.pop, name, None)

    def audio(self, file: UploadFile) -> Upload:
        """The client's name for the file is only ever shown."""
        name, report = (file.filename or "<audio>")[-LONGEST_FILE_NAME:], partial(self._report, len(self._seconds))
        self._seconds.append((0, 0))
        return self._stack.enter_context(Upload(file.file.fileno(), name, self._desk.limits.hours, report))

    def answer(self, result: Mapping[str, object]) -> Response:
        """What the command line would print to standard error comes as `warnings`."""
        return answer({**result, "warnings": list(dict.fromkeys(self._warnings))} if self._warnings else result)

    def progress(self) -> dict[str, float]:
        read, total = (sum(each[column] for each in self._seconds) for column in (0, 1))
        return {"seconds_read": read, "seconds": total, "waiting": self._waits}

    def _report(self, place: int, read: float, total: float) -> None:
        self._seconds[place] = read, total
        if self._is_long:
            self._stop_if_abandoned()
        elif self.progress()["seconds"] > LONG_SECONDS:
            self._wait_for_turn()

    def _wait_for_turn(self) -> None:
        jobs, ended = self._desk.long_jobs, self._desk.long_job_ended
        with ended:
            if len(jobs) >= MOST_LONG:
                message = f"The service already has {MOST_LONG} long recordings. Try again later."
                raise HTTPException(429, message, {"Retry-After": "10"})
            jobs.append(self)
            self._stack.callback(self._end_turn)
            self._is_long = self._waits = True
            while not ended.wait_for(lambda: jobs[0] is self, timeout=1):
                self._stop_if_abandoned()
            self._waits = False

    def _end_turn(self) -> None:
        with self._desk.long_job_ended:
            self._desk.long_jobs.remove(self)
            self._desk.long_job_ended.notify_all()

    def _stop_if_abandoned(self) -> None:
        if from_thread.run(self._request.is_disconnected):
            raise HTTPException(499, "The client has gone.")
