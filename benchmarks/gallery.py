"""Measure how well a gallery names people and keeps strangers out, and how fast it is when it is large.

    python -m benchmarks.gallery accuracy --data DATA --sets SETS/eval --cache FOLDER
    python -m benchmarks.gallery speed --cache FOLDER

The cache keeps raw voiceprints, so another back end is measured in seconds. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np

import earmark
from benchmarks.harness import EARMARK, EXAMPLES, missed, report, run
from earmark import Gallery, Model, Voiceprints
from earmark.audio.reading import read
from earmark.formats.clip import Clip
from earmark.formats.gallery import writing
from earmark.formats.gallery_records import Entry
from earmark.training import augment
from recipes.held_out import is_held_out

RATE = 16000
CONDITIONS = [("clean", "clean"), ("clean", "far"), ("phone", "phone")]  # Of the enrolments and of the queries.
ENROLLED_CLIPS = 3
DRAWS, KNOWN = 8, 14
FOLDS = 15


def cached(folder: Path, model: Model, name: str, make: Callable[[], Voiceprints]) -> Voiceprints:
    path = folder / f"{name}-{model.data.systems[0].extractor_id}.npz"
    if not path.exists():
        earmark.write_embeddings(path, make())
    return earmark.read_embeddings(path)


def embed_held_out(model: Model, data: Path) -> Voiceprints:
    """A few clips of each held-out speaker, as they are, in the rooms and noises of `eval`, and on the telephone."""
    rooms, noises = (
        [read(path, RATE) for path in sorted((data / kind / "eval").iterdir())] for kind in ("rooms", "noise")
    )
    speakers = [folder for folder in sorted((data / "speech/train").iterdir()) if is_held_out(folder.name)]
    parts = []
    for first in range(0, len(speakers), 20):
        clips = []
        for speaker in speakers[first : first + 20]:
            for path in islice(sorted(speaker.glob("*/*")), ENROLLED_CLIPS):
                name, clean = "/".join(path.parts[-3:]), read(path, RATE)
                rng = np.random.default_rng(zlib.crc32(name.encode()))
                noise = augment.loop(rng, noises[rng.integers(len(noises))], len(clean))
                far = augment.add(
                    augment.reverberate(clean, rooms[rng.integers(len(rooms))]), noise, rng.uniform(5, 15)
                )
                copies = {"clean": clean, "far": far, "phone": augment.telephone(clean, RATE)}
                clips += [Clip(f"{condition}/{name}", (samples, RATE)) for condition, samples in copies.items()]
        parts.append(model.embedders[0].embed_clips(clips).voiceprints)
    return Voiceprints.concatenate(parts)


def labels(clips: Voiceprints) -> np.ndarray:
    """The condition, the speaker and the session of each clip."""
    return np.array([name.split("/")[:3] for name in clips.ids]).T


def names_given(model: Model, enrolled: Voiceprints, queries: Voiceprints) -> np.ndarray:
    """The name that each query gets, or "", in a new gallery."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        gallery = Gallery(Path(scratch, "gallery"), model)
        gallery.import_(enrolled, speakers=dict(zip(enrolled.ids, labels(enrolled)[1].tolist(), strict=True)))
        return np.array([gallery.identify(query).name or "" for query in queries])


def small_galleries(model: Model, clips: Voiceprints) -> None:
    """Enrol three clips of one session. Ask about the people's other sessions, and about all the other speakers."""
    condition, speaker, session = labels(clips)
    for enrol, query in CONDITIONS:
        right, wrong, strangers = [], [], []
        for draw in range(DRAWS):
            rng, rows, heard = np.random.default_rng(draw), [], np.zeros(len(clips), bool)
            for person in rng.choice(np.unique(speaker), KNOWN, replace=False):
                own = (speaker == person) & (condition == enrol)
                sessions, counts = np.unique(session[own], return_counts=True)
                chosen = (speaker == person) & (session == rng.choice(sessions[counts >= ENROLLED_CLIPS]))
                rows += rng.choice(np.flatnonzero(chosen & own), ENROLLED_CLIPS, replace=False).tolist()
                heard |= chosen
            asked = (condition == query) & ~heard
            names, truth = names_given(model, clips.take(rows), clips.take(asked)), speaker[asked]
            known = np.isin(truth, speaker[rows])
            right.append(100 * np.mean(names[known] == truth[known]))
            wrong.append(100 * np.mean((names[known] != truth[known]) & (names[known] != "")))
            strangers.append(100 * np.mean(names[~known] != ""))
        title = f"{KNOWN} people, {enrol}/{query}"
        note = f"draws {min(right):.1f} to {max(right):.1f}; {np.mean(wrong):.2f}% get a wrong name"
        report(f"{title}: % named rightly", np.mean(right), least=93 if query == "clean" else 0, note=note)
        report(f"{title}: % of strangers named", np.mean(strangers), most=2, note=f"worst draw {max(strangers):.1f}")


