import json
import os
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import soundfile

import earmark
from earmark.extractors.spec import extractor_id
from earmark.frontend.features import FeatureSettings
from earmark.model.names import NAMED

# Written by the first release. Never change it: every later release must open it, and get the same numbers.
SAMPLE = Path(__file__).parent / "samples/format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "model")


def edit(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


def test_format_1_opens_and_saves_with_the_same_result(examples, tmp_path):
    earmark.load(SAMPLE).save(tmp_path / "again")
    for path in (SAMPLE, tmp_path / "again"):
        verdict = earmark.load(path).verify(examples / "john-1.flac", examples / "ljspeech-1.flac", vad=False)
        assert (verdict.score, verdict.llr) == pytest.approx((0.2640, -1.3884), abs=1e-3)


def test_the_id_follows_weights_and_features_and_nothing_else():
    weights, settings = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.ones(1)}, FeatureSettings(bands=40)
    assert extractor_id(weights, settings) == "74198c73a52d910e"
    assert extractor_id({"b": np.ones(1), "a": weights["a"].astype(np.float16)}, settings) == "74198c73a52d910e"
    assert extractor_id(weights | {"b": np.zeros(1)}, settings) != "74198c73a52d910e"
    assert extractor_id(weights, FeatureSettings(bands=40, window="hamming")) != "74198c73a52d910e"


@pytest.mark.parametrize("name", ["model.json", "scoring.npz", "extractor1/graph.onnx", "extractor1/weights.npz"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-40])])
def test_a_missing_or_cut_file_is_named(folder, examples, name, damage):
    damage(folder / name)
    with pytest.raises(earmark.ModelError, match=Path(name).name):
        earmark.load(folder).embed(examples / "john-1.flac")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=2), "Upgrade"),
        (lambda manifest: manifest.update(systems=[]), "do not match"),
        (lambda manifest: manifest.pop("calibration"), "'calibration' is missing"),
        (lambda manifest: manifest["systems"][0]["extractor"]["features"].update(low_hz=50), "were changed"),
        (lambda manifest: manifest["systems"][0]["extractor"]["tape"].update(stride=0), "damaged"),
    ],
)
def test_an_edited_manifest_is_refused(folder, examples, change, message):
    edit(folder, change)
    with pytest.raises(earmark.ModelError, match=message):
        earmark.load(folder).embed(examples / "john-1.flac")


def test_the_arrays_of_another_model_are_refused(tmp_path):
    earmark.load("builtin").save(tmp_path / "model")
    shutil.copy(NAMED["campplus"] / "scoring.npz", tmp_path / "model")
    with pytest.raises(earmark.ModelError, match=r"scoring\.npz: is damaged \(it has the wrong hash"):
        earmark.load(tmp_path / "model")


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value[:1])) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


def test_any_value_in_the_manifest_gives_a_result_or_a_model_error(folder, examples):
    text, refused = (folder / "model.json").read_text(), 0
    audio = soundfile.read(examples / "john-1.flac", frames=16000)
    for *parents, key in places(json.loads(text)):
        for value in None, "x", -1, 10**12, float("nan"), []:
            reduce(getitem, parents, manifest := json.loads(text))[key] = value
            (folder / "model.json").write_text(json.dumps(manifest))
            try:
                assert np.isfinite(earmark.load(folder, workers=1).embed(audio, vad=False).vector).all()
            except earmark.ModelError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize("name", ["model.json", "scoring.npz", "extractor1/graph.onnx", "extractor1/weights.npz"])
def test_a_pipe_or_a_huge_file_is_not_read(folder, examples, name):
    os.truncate(folder / name, 2**32)
    with pytest.raises(earmark.ModelError, match="not a file of at most"):
        earmark.load(folder).embed(examples / "john-1.flac")
    (folder / name).unlink()
    os.mkfifo(folder / name)
    with pytest.raises(earmark.ModelError, match=Path(name).name):
        earmark.load(folder).embed(examples / "john-1.flac")


def test_a_closed_set_model_with_nan_is_refused(tmp_path):
    folder = shutil.copytree(SAMPLE.with_name("closed-set-1"), tmp_path / "model")
    edit(folder, lambda manifest: manifest["certainty"].update(scale=float("nan")))
    with pytest.raises(earmark.ModelError, match="is damaged"):
        earmark.Identifier(folder)


def test_an_empty_name_is_not_the_default():
    with pytest.raises(earmark.ModelError, match="empty"):
        earmark.load("")


def test_a_model_never_replaces_anything(folder):
    with pytest.raises(earmark.ModelError, match="already exists"):
        earmark.load(SAMPLE).save(folder)


@pytest.mark.parametrize(("content", "message"), [(None, "not a model's name"), (b"", "not a"), (b"PK..", "hash")])
def test_one_model_never_stands_in_for_another(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(earmark.ModelError, match=message):
        earmark.load(tmp_path / "model.pt")


def test_voiceprints_of_two_extractors_are_not_compared(examples):
    other = earmark.Voiceprint(earmark.load(SAMPLE).embed(examples / "john-1.flac").vector, "another", 3.0)
    with pytest.raises(earmark.ModelError, match="another"):
        earmark.load(SAMPLE).verify(other, examples / "john-1.flac")


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch, examples):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    first = earmark.load(SAMPLE).embed(examples / "john-1.flac").vector
    (graph,) = (tmp_path / "graphs").iterdir()
    graph.write_bytes(graph.read_bytes()[:-2000] + bytes(2000))
    assert np.array_equal(earmark.load(SAMPLE).embed(examples / "john-1.flac").vector, first)
    monkeypatch.setenv("EARMARK_CACHE", str(graph))
    assert np.array_equal(earmark.load(SAMPLE).embed(examples / "john-1.flac").vector, first)
