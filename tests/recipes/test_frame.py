import json
from pathlib import Path

import numpy as np
import pytest

from earmark import EarmarkError, EarmarkWarning, evaluate
from earmark.backend.chain import Backend
from earmark.formats.inputs import find_clips
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.metrics.bootstrap import Estimate, compare
from earmark.model.folder import ModelData, System
from earmark.recipes import RECIPES, simulate, sre19_av, sre19_cts, voices
from earmark.recipes.data import read_data
from earmark.recipes.drafting import drafting
from earmark.recipes.experiment import Experiment, Fusion
from earmark.recipes.material import ROLES, Amounts, Material
from earmark.recipes.report import Finding, Report, Table, write_report
from earmark.recipes.results import Results
from earmark.recipes.run import Run
from earmark.recipes.trial_set import TrialSet
from earmark.training.augment import AugmentSettings
from earmark.training.kept import note_failures
from earmark.training.sources import find_recordings
from tests.garbling import room_for
from tests.recipes.test_corpora import tree


def material(folder, toml, **amounts):
    (folder / "data.toml").write_text(toml)
    data = read_data(folder / "data.toml", "voices", ROLES, RECIPES)
    return Material(Run(data, "smoke", folder / "out", folder / "work"), Amounts(**amounts))


def trial_list(folder, name, people):
    clips = [f"{name}/{person}/{session}/a.wav" for person in people for session in "123"]
    lines = [
        f"{a} {b} {'target' if a.split('/')[1] == b.split('/')[1] else 'nontarget'}\n"
        for a in clips
        for b in clips
        if a < b
    ]
    tree(folder, *clips, texts={f"{name}.trials": "".join(lines)})


def test_a_recipes_table_wins_and_paths_start_from_the_file(tmp_path):
    tree(tmp_path, "a/ann/1.wav", "vox/wav/id10001/x/00001.wav", "b/ann/1.wav")
    toml = 'train = "a"\n[voices]\ntrain = ["b", { voxceleb = "vox" }]\n[sre19-cts]\nanything = 1\n'
    clips = material(tmp_path, toml).train
    assert [(clip.speaker, clip.audio.parts[len(tmp_path.parts)]) for clip in clips] == [
        ("ann", "b"),
        ("id10001", "vox"),
    ]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("", "does not name the speech that the networks learn from. Add the line train ="),
        ('trian = "a"', "takes no data named 'trian'"),
        ('[voices]\nevall = "a"', "takes no data named 'evall'"),
        ('[vioces]\ntrain = "a"', "takes no data named 'vioces'"),
        ('train = "absent"', "absent, which does not exist"),
        ("train = 3", "Make it a quoted path"),
        ("train = []", "Make it a quoted path"),
        ('train = { vox = "a" }', "one of the keys voxceleb, librispeech, nist"),
        ('train = { voxceleb = "a", part = "dev" }', "does not take part"),
        ('folder = "a"', "speech/train: is missing"),
        ("train = a", "is not TOML"),
    ],
)
def test_wrong_data_is_one_clear_error(tmp_path, toml, message):
    with pytest.raises(EarmarkError, match=message):
        assert material(tree(tmp_path, "a/ann/1.wav"), toml).train


def test_people_in_the_trials_are_never_learned_from_or_calibrated_on(tmp_path):
    trial_list(tmp_path, "dev", ["ann", "bob"]), trial_list(tmp_path, "eval", ["cy", "dee"])
    trial_list(tmp_path, "leaky", ["ann", "dee"])
    tree(tmp_path, "train/cy/9/a.wav", "train/eve/1/a.wav")
    toml = 'train = "train"\n[voices]\ndev = "{}.trials"\neval = {{ trials = "eval.trials", root = "." }}'
    own = material(tmp_path, toml.format("dev"))
    own.dev_and_eval(pytest.fail)
    with pytest.warns(EarmarkWarning, match="1 clips of train are of people in the trials"):
        assert [clip.speaker for clip in own.train] == ["eve"]
    with pytest.raises(EarmarkError, match="shares dee with"):
        material(tmp_path, toml.format("leaky")).dev_and_eval(pytest.fail)


