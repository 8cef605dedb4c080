"""The inputs of `python -m benchmarks`, each made when it is first asked for, in the working folder."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

import earmark
from earmark.formats.scores import write_scores
from earmark.formats.trials import Trials, write_trials

RATE = 16000
USUAL = 100  # Clips in a job of the usual size.
# Suffix, rate and channels.
FORMATS = {"FLAC": (".flac", RATE, 1), "MP3": (".mp3", 44100, 2), "M4A": (".m4a", 44100, 2)}
FORMATS |= {"48 kHz stereo WAV": (".wav", 48000, 2)}


def made(name: str, make: Callable[[Path], object]) -> Path:
    if not (path := Path("inputs", name)).exists():
        (draft := Path("inputs", "draft", name)).parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
        make(draft)
        draft.rename(path)
    return path


def encode(path: Path, samples: np.ndarray, kind: str) -> None:
    suffix, rate, channels = FORMATS[kind]
    samples = soxr.resample(samples, RATE, rate).clip(-1, 1)[:, None].repeat(channels, axis=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix != ".m4a":
        return soundfile.write(path.with_suffix(suffix), samples, rate)
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", "stereo")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(path.with_suffix(suffix), "w") as file:
        stream = file.add_stream("aac", rate, {"aac_coder": "fast"})
        file.mux([*stream.encode(frame), *stream.encode()])


@dataclass
class Inputs:
    sets: Path
    model: earmark.Model

    @cached_property
    def _clips(self) -> list[Path]:
        return sorted((self.sets / "clean").glob("*/*/*.flac"))

    def people(self, count: int = USUAL, kind: str = "FLAC", seconds: float | None = None) -> Path:
        """A folder of `speaker/session/clip`. Clips that come twice are shifted, so that no two are the same."""

        def make(folder: Path) -> None:
            for number in range(count):
                clip = self._clips[number * len(self._clips) // count]
                samples = soundfile.read(clip, dtype="float32")[0][number % 7 :]
                samples = samples[RATE // 2 :][: int(seconds * RATE)] if seconds else samples
                encode(folder.joinpath(*clip.parts[-3:-1], str(number)), samples, kind)

        return made(f"people {count} {kind} {seconds}", make)

    def talk(self, minutes: int, kind: str = "FLAC") -> Path:
        """A folder with one long conversation."""

        def make(folder: Path) -> None:
            talks = [soundfile.read(file, dtype="float32")[0] for file in sorted(self.sets.glob("talks/*.flac"))]
            encode(folder / "talk", np.resize(np.concatenate(talks), minutes * 60 * RATE), kind)

        return made(f"talk {minutes} {kind}", make)

    def pairs(self) -> Path:
        """A key of every pair of `people`, whose paths start from that folder."""
        folder = self.people()
        ids = [file.relative_to(folder).as_posix() for file in files(folder)]
        speakers = np.array([name.partition("/")[0] for name in ids])
        first, second = np.triu_indices(len(ids), 1)
        trials = Trials(ids, ids, first, second, speakers[first] == speakers[second])
        return made("pairs.key", lambda path: write_trials(path, trials))

    def stored(self, count: int) -> Path:
        """A folder with `count` made-up voiceprints, their `utt2spk`, a `key` ten times as long, and scores."""

        def make(folder: Path) -> None:
            rng, like = np.random.default_rng(0), self.model.embed(self._clips[0])
            speakers, ids = np.arange(count) // 10, [f"p{row // 10}/{row}" for row in range(count)]
            voices, noise = rng.standard_normal((2, count, like.vector.size), np.float32) * like.vector.std()
            rows = (replace(like, vector=row, clip_hash=rng.bytes(16).hex()) for row in voices[speakers] + noise)
            earmark.write_embeddings(folder / "all.npz", earmark.Voiceprints.stack(ids, rows))
            (folder / "utt2spk").write_text("".join(f"{name} {name.partition('/')[0]}\n" for name in ids))
            first = np.arange(count).repeat(10)
            second = (first + np.tile([1, *range(17, 98, 10)], count)) % count
            trials = Trials(ids, ids, first, second, speakers[first] == speakers[second])
            write_trials(folder / "key", trials)
            for name in "a", "b":
                write_scores(folder / name, trials, (3 * trials.labels + rng.normal(size=len(trials))).astype("f4"))

        return made(f"stored {count}", make)

    def gallery(self, strangers: int = 0) -> Path:
        """The usual `people`, and this many made-up ones with ten clips each."""

        def make(path: Path) -> None:
            gallery = earmark.Gallery(path, self.model)
            for person in sorted(self.people().iterdir()):
                gallery.enroll(person.name, *files(person), check_voices=False)
            if strangers:
                stored = self.stored(10 * strangers)
                gallery.import_(stored / "all.npz", speakers=stored / "utt2spk")

        return made(f"gallery {strangers}.db", make)


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
