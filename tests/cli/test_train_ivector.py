import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark import ModelError, load
from earmark.formats.inputs import find_clips
from earmark.formats.names import escape
from earmark.model.about import about
from earmark.training.job import Job
from earmark.training.settings import changed
from earmark.training.systems import SYSTEMS

EXAMPLES = Path(__file__).parents[2] / "examples"
IVECTOR = SYSTEMS["ivector"]


def arguments(people, output, *more):
    return ["train", people, "-o", output, "--system", "ivector", "--scale", "smoke", "--json", *more]


@pytest.fixture(scope="module")
def model(people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ivector")
    with pytest.warns(match="Only 3 speakers"):
        IVECTOR.train(Job(find_clips(people), folder / "model", folder / "work"), IVECTOR.settings("smoke"))
    return folder / "model"


def test_the_paper_s_settings_and_chain(model):
    paper = IVECTOR.settings("paper")
    assert (paper.components, paper.rank, paper.scoring.backend.lda, paper.bottleneck.size) == (2048, 600, 300, 80)
    chain = about(load(model).data)["systems"][0]["backend"]
    assert chain == "length-norm > centre > affine > length-norm > heavy-tailed-plda"


def test_a_killed_run_resumes_to_the_same_model(earmark, people, model, tmp_path):
    command = arguments(people, tmp_path / "killed", "--workers", "1")
    program = "from earmark.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("killed.earmark-work/full-*/state.npz")):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed").exists()
    resumed = earmark(*command)
    assert resumed.code == 0 and "bottleneck network" not in resumed.err and "diagonal" not in resumed.err
    assert json.loads(resumed.out)["frame_labels"] == "clusters" and (tmp_path / "killed/report.html").exists()
    killed, unbroken = (load(each).embed(EXAMPLES / "john-1.flac").vector for each in (tmp_path / "killed", model))
    np.testing.assert_allclose(killed, unbroken, atol=1e-3)


def test_it_verifies_without_torch_or_openvino(model):
    program = (
        "import sys, earmark; model = earmark.load(sys.argv[1]); a, b, c = sys.argv[2:];"
        "print(model.verify(a, b).score > model.verify(a, c).score, {'torch', 'openvino'} & set(sys.modules))"
    )
    clips = [EXAMPLES / f"{name}.flac" for name in ("john-1", "john-2", "ljspeech-1")]
    assert subprocess.check_output([sys.executable, "-c", program, model, *clips], text=True) == "True set()\n"


def test_it_embeds_scores_fuses_and_identifies(earmark, people, model, tmp_path):
    clips = find_clips(people)
    kinds = {True: "target", False: "nontarget"}
    rows = [f'"{a.id}" "{b.id}" {kinds[a.speaker == b.speaker]}\n' for a in clips for b in clips if a.id < b.id]
    (key := tmp_path / "key").write_text("".join(rows))
    given = []
    for number, each in enumerate((f"{model}+wpe", model)):
        assert earmark("embed", people, "-m", each, "-o", tmp_path / f"{number}.npz").code == 0
        given += ["--model", each, "--embeddings", tmp_path / f"{number}.npz"]
    assert earmark("fuse", key, *given, "--average", "-o", tmp_path / "fused").code == 0
    assert earmark("score", key, "--root", people, "-m", tmp_path / "fused", "-o", tmp_path / "scores").code == 0
    llr, pair = (tmp_path / "scores").read_text().splitlines()[0].split()[2], [clip.audio for clip in clips[:2]]
    assert float(llr) == pytest.approx(load(tmp_path / "fused").verify(*pair).llr, abs=0.01)

    assert earmark("enroll", tmp_path / "gallery", "John", pair[0], "-m", model).code == 0
    found = json.loads(earmark("identify", tmp_path / "gallery", pair[1], "--json").out)
    assert found["llr"] == pytest.approx(load(model).verify(*pair).llr, abs=0.01)


def test_it_refuses_to_diarize_or_to_be_fine_tuned(earmark, people, model, tmp_path):
    done = earmark("diarize", EXAMPLES / "john-1.flac", "-m", model, "-o", tmp_path / "turns")
    assert done.code == 2 and "cannot split a recording into speakers" in done.err
    assert "cannot be fine-tuned" in earmark("train", people, "--from", model, "-o", tmp_path / "tuned").err


def test_changed_weights_are_refused(model, tmp_path):
    path = shutil.copytree(model, tmp_path / "model") / "extractor1/weights.npz"
    weights = dict(np.load(path))
    np.savez(path, **weights | {"selected": weights["selected"] - 1})
    with pytest.raises(ModelError, match="is damaged"):
        load(tmp_path / "model").embed(EXAMPLES / "john-1.flac")


def test_alignments_are_used_and_a_bad_file_is_named(earmark, people, tmp_path):
    shutil.copytree(people, mine := tmp_path / "people")
    rows = [f"{escape(clip.id)} {'0 ' * 149}{'1 ' * 149}\n" for clip in find_clips(mine)]
    (tmp_path / "ali.txt").write_text("".join(rows))
    (mine / "nobody").mkdir()
    (mine / "nobody/broken.wav").write_bytes(b"RIFF")
    soundfile.write(mine / "nobody/silent.wav", np.zeros(16000), 16000)
    (tmp_path / "mine.toml").write_text('bottleneck.alignments_file = "ali.txt"\n')
    done = earmark(*arguments(mine, tmp_path / "model", "--settings", tmp_path / "mine.toml"))
    assert done.code == 2 and done.err.count("error: ") == 1 and "broken.wav" in done.err
    assert json.loads(done.out)["frame_labels"] == "alignments" and json.loads(done.out)["clips"] == 10


@pytest.mark.filterwarnings("ignore:Only 3 speakers")
def test_plain_cepstra_with_wpe_and_a_diagonal_ubm_make_a_model_too(people, tmp_path):
    settings = changed(IVECTOR.settings("smoke"), {"features": "htk-8k", "full_iterations": 0})
    job = Job(find_clips(people), tmp_path / "model", tmp_path / "work", scored=False)
    assert IVECTOR.train(job, changed(settings, {"features": {"wpe": True}})).facts["frame_labels"] == "none"
    voiceprint = load(tmp_path / "model").embed(EXAMPLES / "john-1.flac")
    assert voiceprint.extractor.endswith("+wpe") and voiceprint.vector.shape == (16,)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ("components = 2048", [], "needs 204.8 s of speech"),
        ("rank = 4", [], "scoring.backend.lda is 6"),
        ('bottleneck.alignments_file = "absent.ark"', [], "absent.ark: cannot be read"),
        ("", ["--target", EXAMPLES], "--target adapts a network"),
    ],
)
def test_what_cannot_work_is_refused(earmark, people, tmp_path, settings, options, message):
    (tmp_path / "mine.toml").write_text(settings)
    done = earmark(*arguments(people, tmp_path / "model", "--settings", tmp_path / "mine.toml", *options))
    assert done.code == 2 and message in done.err and not (tmp_path / "model").exists()
