"""Measure faces and audio-visual fusion, on the people who were not used for tuning or calibration.

    python -m benchmarks.faces PART... --model MODEL --face-model WEIGHTS --data DATA --cache CACHE

CACHE keeps the videos, their faces and their voice scores. Exits with 1 if a target is missed.
"""

import argparse
import sys
from itertools import combinations
from pathlib import Path

import av
import numpy as np

import earmark
from benchmarks.harness import EARMARK, EXAMPLES, Cost, missed, report, run
from earmark.audio.reading import read
from earmark.backend.face_calibration import fused_thresholds
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.trials import Trials
from earmark.metrics.bootstrap import Estimate, compare, resample
from earmark.metrics.detection import eer, measure
from earmark.tasks.audio_visual import AudioVisual
from earmark.tasks.audio_visual_trials import face_cosines, gather
from earmark.tasks.faces import FRAME_RATES
from earmark.tasks.trial_clips import TrialList
from earmark.training.av_set import LOOKS, face_folders, read_photo
from earmark.training.scenes import RATE, Actor, film, write_video
from recipes.faces import cosines_of

LOOP_SECONDS = 6


def judge_of(args: argparse.Namespace, system: str) -> AudioVisual:
    return earmark.load(args.model).with_faces(args.face_model, system=system)


def people_of(trials: Trials) -> list[np.ndarray]:
    sides = (trials.enrol_ids, trials.enrol), (trials.test_ids, trials.test)
    return [np.array([Path(name).parent.name for name in ids])[rows] for ids, rows in sides]


def errors(name: str, llrs: np.ndarray, trials: Trials, *, most: float = np.inf, gap: float = np.inf) -> float:
    figures = measure(llrs, trials.labels)
    rate = Estimate.of(figures["eer"], resample(llrs, trials.labels, *people_of(trials))["eer"])
    report(f"{name}: EER %", rate.value, most=most, note=f"{rate.low:.2f} to {rate.high:.2f}")
    note = f"{figures['cllr']:.3f} and {figures['min_cllr']:.3f}"
    report(f"{name}: Cllr over its least", figures["cllr"] - figures["min_cllr"], most=gap, note=note)
    return rate.value


def decisions(name: str, accepted: np.ndarray, labels: np.ndarray) -> None:
    note = f"with {100 * np.mean(~accepted[labels]):.1f}% of targets missed"
    report(f"{name}: impostors accepted %", 100 * accepted[~labels].mean(), note=note)


def photos(args: argparse.Namespace) -> None:
    """Every pair of photographs. One whose face is not found gets LLR 0, and counts."""
    judge = judge_of(args, "sample")
    clips = find_clips(face_folders(args.data, args.split), root=args.data / "faces", photos=True)
    pairs = [(a.id, b.id, Path(a.id).parent == Path(b.id).parent) for a, b in combinations(clips, 2)]
    trials, seen = Trials.from_pairs(*zip(*pairs, strict=True)), judge.watcher.watch(clips)
    llrs = judge.calibration.apply(*face_cosines(trials, {c.id: faces for c, faces in zip(clips, seen, strict=True)}))
    report("photos: without a face", sum(not faces.candidates for faces in seen), note=f"of {len(clips)}")
    errors("photos", np.nan_to_num(llrs), trials, most=2)
    decisions("photos", llrs >= fused_thresholds(np.nan, llrs, 0.01), trials.labels)


def clips(args: argparse.Namespace) -> None:
    seen = judge_of(args, "track").watcher.watch(find_clips(args.data / "video"))
    single = sum([person.pieces for person in faces.people] == [1] for faces in seen)
    report("real clips of one track and one cluster", single, least=len(seen), note=f"of {len(seen)}")


def crossing(args: argparse.Namespace) -> None:
    """Each person crosses the next. There must be two clusters, each closest to another photograph of its own."""
    judge, folders, apart = judge_of(args, "track"), face_folders(args.data, args.split), 0
    for number, pair in enumerate(zip(folders, [*folders[1:], folders[0]], strict=True)):
        first, second = ([sorted(folder.iterdir())[index] for folder in pair] for index in (0, 1))
        ends = (60, 70), (260, 76)
        actors = [Actor(read_photo(first[0]), *ends, tilt=4), Actor(read_photo(first[1]), *ends[::-1], tilt=4)]
        write_video(
            video := args.cache / "crossing.mp4", film(actors, 3, np.random.default_rng(number), (320, 144)), None
        )
        both, *own = judge.watcher.watch([Clip(str(path), path) for path in (video, *second)])
        owners = (both.vectors @ np.array([faces.subject for faces in own]).T).argmax(axis=1)
        whole = all(person.first < 0.5 and person.last > 2.5 for person in both.people)
        apart += whole and sorted(owners) == [0, 1]
    report("crossings kept apart", apart, least=len(folders), note=f"of {len(folders)}")


def both_llrs(
    args: argparse.Namespace, judge: AudioVisual, split: str
) -> tuple[Trials, np.ndarray, np.ndarray, np.ndarray]:
    """The split's trials, their voice LLRs and thresholds, and their face LLRs."""
    trials, cosines, chances = cosines_of(args.data, args.cache, split, judge.watcher)
    kept = args.cache / f"{split}-{judge.model.data.systems[0].extractor_id}.npz"
    if not kept.exists():
        listed = TrialList(trials, args.cache / split)
        heard = gather(judge.model, judge.watcher, listed, multi_speaker=True, false_accepts=0.01)
        np.savez(kept, llrs=heard.voice, thresholds=heard.voice_thresholds)
    return trials, *np.load(kept).values(), judge.calibration.apply(cosines, chances)


