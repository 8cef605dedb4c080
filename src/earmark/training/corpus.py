"""The speech of a corpus, decoded once into a file from which crops are read at random."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

from earmark.audio.reading import read
from earmark.errors import AudioError
from earmark.formats.inputs import Clip
from earmark.frontend.energy_vad import energy_vad
from earmark.frontend.features import FeatureSettings, analyse
from earmark.frontend.level import USUAL_LEVEL, level
from earmark.output import whole
from earmark.tasks.fingerprints import fingerprint, stamp
from earmark.tasks.speech import FRAME_RATE
from earmark.training.augment import BABBLERS, PIECE_SECONDS, Augmenter, AugmentSettings, change_speed
from earmark.training.job import Job, Progress
from earmark.training.settings import DataSettings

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


def samples_of(clip: Clip, rate: int) -> np.ndarray:
    with clip.open() as audio:
        return read(audio, rate, clip.part)


def speech_of(clip: Clip, features: FeatureSettings) -> np.ndarray:
    """The clip's samples without its pauses. They are found before augmentation, where loudness is a safe guide."""
    samples, hop = samples_of(clip, features.rate), features.rate // FRAME_RATE
    speech = energy_vad(analyse(samples, features).log_energy, context=10, proportion=0.2)
    frames = min(len(speech), len(samples) // hop)
    gain = np.float32(USUAL_LEVEL / max(level(samples, features.rate), 1e-4))  # As when embedding.
    return gain * samples[: frames * hop].reshape(frames, hop)[speech[:frames]].ravel()


@dataclass(frozen=True, eq=False)
class Babblers:
    """Draws the first seconds of one of a few clips, which stay in memory."""

    clips: Sequence[Clip]
    rate: int
    kept: dict[int, np.ndarray] = field(default_factory=dict)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        number = int(rng.integers(len(self.clips)))
        if number not in self.kept:
            self.kept[number] = np.zeros(1, np.float32)
            with suppress(AudioError):  # A bad clip is named when it is stored.
                samples = samples_of(self.clips[number], self.rate)
                self.kept[number] = np.append(samples[: PIECE_SECONDS * self.rate], self.kept[number])
        return self.kept[number]


def augmenter_for(settings: AugmentSettings, rate: int, voices: Sequence[Clip]) -> Augmenter:
    return Augmenter(settings, rate, Babblers(voices[:: -(-len(voices) // BABBLERS)], rate))


@dataclass(frozen=True, eq=False)
class Versions(Dataset):
    """For each clip: its stretches to store, as (rows, speed, seconds), or the reason why it cannot be read."""

    clips: Sequence[Clip]
    features: FeatureSettings
    data: DataSettings
    augmenter: Augmenter | None

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, number: int) -> list[tuple[np.ndarray, int, float]] | str:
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


def as_it_is(item: object) -> object:
    return item


def prepare(versions: Versions, job: Job, workers: int) -> Corpus:
    """Store the clips in the job's work folder, unless these very clips are already there with these settings."""
    files = [(clip.part, stamp(clip.audio)) for clip in versions.clips]
    augment = versions.augmenter.settings if versions.augmenter and versions.data.copies else None
    stored = replace(versions.features, deltas=0, normalise="none"), replace(versions.data, least_clips=1)
    folder = job.work / f"speech-{fingerprint(files, stored, augment)}"
    if not folder.exists():
        with whole(folder) as draft:
            draft.mkdir()
            store(versions, draft, workers, job.progress)
    failures = json.loads((folder / "failures.json").read_text())
    return Corpus(folder / "rows.f16", np.load(folder / "entries.npy"), failures, versions.features, versions.data)


def store(versions: Versions, folder: Path, workers: int, progress: Progress) -> None:
    entries, failures, start, end = bytearray(), [], 0, 0
    with (folder / "rows.f16").open("wb") as file:
        for clip, result in enumerate(DataLoader(versions, None, num_workers=workers, collate_fn=as_it_is)):
            progress("Reading speech", clip + 1, len(versions))
            if isinstance(result, str):
                failures.append(result)
                continue
            for rows, speed, seconds in result:
                if len(rows):
                    file.write(rows.tobytes())
                    start, end = end, end + len(rows)
                entries += np.array((start, end - start, clip, speed, seconds), ENTRY).tobytes()
    np.save(folder / "entries.npy", np.frombuffer(entries, ENTRY))
    (folder / "failures.json").write_text(json.dumps(failures))
