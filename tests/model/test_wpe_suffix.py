import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import earmark
from earmark.audio.reading import read
from earmark.extractors import campplus
from earmark.frontend.wpe import dereverberate
from earmark.model.about import about
from earmark.model.names import open_model

SAMPLE = Path(__file__).with_name("samples") / "ivector-1"


def test_the_stored_i_vector_model_gives_the_vector_that_it_always_gave(examples):
    voiceprint = earmark.load(SAMPLE).embed(examples / "john-1.flac", vad=False)
    expected = json.loads(SAMPLE.with_suffix(".json").read_text())
    assert voiceprint.extractor == expected["extractor"]
    np.testing.assert_allclose(voiceprint.vector, expected["john-1"], atol=0.05)


def test_the_id_changes_without_a_download_and_a_saved_copy_keeps_it(examples, tmp_path):
    data = open_model("campplus+wpe")
    assert data.systems[0].extractor_id == f"{campplus.ID}+wpe" and data.calibration and "eer" not in data.card
    assert about(data)["installed"] == about(open_model("campplus"))["installed"]
    model = earmark.load(f"{SAMPLE}+wpe")
    model.save(tmp_path / "saved")
    made, again = (each.embed(examples / "john-1.flac") for each in (model, earmark.load(tmp_path / "saved")))
    assert made.extractor == again.extractor and np.array_equal(made.vector, again.vector)
    assert open_model(f"{tmp_path}/saved+wpe").systems[0].extractor_id == made.extractor
    with pytest.raises(earmark.ModelError, match=r"\+wpe cannot be mixed"):
        earmark.load(SAMPLE).verify(made, examples / "john-2.flac")


def test_a_folder_may_have_that_ending_of_its_own(tmp_path):
    assert open_model(shutil.copytree(SAMPLE, tmp_path / "mine+wpe")).name == open_model(SAMPLE).name


def test_the_channels_are_dereverberated_together_and_then_mixed(examples, tmp_path):
    rng, speech = np.random.default_rng(0), read(examples / "john-1.flac", 16000)
    tails = 0.02 * rng.standard_normal((2, 6000)) * np.exp(-np.arange(6000) / 1200)
    wet = np.column_stack([np.convolve(speech, [1, *tail])[: len(speech)] for tail in tails]).astype(np.float32) / 2
    soundfile.write(tmp_path / "room.wav", np.column_stack([wet, 0 * speech]), 16000, "FLOAT")  # The third is dead.
    plain, model = earmark.load(SAMPLE), earmark.load(f"{SAMPLE}+wpe")
    made, untreated = model.embed(tmp_path / "room.wav"), plain.embed(tmp_path / "room.wav")
    expected = plain.embed((dereverberate(wet, 16000).mean(axis=1), 16000)).vector
    assert np.linalg.norm(made.vector - expected) < 0.1 * np.linalg.norm(untreated.vector - expected)
    soundfile.write(
        tmp_path / "stereo.wav", np.column_stack([soxr.resample(wet[:, 0], 16000, 44100)] * 2), 44100, "FLOAT"
    )
    both, one = model.embed(tmp_path / "stereo.wav"), model.embed(tmp_path / "stereo.wav", channel=1)
    np.testing.assert_allclose(both.vector, one.vector, atol=0.05)
    assert one.clip_hash == plain.embed(tmp_path / "stereo.wav", channel=1).clip_hash


@pytest.mark.parametrize("model", ["builtin", SAMPLE])
def test_a_gallery_remembers_it_and_refuses_the_plain_model(earmark, examples, tmp_path, model):
    gallery, clip = tmp_path / "gallery", examples / "john-1.flac"
    assert earmark("enroll", gallery, "John", clip, "--model", f"{model}+wpe").code == 0
    assert earmark("verify", "John", clip, "--gallery", gallery).code in (0, 1)
    refused = earmark("verify", "John", clip, "--gallery", gallery, "--model", model)
    assert refused.code == 2 and "+wpe" in refused.err


def test_campplus_verifies_and_diarizes_with_it(checkpoint, examples):
    model = earmark.load(f"{checkpoint}+wpe")
    assert model.verify(examples / "john-1.flac", examples / "john-2.flac").same
    talk = np.concatenate([read(examples / f"{name}.flac", 16000) for name in ("john-1", "ljspeech-1", "john-2")])
    assert len(model.diarize((talk, 16000)).speakers) == 2
