"""How much the service takes on."""

from dataclasses import dataclass

MEGABYTE = 10**6
TEXT_BYTES = 16 * MEGABYTE  # A body without files is held in memory.
MOST_FILES = 100  # In one request.
PATIENCE = 60  # Seconds that an upload may stall.
LONG_SECONDS = 300  # Requests with more audio than this take turns, since one of them fills every core.
MOST_LONG = 16  # Of those, the running one included.


@dataclass(frozen=True)
class Limits:
    upload_megabytes: float  # Of one request.
    hours: float  # Of one recording.
    queue: int  # Requests that have been accepted and not yet answered.
