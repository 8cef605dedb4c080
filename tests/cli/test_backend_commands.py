"""`earmark backend`, `calibrate` and `fuse`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark.backend.adaptation import adapt_backend
from earmark.backend.training import BackendSettings, train_backend
from earmark.formats.embeddings import read_embeddings, write_embeddings
from earmark.formats.labels import write_map
from earmark.formats.scores import read_scores, write_scores
from earmark.formats.trials import Trials, read_trials, write_trials
from earmark.formats.voiceprint import Voiceprints
from earmark.metrics.detection import measure
from earmark.model.names import open_model
from earmark.tasks.score import score_trials
from tests.backend.synthetic import speakers

TRAIN = speakers(100, 5)
X = TRAIN[0][:9]


def save(name, x, labels, extractor=""):
    ids = [f"s{speaker}/{row}.wav" for row, speaker in enumerate(labels)]
    seconds = np.random.default_rng(0).uniform(1, 9, len(x))
    write_embeddings(name, replace(Voiceprints.from_vectors(ids, x, extractor), speech_seconds=seconds))
    return np.array(ids)


@pytest.fixture
def run(earmark, tmp_path, monkeypatch):
    """Run a command line beside train.npz, and dev and eval with a key and the scores of systems a and b."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EARMARK_MODEL", raising=False)
    save("train.npz", *TRAIN)
    for seed, name in enumerate(["dev", "eval"], 1):
        x, labels = speakers(20, 6, seed=seed)
        ids, (rows, columns) = save(f"{name}.npz", x, labels), np.triu_indices(len(x), 1)
        key = Trials.from_pairs(ids[rows].tolist(), ids[columns].tolist(), labels[rows] == labels[columns])
        write_trials(f"{name}.key", key)
        a, b = np.random.default_rng(seed).normal(np.where(key.labels, 2, -2), 2, (2, len(key)))  # True LLRs.
        write_scores(f"a.{name}", key, a / 10 + 0.5)
        write_scores(f"b.{name}", key, b * 3 - 20)

    def run(line, code=0):
        done = earmark(*line.split())
        assert done.code == code, done.err
        return done

    return run


def assert_scores_like(folder, backend):
    assert_allclose(open_model(folder).systems[0].backend.score(X, X), backend.score(X, X), rtol=1e-4, atol=1e-4)


def measured(folder, *files):
    key = read_trials("eval.key")
    return measure(score_trials(open_model(folder), key, [read_embeddings(file) for file in files])[0], key.labels)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", BackendSettings()),
        ("--scorer cosine --lda 6 --whiten --shrinkage 0.3", BackendSettings("cosine", 6, True, shrinkage=0.3)),
        (
            "--scorer heavy-tailed --rank 5 --dof 4 --iterations 2 --no-length-norm",
            BackendSettings("heavy-tailed", rank=5, dof=4, iterations=2, length_norm=False),
        ),
    ],
)
def test_train_follows_its_options(run, options, settings):
    assert "500 vectors of 100 speakers" in run(f"backend train train.npz -o m {options}").out
    assert_scores_like("m", train_backend(*TRAIN, settings))
    assert open_model("m").systems[0].extractor is None


def test_train_aligns_to_a_domain(run):
    run("backend train train.npz --in-domain dev.npz --align coral --strength 0.5 -o m")
    settings = BackendSettings(alignment="coral", strength=0.5)
    assert_scores_like("m", train_backend(*TRAIN, settings, in_domain=read_embeddings("dev.npz").vectors))


