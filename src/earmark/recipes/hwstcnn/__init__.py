"""HWSTCNN and its two baselines: closed-set identification from a few seconds of training speech."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from earmark.api.gallery import Gallery
from earmark.api.model import load
from earmark.errors import AudioError, FitError
from earmark.formats.clip import Clip
from earmark.metrics.bootstrap import MIN_SPEAKERS
from earmark.recipes.corpora import read_librispeech, read_speakers, read_timit, timit_sentence
from earmark.recipes.hwstcnn import slides
from earmark.recipes.hwstcnn.report import Answer, Results, Test, report
from earmark.recipes.hwstcnn.speech import find_speech
from earmark.recipes.hwstcnn.split import TEST_CLIPS, TRAINING_CLIPS, Share, share_out
from earmark.recipes.report import Report
from earmark.recipes.run import Run
from earmark.tasks.closed_set import Identifier, rank
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.tasks.shards import in_threads
from earmark.training.closed_set import train_closed_set
from earmark.training.closed_set.settings import (
    ClosedSetSettings,
    HwstcnnSettings,
    RawCnnSettings,
    SincNetSettings,
    preset,
)
from earmark.training.held_out import by_speaker
from earmark.training.kept import note_failures
from earmark.training.settings import changed, require

ROLES = {"speakers": "the speakers to identify"}
SPARE_SECONDS = 4
LONG_INPUT: dict[str, dict[str, object]] = {  # By scale. At small, a long input then costs what a short one does.
    "smoke": {"frame_step": 16, "batch": 8},
    "small": {"frame_step": 4, "batch": 32, "epochs": 24},
    "paper": {"mean_over_time": True},
}


@dataclass(frozen=True)
class Settings:
    hwstcnn: HwstcnnSettings
    long_input: HwstcnnSettings  # For the slides' 2 s and 4 s inputs, which take the place of its window and hop.
    sincnet: SincNetSettings
    rawcnn: RawCnnSettings
    least_clips: int = TRAINING_CLIPS + TEST_CLIPS  # A speaker with fewer is left out.
    speakers: int = 0  # The most to take. 0 takes all.

    def __post_init__(self) -> None:
        require(self.least_clips > TEST_CLIPS, "least_clips", self.least_clips, f"more than {TEST_CLIPS}")
        require(
            not self.speakers or self.speakers >= MIN_SPEAKERS,
            "speakers",
            self.speakers,
            f"0, or {MIN_SPEAKERS} or more",
        )


def settings(scale: str) -> Settings:
    hwstcnn = preset(HwstcnnSettings, scale)
    long_input = changed(hwstcnn, LONG_INPUT[scale])
    baselines = preset(SincNetSettings, scale), preset(RawCnnSettings, scale)
    return Settings(hwstcnn, long_input, *baselines, speakers=MIN_SPEAKERS * (scale == "smoke"))


def recipe(run: Run, settings: Settings) -> Report:
    shares, left_out = split(run, settings)
    speech = find_speech(run, shares)
    shares = [share for share in shares if speech.middles(share.train, None)]
    train = {s: [clip for share in shares for clip in speech.spread(share.train, s)] for s in slides.TRAINING}
    spare = [clip for share in shares for clip in speech.middles(share.spare, SPARE_SECONDS)]
    tests = [
        Test(clip, protocol, seconds)
        for share in shares
        for protocol, clips in (("seen", share.seen), ("unseen", share.unseen))
        for seconds in slides.TESTS
        for clip in speech.middles(clips, seconds)
    ]
    if len({test.clip.speaker for test in tests if test.protocol == "seen"}) < MIN_SPEAKERS:
        advice = run.failures[0] if run.failures else "Give each speaker several clips of one session."
        raise FitError(f"{run.data.source}: fewer than {MIN_SPEAKERS} speakers have clips to test on. {advice}")

    baseline, gallery_answers = ask_gallery(run, train[slides.FULL], tests)  # First, since a download can fail.
    models = {
        name: run.train(name, train_closed_set, replace(own, vad=False), train[seconds], validation=spare or None)
        for name, (own, seconds) in systems(settings).items()
    }
    results = Results(tests, {**ask_networks(run, models, tests), "gallery": gallery_answers})
    for name, model in models.items():
        shutil.copytree(model, run.output / "models" / name)
    listed = [{kind: [clip.id for clip in clips] for kind, clips in vars(share).items()} for share in shares]
    (run.output / "split.json").write_text(json.dumps(listed, indent=1) + "\n")
    (run.output / "answers.jsonl").write_text("".join(json.dumps(line) + "\n" for line in results.lines()))
    is_timit = bool(timit_sentence(shares[0].train[0]))
    return report(results, train[slides.FULL], left_out, baseline, settings.hwstcnn.window, is_timit)


def split(run: Run, settings: Settings) -> tuple[list[Share], int]:
    """The shares of the speakers who have enough clips, and the count of the others."""
    plain = partial(read_speakers, allow_commands=run.data.allow_commands)
    role = "folder" if "speakers" not in run.data and "folder" in run.data else "speakers"
    if role not in run.data:
        run.data.inside("speech", role)  # Says what to add.
    sets = run.data.read(role, plain, {"librispeech": read_librispeech, "timit": read_timit})
    speakers = by_speaker(list({(clip.audio, clip.part): clip for clips in sets for clip in clips}.values()))
    enough = [clips for clips in speakers.values() if len(clips) >= settings.least_clips]
    if len(enough) < MIN_SPEAKERS:
        raise FitError(
            f"{run.data.source}: {len(enough)} of its {len(speakers)} speakers have {settings.least_clips} clips, but "
            f"{MIN_SPEAKERS} must. Give a folder with one folder for each speaker, or lower the setting least_clips."
        )
    return [share_out(clips) for clips in enough[: settings.speakers or None]], len(speakers) - len(enough)


def systems(settings: Settings) -> dict[str, tuple[ClosedSetSettings, int]]:
    """Each network to train, with its seconds of each speaker."""
    networks = {"hwstcnn": settings.hwstcnn, "sincnet": settings.sincnet, "rawcnn": settings.rawcnn}
    networks |= {slides.with_input(s): replace(settings.long_input, window=s, hop=s / 2) for s in slides.INPUTS}
    less = {slides.with_training(s): (settings.hwstcnn, s) for s in slides.TRAINING if s != slides.FULL}
    return {name: (own, slides.FULL) for name, own in networks.items()} | less


def ask_gallery(run: Run, train: Sequence[Clip], tests: Sequence[Test]) -> tuple[str, list[Answer]]:
    """The model's name, and for each test the closest enrolled speaker, whatever the threshold."""
    model = load(run.model, workers=run.workers)
    speakers = list(by_speaker(train))  # They are enrolled by number, since a gallery tidies names.
    numbered = [replace(clip, speaker=str(n)) for n, own in enumerate(by_speaker(train).values()) for clip in own]
    with tempfile.TemporaryDirectory(dir=run.work) as folder:
        gallery = Gallery(Path(folder, "gallery"), model)
        enrolled = gallery.enroll_clips(numbered, vad=False, progress=partial(run.progress, "Enrolling"))
        run.failures.extend(map(str, enrolled.failures))
        progress, answers = partial(run.progress, "Testing the gallery"), []
        for found in gallery.identify_clips([test.clip for test in tests], vad=False, progress=progress):
            if isinstance(found, AudioError):
                run.failures.append(str(found))
                answers.append(Answer(None, None))
            else:
                answers.append(Answer(speakers[int(found.name or found.runners_up[0].name)], None))
    return model.data.name, answers


def ask_networks(run: Run, models: Mapping[str, Path], tests: Sequence[Test]) -> dict[str, list[Answer]]:
    clips = [test.clip for test in tests]

    def make(folder: Path) -> None:
        identifiers = [Identifier(path, workers=run.workers) for path in models.values()]
        work, rows, failures = partial(rank, identifiers, runners_up=0, vad=False), [], []
        for found in in_threads(work, clips, run.workers, run.titled("Testing the networks")):
            if isinstance(found, AudioError):
                failures.append(str(found))
                rows.append([Answer(None, None)] * len(models))
            else:
                rows.append([Answer(each.name, each.probability) for each in found])
        (folder / "answers.json").write_text(json.dumps(rows))
        note_failures(folder, failures)

    folder = run.keep("answers", ([path.parent.name for path in models.values()], clips_fingerprint(clips)), make)
    rows = json.loads((folder / "answers.json").read_text())
    return {name: [Answer(*row[number]) for row in rows] for number, name in enumerate(models)}
