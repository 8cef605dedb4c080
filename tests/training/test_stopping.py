"""Ctrl-C, a full disk and damage to the work folder cost time, and never change the model."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from earmark.errors import AudioError, EarmarkError, EarmarkWarning
from earmark.formats.inputs import find_clips
from earmark.training.augment import change_speed
from earmark.training.held_out import split
from earmark.training.job import Job
from earmark.training.kept import CONTENTS, kept, read_checkpoint, write_checkpoint
from earmark.training.settings import changed
from earmark.training.systems import SYSTEMS
from tests.garbling import room_for

pytestmark = pytest.mark.filterwarnings("ignore:Only 3 speakers", "ignore:Training raised", "ignore:3 speakers")
DAMAGE = {
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.fixture(scope="module")
def people(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("people")
    for path in examples.glob("*-[12].flac"):
        samples, rate = soundfile.read(path, 40_000, dtype="float32")
        for speed in (0.85, 1, 1.15):
            (place := folder / f"{path.stem[:-2]}{speed}" / path.stem[-1]).mkdir(parents=True)
            soundfile.write(place / "clip.wav", change_speed(samples, speed), rate)
    return folder


def train(system, job, **changes):
    """Returns the model's files, which it takes away."""
    SYSTEMS[system].train(job, changed(SYSTEMS[system].settings("smoke"), changes))
    files = {path.name: path.read_bytes() for path in job.output.rglob("*") if path.suffix in (".json", ".onnx")}
    shutil.rmtree(job.output)
    return files


@pytest.mark.parametrize("system", ["tdnn", "ivector", "hwstcnn"])
def test_a_run_goes_on_to_the_same_model(system, people, tmp_path):
    job = Job(find_clips(people), tmp_path / "model", tmp_path / "unbroken", workers=0, scored=False)
    expected, stopped = train(system, job), set()

    def stop_once_in_each_stage(title, done, total):
        if title not in stopped:
            stopped.add(title)
            raise KeyboardInterrupt

    job = replace(job, work=tmp_path / "work")
    with room_for(2000), pytest.raises(EarmarkError, match=r"work.*cannot be written"):
        train(system, job)
    while True:
        assert not job.output.exists() and not [*tmp_path.rglob(".earmark-*")]
        try:
            assert train(system, replace(job, progress=stop_once_in_each_stage)) == expected
            break
        except KeyboardInterrupt:
            pass
    assert len(stopped) >= 2
    for path in job.work.rglob("[!.]*.*"):
        DAMAGE["cut"](path)
    with pytest.warns(EarmarkWarning, match="is damaged"):
        assert train(system, job) == expected


@pytest.mark.parametrize("name", ["deep/a", CONTENTS])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_stage_is_made_again_and_a_whole_one_is_not(tmp_path, name, damage):
    made = []

    def make(folder):
        made.append((folder / "deep").mkdir())
        (folder / "deep/a").write_text("speech")

    (kept(tmp_path / "stage", make) / ".DS_Store").touch()
    damage(kept(tmp_path / "stage", make) / name)
    with pytest.warns(EarmarkWarning, match="stage: is damaged"):
        assert (kept(tmp_path / "stage", make) / "deep/a").read_text() == "speech" and len(made) == 2


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_no_changed_byte_of_a_checkpoint_changes_what_is_resumed(tmp_path):
    arrays = {"weights/a": np.arange(3.0), "loss": np.ones(2)}
    write_checkpoint(path := tmp_path / "run.npz", arrays)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        if found := read_checkpoint(path):
            np.testing.assert_equal(found, arrays)


def test_a_bad_held_out_clip_is_named_and_does_not_end_the_run(people, tmp_path):
    mine = shutil.copytree(people, tmp_path / "people")
    (mine / split(find_clips(mine))[1][0].speaker / "1/broken.wav").write_bytes(b"RIFF")
    job = Job(find_clips(mine), tmp_path / "model", tmp_path / "work")
    (failure,) = SYSTEMS["ivector"].train(job, SYSTEMS["ivector"].settings("smoke")).failures
    assert "broken.wav" in failure and job.output.exists()


def test_stored_speech_follows_the_sounds_and_not_the_threads(people, tmp_path):
    (noises := tmp_path / "noises").mkdir()
    job = Job(find_clips(people), tmp_path / "model", tmp_path / "work", workers=0, scored=False)
    changes = {"augment": {"noise": 0.5, "babble": 0.5, "music": 0, "noise_folder": str(noises)}}
    models = []
    for seed in range(2):
        soundfile.write(noises / f"{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 9000), 16000)
        models.append(train("tdnn", job, **changes))
    assert models[0] != models[1] == train("tdnn", replace(job, work=tmp_path / "other", workers=2), **changes)


def test_an_error_in_a_loading_process_keeps_its_one_line(people, tmp_path):
    (rooms := tmp_path / "rooms").mkdir()
    soundfile.write(rooms / "silent.wav", np.zeros(100), 16000)
    job = Job(find_clips(people), tmp_path / "model", tmp_path / "work", workers=1)
    with pytest.raises(AudioError, match=r"^\S*silent.wav: is silent[^\n]*$"):
        train("tdnn", job, data={"copies": 0}, augment={"room_folder": str(rooms)})


def test_a_back_end_that_cannot_be_fitted_is_refused_before_training(people, tmp_path):
    with pytest.raises(EarmarkError, match="lda is 999"):
        train("tdnn", Job(find_clips(people), tmp_path / "model", tmp_path / "work"), scoring={"backend": {"lda": 999}})
    assert not [*tmp_path.iterdir()]