def large_galleries(model: Model, clips: Voiceprints) -> None:
    """Each speaker is a stranger once, to a gallery of nearly all the others."""
    condition, speaker, _ = labels(clips)
    fold = np.unique(speaker, return_inverse=True)[1] % FOLDS
    for enrol, query in CONDITIONS:
        named, sizes = np.zeros(len(clips), bool), []
        for number in range(FOLDS):
            rows, asked = (fold != number) & (condition == enrol), (fold == number) & (condition == query)
            named[asked] = names_given(model, clips.take(rows), clips.take(asked)) != ""
            sizes.append(len(set(speaker[rows])))
        corpus, asked = speaker.astype("U2"), condition == query
        note = ", ".join(
            f"{c} {named[asked & (corpus == c)].sum()}/{(asked & (corpus == c)).sum()}" for c in np.unique(corpus)
        )
        report(
            f"{min(sizes)} people, {enrol}/{query}: % of strangers named", 100 * named[asked].mean(), most=2, note=note
        )


def accuracy(args: argparse.Namespace, model: Model) -> None:
    folders = [args.sets / condition for condition in ("clean", "far", "phone")]
    small = cached(args.cache, model, args.sets.name, lambda: model.embed_files(folders, root=args.sets).voiceprints)
    large = cached(args.cache, model, "held-out", lambda: embed_held_out(model, args.data))
    small_galleries(model, small)
    large_galleries(model, large)


def speed(args: argparse.Namespace, model: Model) -> None:
    clip = EXAMPLES / "john-1.flac"
    query = model.embed(clip)
    path = args.cache / f"{args.people}x{args.clips}-{query.extractor}.gallery"
    if not path.exists():
        rng = np.random.default_rng(0)
        vectors = rng.standard_normal((args.people * args.clips, query.vector.size), np.float32) * query.vector.std()
        entries = []
        for row, vector in enumerate(vectors):
            quality = {name: value + rng.normal() for name, value in query.quality.items()}
            made = earmark.Voiceprint(vector, query.extractor, rng.uniform(2, 9), quality, rng.bytes(16).hex())
            entries.append(Entry(f"Person {row // args.clips}", f"{row}.wav", made))
        with writing(path, create=True) as tables:
            tables.add(entries, model.source)
    gallery, title = Gallery(path, model), f"{args.people:,} people"
    seconds = []
    for _ in range(31):
        started = time.perf_counter()
        gallery.identify(query)
        seconds.append(time.perf_counter() - started)
    report(f"{title}: seconds to open", seconds[0], most=2)
    report(f"{title}: milliseconds a query", 1000 * np.median(seconds[1:]), most=20)
    wall, megabytes, _ = run(EARMARK, "identify", path, clip, "--model", model.source)
    report(f"{title}: seconds of `earmark identify`", wall, note=f"a whole process, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--data", type=Path, help="the folder with speech/train, rooms and noise")
    parser.add_argument("--sets", type=Path, help="the folder with clean, far and phone")
    parser.add_argument("--model")
    parser.add_argument("--people", type=int, default=100_000)
    parser.add_argument("--clips", type=int, default=1, help="of each person")
    args = parser.parse_args()
    if args.part == "accuracy" and not (args.data and args.sets):
        parser.error("accuracy needs --data and --sets")
    (accuracy if args.part == "accuracy" else speed)(args, earmark.load(args.model))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