def test_clips_without_a_speaker_are_reported_and_left_out(run):
    ids = read_embeddings("train.npz").ids
    write_map("utt2spk", {clip: f"p{k // 2}" for clip, k in zip(ids[20:], TRAIN[1][20:], strict=True)})
    assert "no speaker for 20 embeddings" in run("backend train train.npz --utt2spk utt2spk -o m").err
    assert_scores_like("m", train_backend(TRAIN[0][20:], TRAIN[1][20:] // 2))


@pytest.mark.parametrize(("layout", "words"), [("clip{row}", "no speaker"), ("set{row}/{k}/day/a.wav", "is unclear")])
def test_speakers_are_not_guessed_from_unclear_ids(run, layout, words):
    ids = [layout.format(row=row, k=k) for row, k in enumerate(TRAIN[1])]
    write_embeddings("odd.npz", Voiceprints.from_vectors(ids, TRAIN[0]))
    assert words in run("backend train odd.npz -o m", 2).err


def test_a_back_end_on_our_vectors_keeps_their_extractor(run):
    ours = open_model("campplus").systems[0]
    save("ours.npz", *speakers(20, 3, 192), ours.extractor_id)
    run("backend train ours.npz -o m")
    model = open_model("m")
    assert model.systems[0].extractor is ours.extractor
    assert model.calibration is None
    save("theirs.npz", *speakers(20, 3, 192), "another")
    for line in "ours.npz theirs.npz", "theirs.npz --model m", "ours.npz --in-domain theirs.npz":
        assert "another" in run(f"backend train {line} -o n", 2).err


def test_adapt_runs_its_methods_in_turn(run):
    run("backend train train.npz -o m")
    run("backend adapt dev.npz --model m --method centre,kaldi --within 0.75 --between 0.25 --strength 1 -o n")
    x = read_embeddings("dev.npz").vectors
    centred = adapt_backend(train_backend(*TRAIN), x, "centre")
    assert_scores_like("n", adapt_backend(centred, x, "kaldi", within=0.75, between=0.25))


def test_adapt_holds_back_for_few_speakers_however_many_clips(run):
    save("few.npz", *speakers(4, 50))
    assert "of 4 speakers are few for 12 dimensions, so the strength is 0.16" in run("backend adapt few.npz -o m").err


def test_cohort_holds_only_means_of_several_people(run):
    assert "Use 250 speakers or more" in run("backend cohort train.npz --top 0 -o m").err
    cohort = open_model("m").systems[0].backend.cohort
    assert (cohort.vectors.shape, cohort.people, cohort.top) == ((20, 12), 5, None)


def test_export_and_import_give_the_same_scores(run):
    run("backend train train.npz --lda 8 --whiten -o m")
    assert "--normalize-length=false" in json.loads(run("backend export m -o k --json").out)["programs"][-1]
    run("backend import --mean k/mean.vec --transform k/transform.mat --plda k/plda --no-rescale -o n")
    assert_scores_like("n", open_model("m").systems[0].backend)


def test_calibrate_turns_other_scores_into_llrs(run):
    summary = json.loads(run("calibrate dev.key a.dev --apply a.eval -o llr --json").out)
    assert_allclose([*summary["weights"], summary["offset"]], [10, -5], rtol=0.1)
    raw, llrs = read_scores("a.eval"), read_scores("llr")
    assert llrs.trials.test_ids == raw.trials.test_ids
    assert_allclose(llrs.values, raw.values * summary["weights"] + summary["offset"], atol=1e-5)


def test_fuse_joins_by_id_and_keeps_trials_that_a_system_missed(run):
    summary = json.loads(run("fuse dev.key a.dev b.dev --apply a.eval --apply b.eval -o all --json").out)
    assert_allclose(summary["weights"], [10, 1 / 3], rtol=0.15)
    run("calibrate dev.key b.dev --apply b.eval -o alone")
    lines = {name: Path(name).read_text().splitlines(keepends=True) for name in ("a.eval", "b.eval", "all", "alone")}
    Path("a.part").write_text("".join(lines["a.eval"][100:]))
    Path("b.part").write_text("".join(lines["b.eval"][::-1]))
    assert "no score for 100 of" in run("fuse dev.key a.dev b.dev --apply a.part --apply b.part -o part").err
    assert sorted(Path("part").read_text().splitlines(keepends=True)) == sorted(
        lines["alone"][:100] + lines["all"][100:]
    )


def test_quality_terms_for_score_files_come_from_the_embeddings(run):
    key, clips = read_trials("dev.key"), read_embeddings("dev.npz")
    seconds = [
        clips.select(ids).speech_seconds[side] for ids, side in [(key.enrol_ids, key.enrol), (key.test_ids, key.test)]
    ]
    write_scores("shifted", key, read_scores("a.dev").values + np.log(np.minimum(*seconds)))
    plain = json.loads(run("calibrate dev.key shifted -o llr --json").out)
    run("calibrate dev.key shifted --quality speech_seconds --embeddings dev.npz -o llr")
    assert measure(read_scores("llr").values, key.labels)["cllr"] < 0.6 < 0.8 < plain["cllr"]
    assert (
        "unknown quality"
        in run("calibrate dev.key a.dev --apply a.eval --quality speech_seconds --embeddings dev.npz -o llr").err
    )


def test_models_are_calibrated_and_fused(run):
    for name in "train", "dev", "eval":
        clips = read_embeddings(f"{name}.npz")
        for half, vectors in zip("ab", np.split(clips.vectors, 2, axis=1), strict=True):
            write_embeddings(f"{name}-{half}.npz", replace(clips, vectors=vectors))
    for half in "ab":
        run(f"backend train train-{half}.npz --scorer cosine -o {half}")
    run("calibrate dev.key --model a --embeddings dev-a.npz --quality speech_seconds -o one")
    run("fuse dev.key --model one --model b --embeddings dev-a.npz --embeddings dev-b.npz -o two")
    one, two = measured("one", "eval-a.npz"), measured("two", "eval-a.npz", "eval-b.npz")
    assert one["cllr"] < one["min_cllr"] + 0.08  # With 20 speakers, the minimum is itself too low.
    assert two["cllr"] < min(two["min_cllr"] + 0.08, one["cllr"] - 0.05)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("backend train train.npz -o .", "already exists"),
        ("backend train absent.npz -o out", "absent.npz"),
        ("backend train train.npz --lda 99 -o out", "from 1 to 12"),
        ("backend train train.npz --scorer heavy-tailed --dof 0 -o out", "dof is 0"),
        ("backend train train.npz --align coral -o out", "--in-domain"),
        ("backend adapt dev.npz --method coral -o out", "earmark backend train"),
        ("backend adapt dev.npz --method kaldi -o out", "scores by cosine"),
        ("backend adapt dev.npz --strength nan -o out", "from 0 to 1"),
        ("backend cohort train.npz --people 1 -o out", "5 or more people"),
        ("backend cohort train.npz --top 1 -o out", "top is 1"),
        ("backend import -o out", "nothing to import"),
        ("backend import --plda a.dev -o out", "not a Kaldi PLDA"),
        ("calibrate dev.key -o out", "Add its score file"),
        ("calibrate dev.key a.dev -o a.dev", "is also an input"),
        ("calibrate dev.key a.dev --model campplus -o out", "one or the other"),
        ("calibrate dev.key a.dev --quality snr --embeddings dev.npz -o out", "choose from speech_seconds"),
        ("calibrate dev.key a.dev --prior 5 -o out", "For 5%, give 0.05"),
        ("fuse dev.key a.dev b.dev --apply a.eval -o out", "one --apply for each"),
        ("fuse dev.key -o out", "nothing to fuse"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, line, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in run(line, 2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
