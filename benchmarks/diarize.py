"""Measure `earmark diarize` and `--multi-speaker`, and time diarization beside Senko, as whole processes.

    python -m benchmarks.diarize PART... --model MODEL --sets SETS/eval [--data DATA] [--peer 'PEER_PYTHON peer.py']

Run the peer once before, since it compiles on its first run. Exits with 1 if a target is missed.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import earmark
from benchmarks.harness import EARMARK, EXAMPLES, Cost, missed, report, run
from earmark.metrics.detection import measure
from earmark.tasks.diarize_evaluate import evaluate_turns
from earmark.training.augment import telephone

RATE = 16000


def diarize(args: argparse.Namespace, audio: Path, out: Path, *options: str) -> Cost:
    return run(EARMARK, "diarize", audio, "--model", args.model, "-o", out, *options)


def judge(name: str, reference: Path, out: Path, *, most: float = np.inf, least_right: int = 0) -> None:
    result = evaluate_turns(reference, out)
    parts = ", ".join(f"{part} {rate:.2f}" for part, rate in list(result.errors.rates().items())[1:])
    report(f"{name}: DER %", result.errors.der, most=most, note=parts)
    report(f"{name}: right count", result.right_count, least=least_right, note=f"of {len(result.recordings)}")


def talks(args: argparse.Namespace, scratch: Path) -> None:
    audio = args.sets / "talks"
    diarize(args, EXAMPLES, scratch / "warm")
    seconds = diarize(args, audio, scratch / "ours").seconds
    length = sum(soundfile.info(path).duration for path in audio.glob("*.flac"))
    report("talks: times real time", length / seconds, note=f"{seconds:.1f} s")
    judge("talks", audio, scratch / "ours", most=2.8, least_right=15)
    if args.peer:
        theirs = run(*shlex.split(args.peer), "diarize", audio, scratch / "peer").seconds
        report("talks: times the peer", theirs / seconds, least=4, note=f"{theirs:.1f} s")
        judge("talks, peer", audio, scratch / "peer")


def ahc(args: argparse.Namespace, scratch: Path) -> None:
    diarize(args, args.sets / "talks", scratch / "ahc", "--method", "ahc")
    judge("talks, ahc", args.sets / "talks", scratch / "ahc")


def phone(args: argparse.Namespace, scratch: Path) -> None:
    for path in (args.sets / "talks").glob("*.flac"):
        call = telephone(soundfile.read(path, dtype="float32")[0], RATE, "gsm")
        soundfile.write(scratch / f"{path.stem}.wav", call, RATE, "FLOAT")
    diarize(args, scratch, scratch / "out")
    judge("talks through GSM", args.sets / "talks", scratch / "out")


def meetings(args: argparse.Namespace, scratch: Path) -> None:
    diarize(args, args.data / "meetings", scratch)
    judge("meetings", args.data / "meetings", scratch, most=45.9)


def multi(args: argparse.Namespace, _: Path) -> None:
    scored = earmark.load(args.model).score(args.sets / "multi.trials", multi_speaker=True, false_accepts=0.01)
    targets = scored.trials.labels
    rates = measure(scored.scores, targets)
    report("multi: EER %", rates["eer"], most=4)
    report("multi: Cllr over its minimum", rates["cllr"] - rates["min_cllr"], most=0.06, note=f"{rates['cllr']:.3f}")
    misses = f"{100 - 100 * scored.accepted[targets].mean():.1f}% missed"
    report("multi: false accepts % at 1%", 100 * scored.accepted[~targets].mean(), most=1, note=misses)


def long(args: argparse.Namespace, scratch: Path) -> None:
    with soundfile.SoundFile(scratch / "long.wav", "w", RATE, 1) as file:
        while file.frames < 4 * 3600 * RATE:
            for path in sorted((args.sets / "talks").glob("*.flac")):
                file.write(soundfile.read(path, dtype="int16")[0][: 4 * 3600 * RATE - file.frames])
    part = diarize(args, scratch / "long.wav", scratch / "part", "--end", "1440").seconds
    seconds, megabytes, _ = diarize(args, scratch / "long.wav", scratch / "whole")
    report("four hours: peak MB", megabytes, most=2000)
    report("four hours: times its first 24 minutes", seconds / part, most=12, note=f"{seconds:.1f} s")


def main() -> None:
    parts = {part.__name__: part for part in (talks, ahc, phone, meetings, multi, long)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--model", default="campplus")
    parser.add_argument("--sets", type=Path, required=True, help="A split with talks/ and multi.trials.")
    parser.add_argument("--data", type=Path, default=Path(), help="The folder that holds meetings/.")
    parser.add_argument("--peer", help="The command that runs peer.py.")
    args = parser.parse_args()
    for name in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](args, Path(folder))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
