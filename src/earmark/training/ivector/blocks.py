"""A corpus as blocks of features on disk. A block is a few paths, so any worker can be handed one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from earmark.errors import AudioError, NoSpeechError
from earmark.formats.clip import Clip
from earmark.frontend.features import FeatureSettings
from earmark.tasks.shards import portable
from earmark.tasks.speech import Speech
from earmark.training.ivector.steps import Stage
from earmark.training.kept import failures_in, kept, note_failures

BLOCK_PIECES, BLOCK_FRAMES = 128, 150_000  # These bound a worker's memory.

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Block:
    """Pieces of speech, one after another, as named arrays.

    For each frame, `frames` has its features and `places` its number in its clip. For each piece, `lengths` has its
    frames, `clips` the number of its clip and `totals` all of that clip's frames. Later stages add or replace arrays.
    """

    files: Mapping[str, Path]

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self.files[name])

    def pieces(self, name: str) -> list[np.ndarray]:
        return np.split(self[name], np.cumsum(self["lengths"])[:-1])

    def extended(self, folder: Path, make: Callable[["Block"], Arrays]) -> "Block":
        """This block and the arrays in `folder`, which are made unless they are there."""
        return self.joined(kept(folder, lambda draft: _save(draft, make(self))))

    def joined(self, folder: Path) -> "Block":
        return Block({**self.files, **{path.stem: path for path in folder.absolute().glob("*.npy")}})


def extend(blocks: Sequence[Block], make: Callable[[Block], Arrays], stage: Stage, title: str) -> list[Block]:
    return list(stage.tracked(title, partial(_extend, stage.folder.absolute(), make), list(enumerate(blocks))))


def _extend(folder: Path, make: Callable[[Block], Arrays], job: tuple[int, Block]) -> Block:
    return job[1].extended(folder / str(job[0]), make)


def store_speech(
    clips: Sequence[Clip], features: FeatureSettings, least_seconds: float, stage: Stage
) -> tuple[list[Block], list[str]]:
    """Store the clips' speech just as embedding hears it. Also returns a message for each that cannot be read."""
    clips = [portable(clip) for clip in clips]
    jobs = [(first, clips[first : first + BLOCK_PIECES]) for first in range(0, len(clips), BLOCK_PIECES)]
    blocks, failures = [], []
    for folder in stage.tracked(
        "Reading speech", partial(_store, stage.folder.absolute(), features, least_seconds), jobs
    ):
        blocks += [Block({}).joined(each) for each in sorted(folder.glob("block*"))]
        failures += failures_in(folder)
    return blocks, failures


def _store(root: Path, features: FeatureSettings, least_seconds: float, job: tuple[int, Sequence[Clip]]) -> Path:
    failures: list[str] = []

    def pieces() -> Iterator[Arrays]:
        for number, clip in enumerate(job[1], job[0]):
            try:
                yield from _pieces(number, clip, features, least_seconds)
            except NoSpeechError:
                continue
            except AudioError as error:
                failures.append(str(error))

    def make(folder: Path) -> None:
        for number, group in enumerate(_groups(pieces())):
            arrays = {name: np.concatenate([piece[name] for piece in group]) for name in group[0]}
            _save(folder / f"block{number:06}", arrays)
        note_failures(folder, failures)

    return kept(root / str(job[0]), make)


def _pieces(number: int, clip: Clip, features: FeatureSettings, least_seconds: float) -> Iterator[Arrays]:
    speech = Speech(features)
    with clip.open() as audio:
        pieces = [piece.astype(np.float16) for piece in speech.pieces(audio, clip.part)]
    spoken = np.concatenate(speech.kept)
    places = np.split(
        np.flatnonzero(spoken).astype(np.int32), np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int)
    )
    for piece, own in zip(pieces, places, strict=True) if speech.seconds >= least_seconds else ():
        lengths, clips, totals = np.array([[len(piece)], [number], [len(spoken)]])
        yield {"frames": piece, "places": own, "lengths": lengths, "clips": clips, "totals": totals}


def _groups(pieces: Iterable[Arrays]) -> Iterator[list[Arrays]]:
    group, frames = [], 0
    for piece in pieces:
        group.append(piece)
        frames += len(piece["frames"])
        if len(group) == BLOCK_PIECES or frames >= BLOCK_FRAMES:
            yield group
            group, frames = [], 0
    if group:
        yield group


def _save(folder: Path, arrays: Arrays) -> None:
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / name, array)


def sample_frames(blocks: Sequence[Block], most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` frames from all over the corpus, in a random order."""
    sizes = np.array([block["lengths"].sum() for block in blocks])
    counts = sizes * min(most, sizes.sum()) // sizes.sum()
    sample = np.empty((counts.sum(), blocks[0]["frames"].shape[1]), np.float16)
    for block, size, rows in zip(blocks, sizes, np.split(rng.permutation(len(sample)), counts.cumsum()), strict=False):
        sample[rows] = block["frames"][rng.choice(size, len(rows), replace=False)]
    return sample
