"""The three recipes at `smoke`, sharing one work folder. Their systems are barely trained, so no accuracy is asked."""

import json

import numpy as np
import pytest

from earmark import evaluate, load
from earmark.formats.scores import read_scores
from earmark.recipes import run_recipe
from earmark.recipes.experiment import Experiment
from earmark.recipes.material import check_apart

pytestmark = pytest.mark.filterwarnings("ignore::earmark.EarmarkWarning")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture
def recipe(earmark, data, work, tmp_path, monkeypatch):
    """Run one. Returns its results, and the experiments that it finished."""
    experiments, finish = [], Experiment.finish
    monkeypatch.setattr(Experiment, "finish", lambda self, *key: experiments.append(self) or finish(self, *key))

    def run(name, *options):
        common = "--data", data, "--scale", "smoke", "--model", "builtin", "--work", work, "-o", tmp_path / "out"
        done = earmark("recipe", name, *common, *options)
        assert done.code == 0, done.err
        page, results = (
            (tmp_path / "out/report.html").read_text(),
            json.loads((tmp_path / "out/results.json").read_text()),
        )
        assert "do not reproduce" in page and all(title in done.out and title in page for title in results["tables"])
        for table in results["tables"].values():
            assert all(row["EER %"]["low"] <= row["EER %"]["value"] <= row["EER %"]["high"] for row in table.values())
        assert any(row.startswith("builtin") for row in next(iter(results["tables"].values())))
        return results | {"log": done.err}, experiments

    return run


def check_model(earmark, out, name, experiment, *options, key="eval"):
    """`earmark verify` gives a trial the LLR that the report counted."""
    scores = read_scores(out / f"scores/{key}-{name}.scores")
    row = int(np.abs(scores.values).argmax())
    sides = scores.trials.enrol_ids[scores.trials.enrol[row]], scores.trials.test_ids[scores.trials.test[row]]
    clips = [experiment.test.clips[side] for side in sides]
    ends = ["--end", clips[0].part.end] if clips[0].part.end and not options else []
    done = earmark(
        "verify", *(clip.audio for clip in clips), "--model", out / "models" / name, "--json", *ends, *options
    )
    assert done.code in (0, 1), done.err
    return json.loads(done.out), scores.values[row]


def test_voices(recipe, earmark, data, work, tmp_path):
    out = tmp_path / "out"

    def kill(title, done, total):
        if title.startswith("mfcc: Training"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_recipe("voices", data, out, scale="smoke", model="builtin", work=work, progress=kill)
    assert not [*out.iterdir()]
    results, (experiment,) = recipe("voices")
    assert "fbank: Training" not in results["log"] and "mfcc: Training" in results["log"]
    assert [len(table) for table in results["tables"].values()] == [5, 7, 6] and len(results["findings"]) == 6
    fused = load(out / "models/fused").data
    kinds = [(system.extractor.features.kind, system.extractor.kind) for system in fused.systems]
    assert kinds == [("fbank", "network"), ("mfcc", "network"), ("plp", "network"), ("htk", "ivector")]
    assert all(system.backend.cohort for system in fused.systems)
    verdict, llr = check_model(earmark, out, "fused", experiment)
    assert verdict["llr"] == pytest.approx(llr, abs=0.02)
    measured = evaluate(out / "scores/eval.trials", out / "scores/eval-fused.scores", intervals=False).systems[0]
    assert measured.measures["eer"] == pytest.approx(
        results["tables"]["Open condition"]["Fusion of all four"]["EER %"]["value"]
    )

    before = set(work.iterdir())
    (tmp_path / "changes.toml").write_text("[plp.scoring]\nsnorm = 2\n")
    again = run_recipe(
        "voices", data, out, scale="smoke", model="builtin", work=work, settings=tmp_path / "changes.toml"
    )
    assert [path.name.partition("-")[0] for path in set(work.iterdir()) - before] == ["backend"] * 2
    old, new = (each["tables"]["Fixed condition"] for each in (results, again.as_json()))
    assert new["MFCC x-vectors"] == old["MFCC x-vectors"] and new["PLP x-vectors"] != old["PLP x-vectors"]


def test_sre19_cts(recipe, earmark, tmp_path):
    results, (experiment,) = recipe("sre19-cts")
    assert [len(table) for table in results["tables"].values()] == [8, 12, 5] and len(results["findings"]) == 8
    steps = [row["Cllr"]["value"] for row in results["tables"]["Adaptation, step by step"].values()]
    assert len(set(steps)) == 5
    check_apart(experiment.dev, experiment.test)
    systems = load(tmp_path / "out/models/fused").data.systems
    assert [system.extractor.network["name"] for system in systems] == ["resnet50", "ftdnn", "retdnn", "retdnn"]
    assert len({system.extractor_id for system in systems}) == 4
    assert not any(system.backend.cohort for system in systems)  # There are too few Arabic voices for one.
    assert ["Denoiser" in repr(system.backend.transforms) for system in systems] == [False, False, True, False]
    verdict, llr = check_model(earmark, tmp_path / "out", "fused", experiment)
    assert verdict["llr"] == pytest.approx(llr, abs=0.02)


def test_sre19_av(recipe, earmark, dlib_weights, tmp_path):
    out = tmp_path / "out"
    results, (audio, video) = recipe("sre19-av", "--face-model", dlib_weights)
    assert [len(table) for table in results["tables"].values()] == [10, 6, 2, 7] and len(results["findings"]) == 8
    seen = results["tables"]["Audio and video"]
    assert all(row["EER %"]["value"] < 25 for name, row in seen.items() if name.startswith("Face"))
    assert load(out / "models/fused").data.multi_speaker is not None
    assert "llr" in check_model(earmark, out, "fused", audio, "--multi-speaker")[0]
    options = "--multi-speaker", "--faces", "--face-model", dlib_weights
    verdict, _ = check_model(earmark, out, "audio-visual", video, *options, key="av")
    voice = read_scores(out / "scores/av-audio.scores").values
    row = np.abs(read_scores(out / "scores/av-audio-visual.scores").values).argmax()
    assert verdict["face_llr"] is not None and verdict["voice_llr"] == pytest.approx(voice[row], abs=0.02)