def fusion(args: argparse.Namespace) -> None:
    fused = {}
    for system in FRAME_RATES:
        judge = judge_of(args, system)
        trials, voice, thresholds, face = both_llrs(args, judge, args.split)
        if not fused:
            report("target trials", trials.labels.sum(), note=f"and {(~trials.labels).sum()} impostor trials")
            by_voice = errors("voice", np.nan_to_num(voice), trials)
            decisions("voice", voice >= thresholds, trials.labels)
        by_face = errors(f"{system} face", np.nan_to_num(face), trials)
        decisions(f"{system} face", face >= fused_thresholds(np.nan, face, 0.01), trials.labels)
        for look in LOOKS:
            rows = np.array([look in name for name in trials.test_ids])[trials.test]
            report(f"{system} face, {look}: EER %", eer(np.nan_to_num(face[rows]), trials.labels[rows]))
        fused[system] = llrs = np.nan_to_num(judge.calibration.fuse(voice, face))
        errors(f"{system} fused", llrs, trials, most=min(by_voice, by_face) / 2, gap=0.06)
        decisions(f"{system} fused", llrs >= fused_thresholds(thresholds, face, 0.01), trials.labels)
        change = compare(np.nan_to_num(face if by_face < by_voice else voice), llrs, trials.labels, *people_of(trials))
        report(f"{system} fused less the better: EER", change["eer"].value, note=f"at most {change['eer'].high:.2f}")
        dev, dev_voice, _, dev_face = both_llrs(args, judge, "dev")
        llrs = np.nan_to_num(judge.calibration.with_fusion(dev_voice, dev_face, dev.labels).fuse(voice, face))
        errors(f"{system} fused, fitted", llrs, trials, most=min(by_voice, by_face) / 2, gap=0.06)
        decisions(f"{system} fused, fitted", llrs >= fused_thresholds(thresholds, face, 0.01), trials.labels)
    change = compare(*fused.values(), trials.labels, *people_of(trials))["eer"]
    report("fused, track less sample: EER", change.value, note=f"{change.low:.2f} to {change.high:.2f}")


def long_video(args: argparse.Namespace, seconds: int, *, sound: bool = True) -> Path:
    """Two people at 720p and 30 frames a second, with a camera's grain, which is what makes decoding slow."""
    short, path, rng = args.cache / "720p.mp4", args.cache / f"720p-{seconds}.mp4", np.random.default_rng(0)
    if not short.exists():
        photos = [read_photo(min(folder.iterdir())) for folder in face_folders(args.data, args.split)[:2]]
        actors = [Actor(photo, (x, 360), (x, 360), 2.5, 8, 30) for photo, x in zip(photos, (400, 900), strict=True)]
        grain = rng.integers(0, 20, (400, 700, 1), np.uint8).repeat(2, 0).repeat(2, 1)
        frames = (
            (time, np.minimum(image, 235) + grain[rng.integers(80) :, rng.integers(120) :][:720, :1280])
            for time, image in film(actors, LOOP_SECONDS, rng, (1280, 720), 30)
        )
        speech = np.resize(read(EXAMPLES / "john-1.flac", RATE), LOOP_SECONDS * RATE - 2048)
        write_video(short, frames, speech, preset="veryfast")
    if not path.exists():
        with av.open(short) as source, av.open(path, "w") as looped:
            streams = [looped.add_stream_from_template(stream) for stream in source.streams[: 1 + sound]]
            for start in range(0, seconds, LOOP_SECONDS):
                with av.open(short) as again:
                    for packet in (packet for packet in again.demux(again.streams[: 1 + sound]) if packet.size):
                        shift = int(start / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream.index]
                        looped.mux(packet)
    return path


def verify(args: argparse.Namespace, video: Path, system: str) -> Cost:
    photo = min(face_folders(args.data, args.split)[0].iterdir())
    models = "--model", args.model, "--face-model", args.face_model
    return run(EARMARK, "verify", photo, video, "--faces", "--face-system", system, *models)


def speed(args: argparse.Namespace) -> None:
    """Whole processes. Ours also embeds the video's speech, which the peer does not."""
    video, photo = long_video(args, 60), min(face_folders(args.data, args.split)[0].iterdir())
    report("verify, two photographs: seconds", min(verify(args, photo, "sample")[0] for _ in range(2)))
    peer = [sys.executable, Path(__file__).with_name("faces_peer.py"), args.face_model, photo, video]
    ours, theirs = min(verify(args, video, "sample")[0] for _ in range(2)), run(*peer)[0]
    report("sample: times real time", 60 / ours, least=5, note=f"at {video.stat().st_size / 7.5e6:.1f} Mbit/s")
    report("sample: times the peer", theirs / ours, least=2, note=f"{ours:.1f} s against {theirs:.1f} s")
    report("track: times real time", 60 / verify(args, video, "track")[0])


def memory(args: argparse.Namespace) -> None:
    short, long = (verify(args, long_video(args, seconds, sound=False), "sample")[1] for seconds in (24, 240))
    report(
        "silent video, 240 s over 24 s: memory", long / short, most=1.1, note=f"{long:.0f} MB against {short:.0f} MB"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (photos, clips, crossing, fusion, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for option in "model", "face-model":
        parser.add_argument(f"--{option}", required=True)
    for option in "data", "cache":
        parser.add_argument(f"--{option}", type=Path, required=True)
    parser.add_argument("--split", default="eval", help="dev is for tuning")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts:
        parts[name](arguments)
    sys.exit(bool(missed))
