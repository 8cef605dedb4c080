"""Ann has the face of s01 and the voice of ljspeech, and John those of s05 and john."""

import io
import json
import pickle
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from earmark import AudioError, Box, EarmarkWarning, Gallery, load
from earmark.audio.reading import read
from earmark.backend.tracking import directions, follow
from earmark.extractors.faces import Face
from earmark.formats.clip import Clip
from earmark.formats.scores import read_scores
from earmark.model.faces import open_face_model

pytest.importorskip("dlib")
from earmark.tasks.faces import Watcher, box_of
from earmark.training.av_set import read_photo
from earmark.training.scenes import Actor, film, write_video

SIZE = (256, 128)
LEFT, MIDDLE, RIGHT = (60, 64), (128, 64), (196, 64)
FACES = ["--faces", "--model", "builtin"]


@pytest.fixture(scope="module")
def made(tmp_path_factory, data, examples):
    folder = tmp_path_factory.mktemp("videos")

    def render(name, sound, *people):
        actors = [Actor(read_photo(data / f"faces/{photo}.pgm"), place, place) for photo, place in people]
        samples = read(examples / f"{sound}.flac", 16000)[:48000] if isinstance(sound, str) else sound
        write_video(folder / name, film(actors, 1, np.random.default_rng(0), SIZE), samples)

    render("ann.mp4", "ljspeech-1", ("s01/01", MIDDLE))
    render("ann2.mp4", "ljspeech-2", ("s01/03", MIDDLE))
    render("john.mp4", "john-1", ("s05/01", MIDDLE))
    render("both.mp4", "ljspeech-2", ("s05/02", LEFT), ("s01/03", RIGHT))
    render("unseen.mp4", "ljspeech-2")
    render("mute.mp4", None, ("s01/07", MIDDLE))
    render("quiet.mp4", np.zeros(16000, np.float32), ("s01/07", MIDDLE))
    render("empty.mp4", None)
    for name, photo in {"ann": "s01/07", "john": "s05/03", "stranger": "s13/01"}.items():
        shutil.copy(data / f"faces/{photo}.pgm", folder / f"{name}.pgm")
    shutil.copy(examples / "ljspeech-1.flac", folder / "ann.flac")
    return folder


@pytest.fixture(autouse=True)
def home(made, tmp_path, monkeypatch, dlib_weights):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_FACE_MODEL", str(dlib_weights))


@pytest.fixture(scope="module")
def judge(dlib_weights):
    return load("builtin").with_faces(dlib_weights)