def test_a_smoke_run_takes_a_few_speakers_of_a_long_list(tmp_path):
    trial_list(tmp_path, "eval", [f"p{number}" for number in range(20)])
    found = material(tmp_path, '[voices]\neval = "eval.trials"', trial_speakers=6, trial_clips=4).trials(
        "eval", pytest.fail
    )
    assert len({clip.id.split("/")[1] for clip in found.used}) == 6 and 0 < found.labels.sum() < len(found.labels)


def test_sounds_of_any_name_reach_the_augmentation_and_change_its_key(tmp_path):
    odd = ['a, "b".wav', "c d;e.wav", "é\\x20.wav"]
    tree(tmp_path, *(f"musan/noise/set/{name}" for name in odd))
    before = material(tmp_path, 'noise = { musan = "musan" }').with_sounds(AugmentSettings())
    assert [path.name for path in find_recordings(before.noise_folder)] == odd and before.room_folder is None
    tree(tmp_path, "musan/noise/set/new.wav")
    assert material(tmp_path, 'noise = { musan = "musan" }').with_sounds(AugmentSettings()) != before


def test_simulated_trials_keep_sessions_and_sounds_apart(data, tmp_path):
    own = material(tmp_path, f'folder = "{data}"', trial_speakers=5, trial_clips=4, seconds=0.5)
    far = own.far_trials("dev")
    for enrol, test, same in zip(far.trials.enrol, far.trials.test, far.labels, strict=True):
        a, b = far.clips[far.trials.enrol_ids[enrol]], far.clips[far.trials.test_ids[test]]
        assert same == (a.speaker == b.speaker) and not (same and a.session == b.session) and b.id.startswith("far/")
    heard = [{clip.audio for clip in find_clips(listed)} for listed in sorted((tmp_path / "work").glob("*/all.csv"))]
    own.far_trials("eval"), own.with_sounds(AugmentSettings())
    every = [clip.audio for listed in (tmp_path / "work").glob("*/all.csv") for clip in find_clips(listed)]
    assert len(set(every)) == len(every) > 2 * sum(map(len, heard))


def test_a_stage_is_made_once_for_each_key_and_never_in_part(tmp_path):
    run, made = material(tmp_path, "").run, []

    def make(folder):
        made.append(folder)
        note_failures(folder, ["bad.wav"])
        if len(made) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.keep("stage", 1, make)
    assert run.keep("stage", 1, make) == run.keep("stage", 1, make) != run.keep("stage", 2, make)
    assert len(made) == 3 and run.failures == ["bad.wav"] * 3


def test_output_replaces_only_the_same_runs_and_only_on_success(tmp_path):
    out = tmp_path / "out"

    def run(what, text, fail=False):
        with drafting(out, what, out / "work") as draft:
            tree(draft, texts={"report.html": text, f"models/fused/{text}": ""})
            assert not fail

    tree(out, "work/stage/file")
    run("voices small", "first")
    tree(out, "models/mine/file")
    with pytest.raises(AssertionError):
        run("voices small", "broken", fail=True)
    with pytest.raises(EarmarkError, match="holds the run 'voices small'"):
        run("voices smoke", "other")
    assert (out / "report.html").read_text() == "first"
    run("voices small", "second")
    assert sorted(path.name for path in out.glob("models/*/*")) == ["file", "second"]
    with (
        pytest.raises(EarmarkError, match="holds files that no recipe wrote"),
        drafting(tmp_path, "x", Path("/absent")),
    ):
        pass


@pytest.mark.parametrize(
    ("margins", "verdict"),
    [([(1, 2), (3, 4)], "held"), ([(1, 2), (-1, 4)], "undecided"), ([(1, 2), (-2, -1)], "not held"), ([], "undecided")],
)
def test_only_intervals_decide_a_finding(margins, verdict):
    assert Finding.of("", {str(pair): Estimate(np.mean(pair), *pair) for pair in margins}).verdict == verdict


