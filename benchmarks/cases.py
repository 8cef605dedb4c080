"""Each feature on small and large inputs: as a command, in Python, through the service and by the peer.

A case writes to `out/`, which starts empty. `people.db` is a gallery that the service uses too.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import earmark
from benchmarks.harness import EARMARK, run
from benchmarks.inputs import FORMATS, USUAL, Inputs, files, made
from benchmarks.service import Call, call

Cases = Iterator["Case"]


@dataclass
class Case:
    name: str
    command: Sequence[object]
    python: Callable[[], object] | None = None
    service: Sequence[Call] = ()
    peer: tuple[str, Path] | None = None  # Its job, and the folder to do it on.


def command(*words: object) -> list[object]:
    """Words in a string are split. A path stays whole."""
    return [EARMARK, *(part for word in words for part in (word.split() if isinstance(word, str) else [word]))]


def start(inputs: Inputs, _: Path) -> Cases:
    a, b = files(inputs.people(2))
    yield Case("`--help`", command("--help"))
    yield Case("`earmark.load()`", [sys.executable, "-c", "import earmark; earmark.load()"])
    cold = ["env", "EARMARK_CACHE=out"]
    yield Case("verify, first run", [*cold, *command("verify", a, b)])
    yield Case("verify with `builtin`, first run", [*cold, *command("verify -m builtin", a, b)])
    yield Case("verify with `builtin`", command("verify -m builtin", a, b))
    yield Case(f"embed {USUAL} clips, first run", [*cold, *command("embed -o out/x.npz", inputs.people())])


def verify(inputs: Inputs, _: Path) -> Cases:
    folders = {f"two clips, {kind}": inputs.people(2, kind) for kind in FORMATS}
    for name, folder in (folders | {"two clips of 1 s": inputs.people(2, seconds=1)}).items():
        a, b = files(folder)
        python, peer = partial(inputs.model.verify, a, b), ("embed", folder) if a.suffix == ".flac" else None
        yield Case(f"verify {name}", command("verify", a, b), python, [call("/verify", a=a, b=b)], peer)
    a, (b,) = files(inputs.people(2))[0], files(inputs.talk(1))
    python = partial(inputs.model.verify, a, b, multi_speaker=True)
    served = [call("/verify", a=a, b=b, multi_speaker="true")]
    yield Case("verify among the speakers of a minute", command("verify --multi-speaker", a, b), python, served)
    wpe = f"{inputs.model.source}+wpe"
    yield Case("verify a minute with WPE", command("verify -m", Path(wpe), a, b))


def embed(inputs: Inputs, _: Path) -> Cases:
    folders = {f"{USUAL} clips, {kind}": inputs.people(kind=kind) for kind in FORMATS}
    folders |= {f"{USUAL} clips of 1 s": inputs.people(seconds=1), "6 minutes": inputs.talk(6)}
    for name, folder in folders.items():
        python, served = partial(inputs.model.embed_files, folder), [call("/embed", audio=f) for f in files(folder)]
        peer = ("embed", folder) if files(folder)[0].suffix == ".flac" else None
        yield Case(f"embed {name}", command("embed -o out/x.npz", folder), python, served, peer)
    yield Case(f"embed {10 * USUAL:,} clips", command("embed -o out/x.npz", inputs.people(10 * USUAL)))
    yield Case("embed an hour", command("embed -o out/x.npz", inputs.talk(60)))
    yield Case("embed 6 minutes of MP3", command("embed -o out/x.npz", inputs.talk(6, "MP3")))


def gallery(inputs: Inputs, _: Path) -> Cases:
    people, (clip, _) = inputs.people(), files(inputs.people(2))
    python = partial(earmark.Gallery("out/new.db", inputs.model).enroll, "Ann", clip)
    served = [call("/enroll", name="Ann", audio=clip)]
    yield Case("enroll a clip", command("enroll out/new.db Ann", clip), python, served)
    yield Case(f"enroll {USUAL} clips", command("enroll out/new.db --from", people))
    python = partial(earmark.Gallery("people.db", inputs.model).identify, clip)
    yield Case("identify a clip", command("identify people.db", clip), python, [call("/identify", audio=clip)])
    served = [call("/identify", audio=file) for file in files(people)]
    yield Case(f"identify {USUAL} clips", command("identify people.db", people), None, served)
    for count in 1000, 10_000:
        path, stored = inputs.gallery(count), inputs.stored(10 * count)
        python = partial(earmark.Gallery(path, inputs.model).identify, clip)
        yield Case(f"identify a clip among {count:,} people", command("identify", path, clip), python)
        yield Case(f"export {count:,} people", command("gallery export -o out/x.jsonl", path))
        words = stored / "all.npz", "--speakers", stored / "utt2spk"
        yield Case(f"import {count:,} people", command("gallery import out/new.db", *words))


def diarize(inputs: Inputs, _: Path) -> Cases:
    for name, minutes in ("a minute", 1), ("6 minutes", 6):
        (talk,) = files(folder := inputs.talk(minutes))
        python, served = partial(inputs.model.diarize, talk), [call("/diarize", audio=talk, names="false")]
        yield Case(f"diarize {name}", command("diarize -o out", talk), python, served, ("diarize", folder))
    yield Case("diarize 6 minutes of MP3", command("diarize -o out", inputs.talk(6, "MP3")))
    named = command("diarize -o out --gallery people.db --report out/x.html", talk)
    yield Case("diarize 6 minutes, with names and a report", named)
    yield Case("diarize an hour", command("diarize -o out", inputs.talk(60)))


def score(inputs: Inputs, _: Path) -> Cases:
    key, people = inputs.pairs(), inputs.people()
    words, python = command("score -o out/x", key, "--root", people), partial(inputs.model.score, key, root=people)
    yield Case(f"score every pair of {USUAL} clips", words, python, peer=("embed", people))
    yield Case(f"adapt to {USUAL} clips", command("adapt -o out/x", people), partial(inputs.model.adapt, people))
    for count in 10_000, 100_000:
        key, vectors, speakers, a, b = (inputs.stored(count) / name for name in ("key", "all.npz", "utt2spk", "a", "b"))
        trials, python = f"{10 * count:,} trials", partial(inputs.model.score, key, embeddings=vectors)
        yield Case(f"score {trials}", command("score -o out/x", key, "--embeddings", vectors), python)
        python = partial(earmark.evaluate, key, {"a": a})
        yield Case(f"evaluate {trials}", command("evaluate", key, a), python)
        yield Case(f"evaluate {trials}, two systems, a report", command("evaluate --report out/x.html", key, a, b))
        yield Case(f"calibrate {trials}", command("calibrate -o out/x", key, a))
        yield Case(f"fuse {trials}", command("fuse -o out/x", key, a, b))
        words = command("backend train -o out/x", vectors, "--utt2spk", speakers)
        yield Case(f"train a PLDA on {count:,} voiceprints", words)


def faces(inputs: Inputs, data: Path) -> Cases:
    judge, photos, videos = inputs.model.with_faces(), files(data / "faces"), files(data / "video")
    for name, (a, b) in {"photographs": photos[:2], "videos of 3 s": videos[:2]}.items():
        yield Case(f"verify two {name}", command("verify --faces", a, b), partial(judge.verify, a, b))
    yield Case("find the faces in a video of 3 s", command("faces find", videos[0]))


def train(inputs: Inputs, data: Path) -> Cases:
    people = inputs.people()
    for system, use in ("tdnn", "embed -o out/x.npz -m"), ("ivector", "embed -o out/x.npz -m"), ("hwstcnn", "identify"):
        words = command(f"train --scale smoke --system {system}", people, "-o")
        yield Case(f"train {system} at `smoke`", [*words, "out/x"])
        model = made(system, partial(run, *words))
        yield Case(f"{use.split()[0]} {USUAL} clips with that {system}", command(use, model, people))
    yield Case("recipe voices at `smoke`", command("recipe voices --scale smoke -o out/x --data", data))


GROUPS = {group.__name__: group for group in (start, verify, embed, gallery, diarize, score, faces, train)}
