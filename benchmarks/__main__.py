"""Time each feature through each interface, beside the peer where there is one, and print a table.

    python -m benchmarks [GROUP...] --sets SETS/eval --data DATA --peer 'PEER_PYTHON peer.py' --peer-folder PEER

A command is a whole process, and so is the peer. Python and the service are warm, and eight clients share a batch.
Set EARMARK_FACE_MODEL to keep dlib's weights from being downloaded. It needs Linux.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import earmark
from benchmarks.cases import GROUPS, Case, command
from benchmarks.harness import EXAMPLES, run
from benchmarks.inputs import Inputs, files
from benchmarks.service import call, crowd
from tests.service.serving import as_program

QUICK_SECONDS = 1.5  # What is quicker than this is noisy, so the better of two runs counts.


def afresh(work: Callable[[], object]) -> tuple[float, object]:
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    started = time.perf_counter()
    result = work()
    return getattr(result, "seconds", time.perf_counter() - started), result


def best(work: Callable[[], object]) -> tuple[float, object]:
    first = afresh(work)
    return first if first[0] > QUICK_SECONDS else min(first, afresh(work), key=lambda timed: timed[0])


def row(case: Case, address: str, peers: dict[str, list[object]]) -> list[str]:
    seconds, cost = best(partial(run, *case.command))
    cells = [case.name, f"{seconds:.2f}", f"{cost.megabytes:.0f}"]
    for work in case.python, case.service and partial(crowd, address, case.service):
        cells.append(f"{best(work)[0]:.2f}" if work else "")
    if case.peer and case.peer[0] in peers:
        theirs = best(partial(run, *peers[case.peer[0]], case.peer[1], "out/peer"))[0]
        return [*cells, f"{theirs:.2f}", f"{theirs / seconds:.1f}"]
    return [*cells, "", ""]


def warm_up(inputs: Inputs, address: str) -> None:
    """Compile every graph, and load it in this process and in the service."""
    clips = [*EXAMPLES.glob("*.flac"), *files(inputs.people())[:20], *files(inputs.people(seconds=1))]
    for some in clips, files(inputs.people(2)) + files(inputs.people(2, seconds=1)):
        inputs.model.embed_files(some)
    crowd(address, [call("/embed", audio=clip) for clip in clips])
    run(*command("embed -m builtin -o warm.npz", EXAMPLES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    place = {"type": lambda text: Path(text).resolve()}
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"Of {', '.join(GROUPS)}. By default all.")
    parser.add_argument("--sets", **place, required=True, help="A split with clean/ and talks/.")
    parser.add_argument("--data", **place, required=True, help="The test data.")
    parser.add_argument("--peer", help="The command that runs peer.py with sherpa-onnx, with absolute paths.")
    parser.add_argument("--peer-folder", **place, required=True, help="What `peer.py prepare` wrote.")
    parser.add_argument("--senko", help="The command that runs peer.py with Senko. Run it once before.")
    parser.add_argument("--match", default="", help="Only the cases whose names hold this pattern.")
    parser.add_argument("--work", **place, help="A folder that keeps the inputs between runs.")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    peers = {"embed": [*shlex.split(args.peer), "embed", args.peer_folder]} if args.peer else {}
    peers |= {"diarize": [*shlex.split(args.senko), "diarize"]} if args.senko else {}
    os.environ["EARMARK_MODEL"] = str(args.peer_folder / "campplus.pt")
    warnings.simplefilter("ignore", earmark.EarmarkWarning)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(args.work or scratch):
        inputs = Inputs(args.sets, earmark.load())
        shutil.copy(inputs.gallery(), "people.db")
        with Path("service.log").open("w") as log, as_program("--gallery", "people.db", stderr=log) as (_, url):
            warm_up(inputs, address := url.split("/")[2])
            print("| Seconds | Command | Its peak MB | Python | Service | Peer | Times the peer |")
            print("| --- " * 7 + "|")
            for case in (case for name in args.groups or GROUPS for case in GROUPS[name](inputs, args.data)):
                if re.search(args.match, case.name):
                    print(f"| {' | '.join(row(case, address, peers))} |", flush=True)


if __name__ == "__main__":
    main()
