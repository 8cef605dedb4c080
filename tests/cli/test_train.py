import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark.model.names import open_model

EXAMPLES = Path(__file__).parents[2] / "examples"


def arguments(people, folder, settings, name="model"):
    (folder / "mine.toml").write_text(settings)
    return ["train", people, "-o", folder / name, "--scale", "smoke", "--settings", folder / "mine.toml", "--json"]


def test_a_trained_model_verifies_and_a_bad_file_is_named(earmark, people, tmp_path):
    shutil.copytree(people, mine := tmp_path / "people")
    (mine / "nobody").mkdir()
    (mine / "nobody/broken.wav").write_bytes(b"RIFF")
    soundfile.write(mine / "nobody/silent.wav", np.zeros(16000), 16000)
    command = arguments(mine, tmp_path, 'adversary = "reversal"\nscoring.denoiser = true\n', "my <model>")
    done = earmark(*command, "--system", "tdnn", "--target", EXAMPLES)
    assert done.code == 2 and done.err.count("error: ") == 1 and "broken.wav" in done.err
    result = json.loads(done.out)
    assert (result["speakers"], result["held_out_speakers"], result["clips"]) == (5, 3, 10)
    assert {path.name for path in tmp_path.iterdir()} == {"people", "mine.toml", "my <model>"}
    page = (tmp_path / "my <model>/report.html").read_text()
    assert page.count("<svg") == 2 and "my &lt;model&gt;" in page

    done = earmark("verify", EXAMPLES / "john-1.flac", EXAMPLES / "john-2.flac", "--model", result["model"], "--json")
    assert done.code in (0, 1) and np.isfinite(json.loads(done.out)["llr"])


def test_a_killed_run_resumes_to_the_same_model_which_can_be_fine_tuned(earmark, people, tmp_path):
    settings = "margin_epochs = 20\nvalidations = 4\n"
    command = arguments(people, tmp_path, settings, "killed")
    program = "from earmark.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("killed.earmark-work/run-*.npz")):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed").exists()
    resumed = earmark(*command)
    assert resumed.code == 0 and "Reading speech" not in resumed.err and "%): 1 of" not in resumed.err
    assert "%): 1 of" in earmark(*arguments(people, tmp_path, settings, "unbroken"), "--workers", 1).err
    killed, unbroken = (open_model(tmp_path / name).systems[0].extractor for name in ("killed", "unbroken"))
    assert killed.id == unbroken.id

    assert earmark(*arguments(people, tmp_path, "", "tuned"), "--from", tmp_path / "killed").code == 0
    before, after = killed.parts().weights, open_model(tmp_path / "tuned").systems[0].extractor.parts().weights
    assert 0 < np.abs(after["mix.conv.weight"] - before["mix.conv.weight"]).max() < 0.01
    refused = earmark(*arguments(people, tmp_path, "width = 2\n"), "--from", tmp_path / "killed")
    assert refused.code == 2 and "keeps a model's network" in refused.err


def test_fine_tuning_that_makes_a_model_worse_writes_nothing(earmark, people, tmp_path, monkeypatch):
    from earmark.training import neural
    from earmark.training.neural import loop

    monkeypatch.setattr(neural, "fit", lambda *_, **__: loop.History(np.ones(1), np.array([5.0, 9.0])))
    done = earmark("train", people, "--from", "builtin", "-o", tmp_path / "model")
    assert done.code == 2 and "from 5.0% to 9.0%" in done.err and not (tmp_path / "model").exists()


def test_fine_tuning_starts_from_the_published_campplus(checkpoint):
    import torch

    from earmark.extractors.neural import Extractor
    from earmark.training.neural import starting_network, trainable_extractor
    from earmark.training.systems import choose

    spec = trainable_extractor(str(checkpoint))
    network = starting_network(choose(None, str(checkpoint)).settings("smoke"), spec).eval()
    features = np.random.default_rng(0).normal(size=(100, 80)).astype(np.float32)
    expected = Extractor(spec, float32=True).embed([features])
    np.testing.assert_allclose(network(torch.from_numpy(features).T[None]).detach(), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--system", "vgg"], "Choose from compact"),
        (["--system", "tdnn", "--from", "builtin"], "does not go with --system"),
        (["--settings", "absent.toml"], "absent.toml: cannot be read"),
        (["--validation", EXAMPLES], "has no speaker"),
        (["-o", EXAMPLES], "already exists"),
    ],
)
def test_a_wrong_command_is_refused_before_any_work(earmark, people, tmp_path, options, message):
    done = earmark("train", people, "-o", tmp_path / "model", *options)
    assert done.code == 2 and message in done.err and not list(tmp_path.iterdir())