def test_margins_are_the_paired_bootstrap():
    rng = np.random.default_rng(0)
    a, b = rng.integers(20, size=(2, 8000))
    ids = ([f"s{who}/{side}{row}" for row, who in enumerate(own)] for side, own in (("e", a), ("t", b)))
    trials, noise = Trials.from_pairs(*ids, a == b), rng.normal(size=len(a))
    scores = {"good": 3.0 * (a == b) + noise, "poor": 1.5 * (a == b) + noise}
    results = Results(evaluate(trials, scores, draws=200), {})
    (margin,) = results.beats("good", "poor").values()
    expected = compare(scores["good"], scores["poor"], a == b, a, b)["eer"]
    assert margin.value == pytest.approx(expected.value) and margin.low == pytest.approx(expected.low, abs=1)
    claims = [
        results.beats("good", "poor", by=0.3),
        results.beats("good", "poor", by=0.95),
        results.beats("poor", "good"),
    ]
    claims += [results.gains_under(0.95, "good", "poor"), results.gains_under(0.1, "good", "poor")]
    assert [Finding.of("", claim).verdict for claim in claims] == ["held", "not held", "not held", "held", "not held"]


def test_users_text_stays_text_in_the_report(tmp_path):
    text = "<script>x</script>"
    table = Table(text, text, {text: 1}, {text: [text], "b": [Estimate(1, 0, 2)]})
    write_report(
        tmp_path, Report(text, [text], [table], [Finding(text, "held", [text])], {}, [text]), "small", Amounts()
    )
    assert "<script>" not in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "results.json").read_text())["tables"][text]["b"][text]["high"] == 2


def test_the_scale_paper_has_the_papers_sizes():
    far, calls, videos = (recipe.settings("paper") for recipe in (voices, sre19_cts, sre19_av))
    assert [(each.features.kind, each.width) for each in (far.fbank, far.mfcc, far.plp)] == [
        ("fbank", 1),
        ("mfcc", 1),
        ("plp", 1),
    ]
    assert (far.ivector.components, far.ivector.rank, far.ivector.scoring.backend.lda) == (2048, 600, 300)
    assert (calls.resnet.network, calls.resnet.data.least_clips, calls.resnet.features.rate) == ("resnet50", 5, 8000)
    assert calls.residual.scoring.denoiser and calls.factorised.scoring.backend.scorer == "heavy-tailed"
    assert videos.resnet.softmax_epochs and videos.resnet.margin_epochs and videos.tdnn.data.least_clips == 8


def test_two_recipes_ask_for_one_small_tdnn():
    assert voices.settings("small").mfcc == sre19_av.settings("small").tdnn


def test_a_full_disk_is_named_and_the_last_results_stay(tmp_path, examples):
    run = material(tmp_path, "").run
    with drafting(run.output, "voices small", run.work) as draft:
        (draft / "report.html").write_text("first")
    with room_for(100):
        with pytest.raises(EarmarkError, match=r"cannot be written \(File too large"):
            simulate.copies(run, "phone", find_clips(examples / "john-1.flac"), simulate.PHONE)
        with (
            pytest.raises(EarmarkError, match="cannot be written"),
            drafting(run.output, "voices small", run.work) as d,
        ):
            (d / "report.html").write_text(200 * "x")
    assert (run.output / "report.html").read_text() == "first" and not [*run.work.iterdir()]


@pytest.mark.parametrize("diarized", [False, True])
def test_a_score_of_zero_is_not_a_missing_one(tmp_path, monkeypatch, diarized):
    voiceprints = Voiceprints.from_vectors(["a", "b"], np.eye(2))
    trials = TrialSet("", Trials.from_pairs(["a", "a"], ["b", "silent"], [True, False]), {})
    monkeypatch.setattr(Experiment, "_voiceprints", lambda *_: [voiceprints])
    monkeypatch.setattr(Experiment, "_voices", lambda *_: {"b": [(voiceprints[1],)]})
    experiment = Experiment(material(tmp_path, ""), trials, trials, "voices", Fusion())
    llrs = experiment.llrs(ModelData("cosine", [System(None, "", Backend())]), trials, diarized)
    np.testing.assert_array_equal(llrs, [0, np.nan])
