import io
import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import earmark as library
from earmark.audio.reading import read
from earmark.frontend.features import FeatureSettings, features
from earmark.networks.campplus import CamPlusPlus

WESPEAKER = FeatureSettings(bands=80, window="hamming", normalise="mean")
SPEAKER_3D = FeatureSettings(bands=80, scale=1, normalise="mean")


class Segments(torch.nn.Module):
    """Pools as the publisher's CAM++ does, which a plain export gets wrong on a short last segment."""

    def forward(self, x):
        return torch.nn.functional.avg_pool1d(x.abs().transpose(1, 2), 100, 100, ceil_mode=True).mean(2)


def write_onnx(path, names, notes=None, network=None):
    axes = {names[0]: {0: "batch", 1: "frames"}}
    torch.onnx.export(
        network or Segments(),
        torch.zeros(1, 345, 80),
        file := io.BytesIO(),
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes=axes,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, notes or {})
    onnx.save(model, path)
    return path


pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize(
    ("names", "notes", "settings"),
    [
        (["feats", "embs"], None, WESPEAKER),
        (["feature", "embedding"], None, SPEAKER_3D),
        (["x", "embedding"], {"framework": "3d-speaker", "normalize_samples": "1"}, SPEAKER_3D),
        (["x", "embedding"], {"framework": "wespeaker", "sample_rate": "8000"}, replace(WESPEAKER, rate=8000)),
    ],
)
def test_each_maker_gets_its_front_end(tmp_path, examples, names, notes, settings):
    model = library.load(write_onnx(tmp_path / "theirs.onnx", names, notes))
    assert model.data.systems[0].extractor.features == settings
    for end in (0.6, 2.3):
        samples = read(examples / "john-1.flac", 16000)[: int(end * 16000)]
        wanted = Segments()(torch.from_numpy(features(read((samples, 16000), settings.rate), settings))[None])[0]
        np.testing.assert_allclose(model.embed((samples, 16000), vad=False).vector, wanted, rtol=1e-3)


def test_without_a_calibration_there_is_a_cosine_and_no_decision(earmark, tmp_path, examples):
    model = write_onnx(tmp_path / "theirs.onnx", ["feats", "embs"])
    done = earmark("verify", examples / "john-1.flac", examples / "john-1.flac", "--model", model, "--json")
    assert done.code == 2 and "earmark calibrate" in done.err
    assert json.loads(done.out).keys() == {"cosine", "speech_seconds"}
    assert json.loads(done.out)["cosine"] == pytest.approx(1, abs=1e-5)
    with pytest.raises(library.ModelError, match="no calibration"):
        bool(library.load(model).verify(examples / "john-1.flac", examples / "john-2.flac"))


def test_it_can_be_kept_in_a_model_folder(tmp_path, examples):
    model = library.load(write_onnx(tmp_path / "theirs.onnx", ["feats", "embs"]))
    model.save(tmp_path / "folder")
    before, after = (each.embed(examples / "john-1.flac") for each in (model, library.load(tmp_path / "folder")))
    assert before.extractor == after.extractor and np.array_equal(before.vector, after.vector)


class TimeFirst(CamPlusPlus):
    def forward(self, x):
        return super().forward(x.transpose(1, 2))


def test_it_finds_the_speakers_of_a_talk(tmp_path, examples, checkpoint):
    network = TimeFirst().eval()
    network.load_state_dict(torch.load(checkpoint, weights_only=True))
    model = library.load(write_onnx(tmp_path / "theirs.onnx", ["x", "embedding"], network=network))
    talk = np.concatenate([read(examples / f"{name}.flac", 16000) for name in ("john-1", "ljspeech-1", "john-2")])
    assert [turn.speaker for turn in model.diarize((talk, 16000)).turns] == ["speaker1", "speaker2", "speaker1"]


def test_an_unknown_front_end_is_not_guessed(tmp_path):
    with pytest.raises(library.ModelError, match=r"other\.onnx: .*front end is unknown"):
        library.load(write_onnx(tmp_path / "other.onnx", ["audio_signal", "embs"], {"framework": "nemo"}))
