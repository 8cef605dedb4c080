"""Small files under the names that each page's examples use.

A layout runs in the page's scratch folder. It takes `request.getfixturevalue`, and may return the variables that the
page's Python blocks leave to the reader.
"""

import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile

from earmark import load, write_embeddings
from earmark.audio.reading import read
from earmark.backend.training import BackendSettings, train_backend
from earmark.formats.inputs import find_clips
from earmark.formats.kaldi_archive import write_archive
from earmark.formats.rttm import Turn, write_rttm
from earmark.tasks.kaldi_backend import write_kaldi_backend
from tests.audio.media import RATE, ffmpeg
from tests.backend.synthetic import speakers
from tests.conftest import ROOT

JOHN, ANN, JOHN_2, ANN_2 = (
    read(ROOT / f"examples/{name}.flac", RATE) for name in ("john-1", "ljspeech-1", "john-2", "ljspeech-2")
)
TALK = np.concatenate([JOHN, ANN, JOHN_2, ANN_2])


def put(name, content):
    """Write text, bytes or samples."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(path, content, RATE)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def put_key(name, speaker_of):
    """Every pair of the ids. Returns the lines' words."""
    kinds = {True: "target", False: "nontarget"}
    trials = [(a, b, kinds[speaker_of[a] == speaker_of[b]]) for a, b in combinations(speaker_of, 2)]
    put(name, "".join(f"{' '.join(trial)}\n" for trial in trials))
    return trials


def put_scores(name, trials, gap):
    noise = np.random.default_rng(gap).normal(size=len(trials))
    put(
        name,
        "".join(f"{a} {b} {gap * (kind == 'target') + x}\n" for (a, b, kind), x in zip(trials, noise, strict=True)),
    )


def put_speakers(folder, fixture, names):
    """Two short clips from each of two sessions."""
    for name, person in zip(names, sorted((fixture("data") / "speech/dev").iterdir()), strict=False):
        for session in sorted(person.iterdir())[:2]:
            for clip in sorted(session.iterdir())[:2]:
                put(f"{folder}/{name}/{session.name}/{clip.stem}.wav", read(clip, RATE)[: 3 * RATE])


def people(count):
    return [f"person{number}" for number in range(count)]


def usual(fixture):
    Path("examples").symlink_to(fixture("examples"))
    put("a.wav", JOHN)
    put("b.wav", JOHN_2)


def readme(fixture):
    put("b.mp3", JOHN_2)
    put("ann/1.wav", ANN)
    put("call.wav", ANN_2)
    put("meeting.m4a", ffmpeg("ipod", "aac", samples=TALK))


def verify(fixture):
    put("recordings/john.wav", JOHN)
    put("recordings/ann.wav", ANN)
    put("trials.txt", "a.wav b.wav\na.wav recordings/ann.wav\n")


def diarize(fixture):
    for name in "talk.flac", "recordings/talk.flac", "meeting.wav":
        put(name, TALK)
    put("ann.wav", ANN)
    edges = np.cumsum([0, *map(len, (JOHN, ANN, JOHN_2, ANN_2))]) / RATE
    Path("reference").mkdir()
    write_rttm("reference/talk.rttm", "talk", map(Turn, edges, edges[1:], ["john", "ann"] * 2))
    put("scored.uem", "talk 1 0 15\n")


def audio(fixture):
    sides = np.column_stack([np.resize(JOHN, 41 * RATE), np.resize(ANN, 41 * RATE)])
    soundfile.write("call.sph", sides, RATE, format="NIST")
    put("meeting.mp4", ffmpeg("mp4", "aac", samples=JOHN))


def wpe(fixture):
    put("close.wav", JOHN)
    put("room.wav", JOHN_2)


def adapt(fixture):
    put_speakers("calls", fixture, people(10))


