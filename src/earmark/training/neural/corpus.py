"""The speech of a corpus, decoded once into a file from which crops are read at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from earmark.errors import AudioError
from earmark.formats.inputs import Clip
from earmark.frontend.energy_vad import energy_vad
from earmark.frontend.features import FeatureSettings, analyse
from earmark.frontend.level import USUAL_LEVEL, level
from earmark.tasks.fingerprints import fingerprint, stamp
from earmark.tasks.shards import in_threads
from earmark.tasks.speech import FRAME_RATE
from earmark.training.augment import Augmenter, AugmentSettings, change_speed
from earmark.training.job import Job
from earmark.training.kept import failures_in, kept, note_failures
from earmark.training.neural.settings import DataSettings
from earmark.training.sources import find_recordings, samples_of

PIECE_FRAMES = 2000  # A longer clip is stored in pieces, which are augmented apart.
ENTRY = np.dtype([("start", "i8"), ("rows", "i4"), ("clip", "i4"), ("speed", "i2"), ("seconds", "f4")])


@dataclass(frozen=True, eq=False)
class Corpus:
    """Rows of float16 on disk: frames of features or, if crops are augmented as they are drawn, single samples."""

    file: Path
    entries: np.ndarray  # ENTRY, one for each stored stretch. `seconds` is its share of the clip's speech.
    failures: list[str]  # One message for each clip that could not be read.
    features: FeatureSettings
    data: DataSettings

    def rows(self, entry: np.void, first: int = 0, count: int | None = None) -> np.ndarray:
        """Read (count, width) rows of an entry. The file is not mapped, so memory stays the same whatever its size."""
        width = replace(self.features, deltas=0).size if self.data.copies else 1
        count = int(entry["rows"]) - first if count is None else count
        values = np.fromfile(self.file, np.float16, count * width, offset=2 * width * int(entry["start"] + first))
        return values.reshape(-1, width).astype(np.float32)

    def only(self, keep: np.ndarray) -> "Corpus":
        return replace(self, entries=self.entries[keep])

    @property
    def seconds(self) -> float:
        return float(self.entries["seconds"].sum(dtype=np.float64))


def speech_of(clip: Clip, features: FeatureSettings) -> np.ndarray:
    """The clip's samples without its pauses. They are found before augmentation, where loudness is a safe guide."""
    samples, hop = samples_of(clip, features.rate), features.rate // FRAME_RATE
    speech = energy_vad(analyse(samples, features).log_energy, context=10, proportion=0.2)
    frames = min(len(speech), len(samples) // hop)
    gain = np.float32(USUAL_LEVEL / max(level(samples, features.rate), 1e-4))  # As when embedding.
    return gain * samples[: frames * hop].reshape(frames, hop)[speech[:frames]].ravel()


@dataclass(frozen=True, eq=False)
class Versions:
    clips: Sequence[Clip]
    features: FeatureSettings
    data: DataSettings
    augmenter: Augmenter | None

    def of(self, number: int) -> list[tuple[np.ndarray, int, float]] | str:
        """A clip's stretches to store, as (rows, speed, seconds), or the reason why it cannot be read."""
        try:
            speech = speech_of(self.clips[number], self.features)
        except AudioError as error:
            return str(error)
        rate, versions = self.features.rate, []
        if len(speech) < self.data.least_seconds * rate:
            return []
        rng = np.random.default_rng(number)
        for piece in np.array_split(speech, -(-len(speech) * FRAME_RATE // (PIECE_FRAMES * rate))):
            seconds = len(piece) / rate / len(self.data.speeds) / max(self.data.copies, 1)
            for speed, factor in enumerate(self.data.speeds):
                if not self.data.copies:
                    # The speeds share one copy of the samples.
                    versions.append((piece[: 0 if speed else None].astype(np.float16), speed, seconds))
                    continue
                played = change_speed(piece, factor)
                for _ in range(self.data.copies):
                    heard = self.augmenter(played, rng) if self.augmenter else played
                    versions.append((analyse(heard, self.features).values.astype(np.float16), speed, seconds))
        return versions


def prepare(versions: Versions, job: Job) -> Corpus:
    """Store the clips in the job's work folder, unless these very clips are already there with these settings."""
    files = [(clip.part, stamp(clip.audio)) for clip in versions.clips]
    augment = versions.augmenter.settings if versions.augmenter and versions.data.copies else None
    stored = replace(versions.features, deltas=0, normalise="none"), replace(versions.data, least_clips=1)
    name = fingerprint(files, stored, augment, *(_recorded_sounds(augment) if augment else ()))
    folder = kept(job.work / f"speech-{name}", partial(_store, versions, job))
    entries = np.load(folder / "entries.npy")
    return Corpus(folder / "rows.f16", entries, failures_in(folder), versions.features, versions.data)


def _recorded_sounds(augment: AugmentSettings) -> list[object]:
    """What changes when a folder of sounds does. The recipes give lists, whose own names do."""
    folders = (value for name, value in vars(augment).items() if name.endswith("_folder") and value)
    return [stamp(file) for folder in folders if Path(folder).is_dir() for file in find_recordings(folder)]


def _store(versions: Versions, job: Job, folder: Path) -> None:
    entries, failures, start, end = bytearray(), [], 0, 0
    progress = partial(job.progress, "Reading speech")
    with (folder / "rows.f16").open("wb") as file:
        for clip, result in enumerate(in_threads(versions.of, range(len(versions.clips)), job.threads, progress)):
            if isinstance(result, str):
                failures.append(result)
                continue
            for rows, speed, seconds in result:
                if len(rows):
                    file.write(rows.tobytes())
                    start, end = end, end + len(rows)
                entries += np.array((start, end - start, clip, speed, seconds), ENTRY).tobytes()
    np.save(folder / "entries.npy", np.frombuffer(entries, ENTRY))
    note_failures(folder, failures)
