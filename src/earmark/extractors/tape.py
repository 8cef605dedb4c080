"""Lay clips end to end on a tape, so that the network meets few shapes and wastes nothing on padding."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Generic, TypeVar

import numpy as np

TAPE_FRAMES = 2432  # Sixteen windows of 1.5 s. Half or twice as long runs no faster.
SLOT_FRAMES = 96  # A tape has room for one clip or segment in this many frames.
NEARLY_FULL = 1700
WAITING_TAPES = 4  # More clips to choose from give fuller tapes.

Tag = TypeVar("Tag")


@dataclass(frozen=True)
class Layout:
    """What a network asks of its tape. `earmark.networks.base.Network` explains the fields."""

    stride: int
    gap: int
    segment: int = 0
    block: int = 1

    def __post_init__(self) -> None:
        if not all(type(n) is int and 0 <= n <= 1024 for n in astuple(self)) or not 0 < self.step <= 1024:
            raise ValueError(f"{self} is not possible")

    @property
    def step(self) -> int:
        return self.stride * self.block

    def room(self, frames: int) -> int:
        """How much tape a clip takes, with its gap and its slots."""
        slots = -(-frames // (self.segment * self.stride)) if self.segment else 1
        return _round_up(max(frames + self.gap, slots * SLOT_FRAMES), self.step)

    def length(self, room: int) -> int:
        """The tape that holds `room` frames. Lengths are few, since each new one makes the runtime build kernels."""
        return _round_up(_round_up(room, 64 if room <= 640 else 128 if room <= TAPE_FRAMES else 512), self.step)


class Packer(Generic[Tag]):
    """Groups a stream of clips, each known by a tag, into full tapes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tags: list[Tag] = []
        self._rooms: list[int] = []
        self._filled = False

    def add(self, tag: Tag, frames: int) -> Iterator[list[Tag]]:
        self._tags.append(tag)
        self._rooms.append(self._layout.room(frames))
        while sum(self._rooms) >= WAITING_TAPES * TAPE_FRAMES:
            self._filled = True
            yield self._take(TAPE_FRAMES)

    def finish(self, workers: int) -> Iterator[list[Tag]]:
        """Share the rest evenly. A small job keeps every core busy, and a large one keeps to full tapes."""
        tapes = _round_up(-(-sum(self._rooms) // TAPE_FRAMES), 1 if self._filled else workers)
        while self._tags:
            yield self._take(min(sum(self._rooms) // max(tapes, 1) + SLOT_FRAMES, TAPE_FRAMES))
            tapes -= 1

    def _take(self, capacity: int) -> list[Tag]:
        chosen = _fullest(self._rooms, max(capacity, self._layout.length(self._rooms[0])))
        for index in chosen:
            del self._rooms[index]
        return [self._tags.pop(index) for index in chosen]


def lay_out(clips: Sequence[np.ndarray], layout: Layout, *, fill: bool = False) -> dict[str, np.ndarray]:
    """The network's inputs for one tape of (T, F) clips. Row k of its output is the embedding of clip k.

    With `fill`, a tape that is nearly full is made so.
    """
    rooms = [layout.room(len(clip)) for clip in clips]
    length = layout.length(max(sum(rooms), TAPE_FRAMES * (fill and sum(rooms) > NEARLY_FULL)))
    slots, outputs = length // SLOT_FRAMES, length // layout.stride
    features = np.zeros((1, clips[0].shape[1], length), np.float32)
    mask = np.zeros((1, 1, length), np.float32)
    averages, pool, spread = np.zeros((3, slots, outputs), np.float32)
    start = slot = 0
    for row, (clip, room) in enumerate(zip(clips, rooms, strict=True)):
        features[0, :, start : start + len(clip)] = clip.T
        mask[..., start : start + len(clip)] = 1
        first, end = start // layout.stride, -(-(start + len(clip)) // layout.stride)
        averages[row, first:end] = 1 / (end - first)
        for left in range(first, end, layout.segment) if layout.segment else ():
            right = min(left + layout.segment, end)
            spread[slot, left:right] = 1
            pool[slot] = averages[row] + spread[slot] / (right - left)
            slot += 1
        start += room
    inputs = {"features": features, "mask": mask, "clips": averages}
    if layout.segment:
        # The network averages each block first. Empty frames are zero, so a block's weight is its first frame's.
        inputs |= {"pool": np.ascontiguousarray(pool[:, :: layout.block].T * layout.block), "spread": spread}
    return inputs


def _fullest(sizes: Sequence[int], capacity: int) -> list[int]:
    """The falling indices of the sizes that fill `capacity` best. The first is always taken, so none waits for ever."""
    sums = [1 << sizes[0]]  # Bit n of sums[i] is set if some of the sizes up to i add up to n.
    for size in sizes[1:]:
        sums.append((sums[-1] | sums[-1] << size) & ((2 << capacity) - 1))
    total, chosen = sums[-1].bit_length() - 1, []
    for index in range(len(sizes) - 1, 0, -1):
        if not sums[index - 1] >> total & 1:
            chosen.append(index)
            total -= sizes[index]
    return [*chosen, 0]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