def lines(done):
    return [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.parametrize("system", ["sample", "track"])
def test_verify_reports_three_llrs(earmark, judge, system):
    same = earmark("verify", "ann.mp4", "both.mp4", *FACES, "--face-system", system, "--json")
    (result,) = lines(same)
    assert same.code == 0 and result["same"] and result["missing"] == [] and result["face_llr"] > 3
    assert result["voice_llr"] == pytest.approx(judge.model.verify("ann.mp4", "both.mp4").llr, abs=0.01)
    assert result["llr"] == pytest.approx(result["voice_llr"] + result["face_llr"])
    other = earmark("verify", "ann.mp4", "john.mp4", *FACES, "--face-system", system)
    assert other.code == 1 and "different people" in other.out and "face LLR -" in other.out


def test_a_video_is_scored_on_what_it_has(judge, earmark):
    voice, plain = judge.verify("ann.mp4", "unseen.mp4"), judge.model.verify("ann.mp4", "unseen.mp4")
    assert (voice.llr, voice.threshold) == pytest.approx((plain.llr, plain.threshold), abs=0.01)
    assert voice.face_llr is None and voice.missing == ("unseen.mp4: has no face",)
    for name in "mute.mp4", "quiet.mp4", "ann.pgm":
        face = judge.verify("ann.mp4", name)
        assert face and face.llr == face.face_llr and face.voice_llr is None
        assert face.missing == (f"{name}: has no speech",)
    assert "no voice LLR" in (out := earmark("verify", "ann.mp4", "mute.mp4", *FACES).out) and "has no speech" in out
    for a, b, cause in [
        ("ann.mp4", "empty.mp4", "neither speech nor a face"),
        ("ann.pgm", "unseen.mp4", "ann.pgm: has no speech; unseen.mp4: has no face"),
        ("ann.mp4", "gone.mp4", "no such file"),
    ]:
        with pytest.raises(AudioError, match=cause):
            judge.verify(a, b)
    with pytest.raises(AudioError, match="no channel 2"):  # A mistake is not taken for silence.
        judge.verify("ann.mp4", "ann2.mp4", channel=2)


def test_of_several_faces_none_is_enrolled_without_a_box(judge, earmark):
    unclear = judge.verify("both.mp4", "john.mp4")
    assert unclear.face_llr is None and "several faces" in unclear.missing[0] and "--box" in unclear.missing[0]
    found = sorted(
        (Box.parse(each["box"]) for each in lines(earmark("faces", "find", "both.mp4", "--json"))),
        key=lambda box: box.left,
    )
    assert [judge.verify("both.mp4", "john.pgm", boxes=[box]).same for box in found] == [True, False]
    assert earmark("verify", "both.mp4", "ann.pgm", *FACES, "--box", "0.3:140,0,256,128").code == 0
    with pytest.warns(EarmarkWarning, match="no face was found in the box"):
        assert not judge.verify("ann.mp4", "ann.pgm", boxes=[Box(0, 0, 0, 40, 40)])
    for box, cause in (Box(9, 0, 0, 50, 50), "no picture"), (Box(0, 300, 0, 400, 100), "lies outside"):
        with pytest.raises(AudioError, match=cause):
            judge.verify("both.mp4", "ann.pgm", boxes=[box])
    assert "Add --faces" in earmark("verify", "both.mp4", "ann.mp4", "-m", "builtin", "--box", "0,0,9,9").err


@pytest.mark.parametrize("multi", [False, True])
def test_score_agrees_with_verify(earmark, judge, multi):
    pairs = [("ann.mp4", test) for test in ("both.mp4", "john.mp4", "unseen.mp4", "mute.mp4", "ann.mp4")]
    verdicts = [judge.verify(*pair, multi_speaker=multi) for pair in pairs]
    pairs += [("ann.pgm", "unseen.mp4"), ("ann.mp4", "gone.mp4")]
    Path("trials").write_text("".join(f"{a} {b}\n" for a, b in pairs))
    done = earmark("score", "trials", "-o", "out", *FACES, "--false-accepts", 0.01, *["--multi-speaker"] * multi)
    assert done.code == 2 and "gone.mp4: no such file" in done.err
    assert "unseen.mp4: has no face" in done.err and "mute.mp4: has no speech" in done.err
    for file, key, lacking in ("out", "llr", 0), ("out.voice", "voice_llr", None), ("out.face", "face_llr", None):
        wanted = np.array([*(getattr(verdict, key) for verdict in verdicts), lacking, lacking], float)
        np.testing.assert_allclose(read_scores(file).values, wanted, atol=0.05)
    assert read_scores("out").trials.labels.tolist() == [*map(bool, verdicts), False, False]


def test_a_model_of_a_photograph_a_recording_and_a_box(judge):
    Path("trials").write_text("ann ann2.mp4\nleft john.pgm\nbroken ann2.mp4\n")
    Path("boxes").write_text("both.mp4 0.5 10 10 110 120\n")
    models = {"ann": ["ann.pgm", "ann.flac"], "left": ["both.mp4"], "broken": ["ann.mp4", "gone.mp4"]}
    scored = judge.score("trials", enrolments=models, boxes="boxes", false_accepts=0.01)
    assert scored.accepted.tolist() == [True, True, False] and scored.scores[2] == 0
    apart = judge.verify("ann.flac", "ann2.mp4").llr, judge.verify("ann.pgm", "ann2.mp4").llr
    assert (scored.voice[0], scored.face[0]) == pytest.approx(apart, abs=0.05)


def test_a_gallery_holds_and_forgets_faces_beside_voices(earmark, judge):
    assert earmark("enroll", "g", "John", "john.pgm", *FACES).code == 0
    assert "Ann: added 1 clip" in earmark("enroll", "g", "Ann", "ann.mp4", "--faces").out
    assert "1 already there" in earmark("enroll", "g", "Ann", "ann.mp4", "--faces").out
    assert [(each["clips"], each["faces"]) for each in lines(earmark("gallery", "list", "g", "--json"))] == [(1, 1)] * 2
    tests = ["ann2.mp4", "john.mp4", "unseen.mp4", "mute.mp4", "stranger.pgm"]
    found = lines(earmark("identify", "g", *tests, "--faces", "--json"))
    assert [each["name"] for each in found] == ["Ann", "John", "Ann", "Ann", None]
    assert [(each["voice_llr"] is None, each["face_llr"] is None) for each in found[:4]] == [
        (False, False),
        (True, False),
        (False, True),
        (True, False),
    ]
    (one,) = lines(earmark("verify", "--gallery", "g", "Ann", "ann2.mp4", "--faces", "--json"))
    assert (
        found[0]["llr"] == pytest.approx(one["llr"]) == pytest.approx(judge.verify("ann.mp4", "ann2.mp4").llr, abs=0.05)
    )
    assert found[1]["threshold"] == found[3]["threshold"] == pytest.approx(np.log(200))
    assert found[0]["threshold"] == pytest.approx((found[2]["threshold"] + np.log(200)) / 2, abs=0.01)
    assert "has no speech" in earmark("identify", "g", "mute.mp4", "--faces").out

    gallery = Gallery("g")
    people = gallery.with_faces()
    assert gallery.identify("ann2.mp4").name == people.identify("ann2.mp4", multi_speaker=True).name == "Ann"
    assert people.verify("Ann", "both.mp4", multi_speaker=True).voice_llr is not None
    gallery.export("all.jsonl")
    Gallery("copy").import_("all.jsonl")
    assert Gallery("copy").with_faces().identify("john.mp4").name == "John"
    voice, face = gallery.clips("Ann")
    traces = [each.voiceprint.vector.tobytes()[:64] for each in (voice, face)]
    assert (face.modality, face.voiceprint.clip_hash) == ("face", voice.voiceprint.clip_hash)
    assert all(trace in Path("g").read_bytes() for trace in traces)
    gallery.forget("Ann")
    assert not any(trace in Path("g").read_bytes() for trace in traces)
    assert not people.identify("ann2.mp4") and people.identify("john.mp4")


def test_enrolling_says_what_it_left_out_or_doubts(earmark):
    files = ["ann.pgm", "ann2.mp4", "both.mp4", "empty.mp4", "mute.mp4", "ann.flac", "stranger.pgm"]
    done = earmark("enroll", "g", "Ann", *files, *FACES)
    assert done.code == 2 and "empty.mp4: found neither" in done.err and "ann.flac" not in done.err
    assert "both.mp4: has several faces" in done.err and "so only its face is enrolled" in done.err
    assert "stranger.pgm: was enrolled as Ann, but does not look like" in done.err
    assert earmark("enroll", "g", "John", "both.mp4", "--faces", "--box", "0.5:10,10,110,120").code == 0
    people = Gallery("g").with_faces()
    with pytest.warns(EarmarkWarning, match="already had another face"):
        people.enroll("John", "both.mp4", boxes=[Box(0.5, 140, 0, 256, 128)])
    assert people.verify("John", "john.pgm")


def test_a_real_clip_is_one_track_and_one_cluster(earmark, data):
    """The benchmark runs all six."""
    (person,) = lines(earmark("faces", "find", data / "video/lbbc2a.mpg", "--json"))
    assert (person["tracks"], person["frames"]) == (1, 15)


def test_real_faces_that_cross_stay_apart(judge, data):
    photos = [read_photo(data / f"faces/{name}/01.pgm") for name in ("s01", "s05")]
    actors = [Actor(photos[0], LEFT, RIGHT), Actor(photos[1], RIGHT, LEFT)]
    watcher = judge.watcher
    frames = [watcher._look(frame) for frame in film(actors, 3, np.random.default_rng(0), SIZE, 5)]
    own = directions(sorted(frames[0][1], key=lambda face: face.box[0]))
    # Each face is relabelled by its nearest person, in two more dimensions that are too small to steer the tracker.
    marked = [
        (time, [replace(f, total=np.append(f.total, 1e-6 * np.eye(2)[(own @ f.total).argmax()])) for f in faces])
        for time, faces in frames
    ]
    tracks = list(follow(marked, 5, watcher.spec.follow))
    assert all(track.total[-2:].min() == 0 for track in tracks) and max(track.hits for track in tracks) >= 14
    write_video(Path("crossing.mp4"), film(actors, 3, np.random.default_rng(0), SIZE), None)
    people = load("builtin").with_faces(system="track").people("crossing.mp4")
    assert sorted((directions(people) @ own.T).argmax(axis=1)) == [0, 1]


def test_a_clusters_worker_sees_the_same(judge):
    clips = [Clip("ann", Path("ann.pgm"))]
    (here,), (there,) = judge.watcher.watch(clips), pickle.loads(pickle.dumps(judge.watcher)).watch(clips)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(there)).vectors, here.vectors, atol=1e-6)


