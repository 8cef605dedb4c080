"""Where augmentation gets its rooms, noises, music and babble: from recordings, or else synthesised."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from earmark.audio.files import open_sound
from earmark.audio.reading import Part, describe, read
from earmark.errors import AudioError, EarmarkError
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.training import sounds

Source = Callable[[np.random.Generator], np.ndarray]  # Draws a sound of any length. Callers never write to it.
SYNTHETIC_SECONDS = 4
SYNTHETIC_SOUNDS = 200  # Of each kind. They are made once and kept, since making one costs more than a whole chain.
BABBLERS = 128  # Few enough to stay in memory, since babble draws up to seven at a time.
PIECE_SECONDS = 6  # Long recordings are read in pieces, and only `PIECES_KEPT` of them stay in memory (150 MB).
PIECES_KEPT = 400
ROOM_SECONDS = 1.0


def source_of(kind: str, folder: str | None, rate: int) -> Source:
    """Of `rooms`, `noises` or `music`."""
    if folder is None:
        return partial(_draw_synthetic, kind, rate)
    return partial(_draw_room if kind == "rooms" else _draw_piece, find_recordings(folder), rate)


def babbling_files(files: Sequence[str | os.PathLike[str]], rate: int) -> Source:
    """Draws any few seconds of long recordings."""
    return partial(_draw_piece, [Path(file) for file in files[:: -(-len(files) // BABBLERS)]], rate)


def babbling_clips(clips: Sequence[Clip], rate: int) -> Source:
    """Draws the first seconds of training clips, of which some may be bad."""
    return _Babblers(clips[:: -(-len(clips) // BABBLERS)], rate)


def samples_of(clip: Clip, rate: int) -> np.ndarray:
    with clip.open() as audio:
        return read(audio, rate, clip.part)


@dataclass(frozen=True, eq=False)
class _Babblers:
    clips: Sequence[Clip]
    rate: int
    kept: dict[int, np.ndarray] = field(default_factory=dict)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        number = int(rng.integers(len(self.clips)))
        if number not in self.kept:
            try:
                samples = samples_of(self.clips[number], self.rate)[: PIECE_SECONDS * self.rate]
            except AudioError:  # A bad clip is named when it is stored.
                samples = np.zeros(0, np.float32)
            self.kept[number] = np.pad(samples, (0, 1))  # Only now, since other threads draw meanwhile.
        return self.kept[number]


@lru_cache(maxsize=3 * SYNTHETIC_SOUNDS)
def _synthesise(kind: str, seed: int, rate: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if kind == "rooms":
        return sounds.room(rng, rate)
    return (sounds.noise if kind == "noises" else sounds.music)(rng, SYNTHETIC_SECONDS * rate, rate)


def _draw_synthetic(kind: str, rate: int, rng: np.random.Generator) -> np.ndarray:
    return _synthesise(kind, int(rng.integers(SYNTHETIC_SOUNDS)), rate)


def find_recordings(folder: str | os.PathLike[str]) -> list[Path]:
    if not (path := Path(folder).expanduser()).exists():
        raise EarmarkError(f"{folder}: no such folder of recordings. Check the path.")
    return [Path(str(clip.audio)) for clip in find_clips(path)]


@lru_cache(maxsize=100_000)
def _piece_count(path: Path) -> int:
    with open_sound(path, describe(path), 0) as sound:
        return max(1, (sound.frames or 0) // (sound.rate * PIECE_SECONDS))


@lru_cache(maxsize=PIECES_KEPT)
def _piece(path: Path, index: int, rate: int) -> np.ndarray:
    try:
        return read(path, rate, Part(1, index * PIECE_SECONDS, (index + 1) * PIECE_SECONDS))
    except AudioError:
        if not index:
            raise
        return _piece(path, 0, rate)  # A file that is shorter than its header says must not end a long run.


def _draw_piece(paths: Sequence[Path], rate: int, rng: np.random.Generator) -> np.ndarray:
    path = paths[int(rng.integers(len(paths)))]
    return _piece(path, int(rng.integers(_piece_count(path))), rate)


def _draw_room(paths: Sequence[Path], rate: int, rng: np.random.Generator) -> np.ndarray:
    response = _piece(path := paths[int(rng.integers(len(paths)))], 0, rate)
    if not response.any():
        raise AudioError(f"{path}: is silent, so it is not a room response. Take it out of the folder.")
    peak = int(np.abs(response).argmax())
    return response[max(0, peak - rate // 20) : peak + int(ROOM_SECONDS * rate)]
