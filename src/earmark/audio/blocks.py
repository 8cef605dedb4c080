"""Resample a stream of blocks, or put it aside."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

import numpy as np
import soxr

from earmark.audio.sound import BLOCK

RESAMPLED_AT_ONCE = 1 << 14  # Frames. soxr's buffers grow with its input, and fresh memory is slow.
MOST_SPOOLED = 1 << 30  # Bytes: over four hours at 16 kHz


def resample(blocks: Iterator[np.ndarray], old_rate: int, new_rate: int) -> Iterator[np.ndarray]:
    if old_rate == new_rate:
        yield from blocks
    elif (first := next(blocks, None)) is not None:
        stream = soxr.ResampleStream(old_rate, new_rate, first.shape[1] if first.ndim == 2 else 1)
        for block in chain([first], blocks):
            starts = range(0, len(block), RESAMPLED_AT_ONCE)
            yield np.concatenate([stream.resample_chunk(block[at : at + RESAMPLED_AT_ONCE]) for at in starts])
        yield stream.resample_chunk(first[:0], last=True)


@contextmanager
def spooled(blocks: Iterator[np.ndarray]) -> Iterator[Iterator[np.ndarray] | None]:
    """Put mono float32 blocks in an unnamed file, and yield them again. Yield None if there is no room for them."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            fits = all(file.write(block.data) == block.nbytes and file.tell() <= MOST_SPOOLED for block in blocks)
        except OSError:
            fits = False
        if not fits:
            stack.close()
            yield None
            return
        size = file.tell() // 4
        file.seek(0)
        yield (np.fromfile(file, np.float32, BLOCK) for _ in range(0, size, BLOCK))