class OneFace:
    def detect(self, image):
        return [Face(np.array([0, 0, 99.0, 99]))]

    def align(self, image, face):
        return image

    def embed(self, crop):
        return np.ones(128, np.float32)


@pytest.mark.parametrize("system", ["sample", "track"])
def test_frames_are_not_kept(system):
    watcher, peaks = Watcher(replace(open_face_model(), load=lambda _: OneFace()), system, 1), []
    for seconds in 2, 10, 80:  # The first pays for imports.
        write_video(Path("long.mp4"), ((time, np.zeros((360, 640, 3), np.uint8)) for time in range(seconds)), None)
        tracemalloc.start()
        tracemalloc.reset_peak()
        (faces,) = watcher.watch([Clip("long", Path("long.mp4"))])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert faces.people[0].hits >= seconds - 1
    assert peaks[2] < peaks[1] + 2 * 640 * 360 * 3


def test_a_box_belongs_to_the_first_side_even_if_both_have_one_name():
    """The box lies outside the second picture, which is narrower."""
    judge = load("builtin").with_faces()
    box = max((box_of(person) for person in judge.people("both.mp4")), key=lambda box: box.edges[0])
    a, b = (io.BytesIO(Path(name).read_bytes()) for name in ("both.mp4", "ann.pgm"))
    assert judge.verify(a, b, boxes=[box]).face_llr == judge.verify("both.mp4", "ann.pgm", boxes=[box]).face_llr > 0
