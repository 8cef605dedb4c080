"""A recording that somebody else sent."""

import io
from collections.abc import Callable


class Upload(io.FileIO):
    """An open file that is decoded where it lies, and only up to `most_hours` from its beginning.

    Its `name` serves only in messages. `report` is told the seconds that have been read and about how many there are,
    first before any are decoded. It may make the reader wait, or stop it with an exception.
    """

    def __init__(self, descriptor: int, name: str, most_hours: float, report: Callable[[float, float], None]) -> None:
        super().__init__(descriptor, closefd=False)
        self.name, self.most_hours, self.report = name, most_hours, report
