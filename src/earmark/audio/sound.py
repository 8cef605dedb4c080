"""What every kind of input looks like once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum

import numpy as np

BLOCK = 1 << 19  # Samples in a block, over all channels
MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 2000, 768_000


class Flaw(Enum):
    CUT = "is cut off"
    NO_LENGTH = "has a header that does not give its length"
    DAMAGED = "is damaged or cut off"


class Sound(ABC):
    rate: int
    channels: int
    frames: int | None = None  # As the header states it, which may be wrong
    flaw: Flaw | None = None  # Some flaws show only while reading
    compressed: bool = False  # Decoding it costs more than reading its samples from a disk
    may_be_call: bool = False  # The format keeps the two sides of a telephone call on two channels

    @abstractmethod
    def blocks(self, first: int) -> Iterator[np.ndarray]:
        """Yield float32 (frames, channels) from frame `first` on. A new call ends the use of the one before."""

    def length(self, most: int, *, count: bool) -> int:
        """About how many frames there are, without decoding them. Over `most` only if there really are.

        Where no header says, it is 0, unless it is worth a pass over the file to `count` them.
        """
        return self._confirmed(self.frames or 0, most)

    def _confirmed(self, stated: int, most: int) -> int:
        """A header may state any length, so look whether there is really sound out there."""
        return stated if stated <= most or any(map(len, self.blocks(most))) else most