def faces(fixture):
    from PIL import Image

    from earmark.training.av_set import read_photo
    from earmark.training.scenes import Actor, film, write_video

    folder = fixture("data") / "faces"
    fixture("monkeypatch").setenv("EARMARK_FACE_MODEL", str(fixture("dlib_weights")))

    def video(name, photo, samples, seconds=1):
        actor = Actor(read_photo(folder / f"{photo}.pgm"), (128, 64), (128, 64))
        write_video(Path(name), film([actor], seconds, np.random.default_rng(0), (256, 128)), samples)

    Path("videos").mkdir()
    video("ann.mp4", "s01/01", ANN)
    video("party.mp4", "s01/03", ANN_2)
    video("meeting.mp4", "s01/07", ANN_2, seconds=2)
    video("videos/john.mp4", "s05/01", JOHN_2)
    for name, photo in {"ann": "s01/07", "john": "s05/03"}.items():
        Image.open(folder / f"{photo}.pgm").save(f"{name}.jpg", quality=95)
    put("ann.wav", ANN)
    put("john.wav", JOHN)
    Path("photos").symlink_to(folder)
    put_key("trials.txt", {f"photos/{name}/0{n}.pgm": name for name in ("s01", "s05", "s13") for n in (1, 2, 3, 7)})


def backends(fixture):
    def archive(name, count, seed):
        vectors, labels = speakers(count, 4, 160, seed=seed)
        speaker_of = {f"{name}-{row}": f"{name}-person{label}" for row, label in enumerate(labels)}
        write_archive(f"{name}.ark", zip(speaker_of, vectors, strict=True))
        return vectors, labels, speaker_of

    vectors, labels, speaker_of = archive("train", 200, 0)
    put("utt2spk", "".join(f"{clip} {speaker}\n" for clip, speaker in speaker_of.items()))
    in_domain, *_ = archive("unlabelled", 50, 1)
    others, _, speaker_of = archive("dev", 20, 2)
    put_key("dev.key", speaker_of)
    tests, owners, speaker_of = archive("eval", 10, 3)
    put_key("eval.trials", speaker_of)
    write_kaldi_backend(Path("kaldi"), train_backend(vectors, labels, BackendSettings("plda", lda=20)))
    return {
        **{"vectors": vectors, "speakers": labels, "in_domain": in_domain, "others": others},
        **{"enrol_vectors": tests, "owners": owners, "test_vectors": tests},
        **{"rows": np.arange(5), "columns": np.arange(5)},
    }


def calibration(fixture):
    put_speakers("dev", fixture, people(8))
    trials = put_key("dev.key", {clip.id: clip.speaker for clip in find_clips("dev")})
    for gap, name in enumerate(["dev.scores", "eval.scores", "a.dev", "b.dev", "a.eval", "b.eval"], 2):
        put_scores(name, trials, gap)
    for name, model in {"a": load("builtin"), "b": load("builtin+wpe")}.items():
        model.save(name)
        write_embeddings(f"{name}.npz", model.embed_files("dev").voiceprints)
    shutil.copytree("a", "plda")
    shutil.copy("a.npz", "dev.npz")
    rng = np.random.default_rng(0)
    is_target, (enrol, test) = rng.random(2000) < 0.2, rng.uniform(1, 20, (2, 2000))
    return {
        **{"scores": 3 * is_target + rng.normal(size=2000), "is_target": is_target, "new_scores": rng.normal(size=9)},
        **{"enrol_seconds": enrol, "test_seconds": test, "channel_names": rng.choice(["phone", "room"], 2000)},
    }


def evaluate(fixture):
    trials = put_key("key.txt", {f"{person}/{clip}.wav": person for person in people(8) for clip in range(4)})
    put_scores("baseline.scores", trials, 2)
    put_scores("new.scores", trials, 3)


def ivector(fixture):
    put_speakers("speakers", fixture, people(8))


def training(fixture):
    ivector(fixture)
    put("calls/1.wav", JOHN)
    put("calls/2.wav", ANN)
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    put("RIRS/simulated_rirs/room.wav", noise * np.exp(-np.arange(RATE) / 1000))
    put("musan/noise/hiss.wav", noise)
    put("musan/music/tone.wav", 0.1 * np.sin(np.arange(RATE) / 5))


def closed_set(fixture):
    put_speakers("speakers", fixture, ["alice", "bob", "carol", "dave"])
    shutil.move(min(Path("speakers/alice").rglob("*.wav")), "call.wav")


LAYOUTS = {"README.md": readme} | {
    f"docs/{layout.__name__.replace('_', '-')}.md": layout
    for layout in (
        verify,
        diarize,
        audio,
        wpe,
        adapt,
        faces,
        backends,
        calibration,
        evaluate,
        ivector,
        training,
        closed_set,
    )
}
