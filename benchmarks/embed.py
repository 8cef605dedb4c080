"""Time `earmark embed` beside sherpa-onnx, as whole processes, and check its vectors, start-up and memory.

    python -m benchmarks.embed --peer 'PEER_PYTHON peer.py' --peer-folder PEER --sets SETS/eval

Exits with 1 if a target is missed.
"""

import argparse
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import EARMARK, EXAMPLES, missed, report, run


def speed(args: argparse.Namespace, embed: list[object], scratch: Path) -> None:
    peer = shlex.split(args.peer)
    for condition, target in [("clean", 2.2), ("short", 2.0)]:
        audio = args.sets / condition
        commands = {
            "peer": [*peer, "embed", args.peer_folder, audio, scratch / "peer.npz"],
            "--no-vad": [*embed, audio, "--no-vad", "-o", scratch / "--no-vad.npz"],
            "default": [*embed, audio, "-o", scratch / "default.npz"],
            "--no-vad --float32": [*embed, audio, "--no-vad", "--float32", "-o", scratch / "--no-vad --float32.npz"],
        }
        rounds = [[run(*command)[0] for command in commands.values()] for _ in range(args.repeats)]
        seconds = dict(zip(commands, np.median(rounds, axis=0), strict=True))
        for name, least in [("--no-vad", target), ("default", target), ("--no-vad --float32", 1.25)]:
            note = f"{seconds[name]:.2f} s against {seconds['peer']:.2f} s"
            report(f"{condition} {name}: times the peer", seconds["peer"] / seconds[name], least=least, note=note)
        reference = (args.references or scratch) / f"{args.sets.name}-{condition}.npz"
        if not reference.exists():
            run(*peer, "reference", args.peer_folder, audio, reference)
        right = dict(zip(*(np.load(reference)[field] for field in ("ids", "vectors")), strict=True))
        for name in ("--no-vad", "--no-vad --float32"):
            ours = np.load(scratch / f"{name}.npz")
            a, b = ours["vectors"], np.array([right[clip] for clip in ours["ids"]])
            cosines = np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
            report(f"{condition} {name}: lowest cosine", cosines.min(), least=0.999, note=f"mean {cosines.mean():.5f}")


def start_up(model: Path, clean: Path) -> None:
    # Synthetic voices pass the 8-bit ranges, so they also load the 32-bit graph.
    for name, clips in [("real", clean.glob("*/*/*.flac")), ("synthetic", EXAMPLES.glob("*.flac"))]:
        verify = [EARMARK, "verify", "--model", model, *sorted(clips)[:2]]
        report(f"verify, {name} voices: seconds", np.median([run(*verify)[0] for _ in range(5)]), most=1.5)
    report("--help: seconds", np.median([run(EARMARK, "--help")[0] for _ in range(5)]), most=0.25)


def memory(clean: Path, embed: list[object], scratch: Path) -> None:
    clips = sorted(clean.glob("*/*/*.flac"))
    with soundfile.SoundFile(scratch / "long.wav", "w", 16000, 1) as file:
        while file.frames < 4 * 3600 * 16000:
            for clip in clips:
                file.write(soundfile.read(clip, dtype="int16")[0])
    for copy in range(10):  # Links to one file would be embedded only once.
        shutil.copytree(clean.with_name("short"), scratch / "many" / str(copy))
    for name, audio in [("four hours", scratch / "long.wav"), (f"{10 * len(clips)} files", scratch / "many")]:
        seconds, megabytes, _ = run(*embed, audio, "-o", scratch / "out.npz")
        report(f"{name}: peak MB", megabytes, most=1000, note=f"{seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", required=True, help="The command that runs peer.py.")
    parser.add_argument("--peer-folder", type=Path, required=True, help="What `peer.py prepare` wrote.")
    parser.add_argument("--sets", type=Path, required=True, help="A split with clean/ and short/.")
    parser.add_argument("--references", type=Path, help="A folder that keeps the reference vectors between runs.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["speed", "start-up", "memory"])
    args = parser.parse_args()
    model = args.peer_folder / "campplus.pt"
    embed = [EARMARK, "embed", "--model", model]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for options in ([], ["--float32"]):  # Warm the cache of compiled graphs.
            some = [sorted((args.sets / name).glob("*/*/*"))[:80] for name in ("clean", "short")]
            run(*embed, *EXAMPLES.glob("*.flac"), *some[0][:20], *some[1], *options, "-o", scratch / "out.npz")
        if args.only in (None, "speed"):
            speed(args, embed, scratch)
        if args.only in (None, "start-up"):
            start_up(model, args.sets / "clean")
        if args.only in (None, "memory"):
            memory(args.sets / "clean", embed, scratch)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
