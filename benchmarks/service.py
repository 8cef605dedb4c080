"""Time `earmark serve` from a client on the same machine, and watch its memory.

    python -m benchmarks.service throughput|latency|memory|gallery --sets SETS/eval --model MODEL

Exits with 1 if a target is missed. It needs Linux.
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
import soundfile

import earmark
from benchmarks.harness import EARMARK, missed, report, run
from earmark.formats.gallery import writing
from earmark.formats.gallery_records import Entry
from tests.service.serving import as_program

CLIENTS = 8
Call = tuple[str, bytes, dict[str, str]]


def call(route: str, **fields: str | Path | bytes) -> Call:
    """A request, encoded beforehand, since the client shares the service's cores."""
    parts = {
        key: (None, value) if isinstance(value, str) else value.read_bytes() if isinstance(value, Path) else value
        for key, value in fields.items()
    }
    request = httpx.Request("POST", "http://localhost", files=parts)
    return route, request.read(), {"Content-Type": request.headers["content-type"]}


def send(address: str, calls: Iterator[Call]) -> list[float]:
    """The milliseconds of each call, on one connection."""
    connection, times = HTTPConnection(address), []
    for route, body, headers in calls:
        started = time.perf_counter()
        connection.request("POST", route, body, headers)
        response = connection.getresponse()
        answer = response.read()
        times.append(1000 * (time.perf_counter() - started))
        if response.status >= 300 and not (response.status == 422 and (b"speech" in answer or b"not audio" in answer)):
            sys.exit(f"{route} failed: {answer!r}")
    connection.close()
    return times


def crowd(address: str, calls: Sequence[Call]) -> float:
    """The seconds that several clients need for all the calls."""
    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, [address] * CLIENTS, [iter(calls)] * CLIENTS))
    return time.perf_counter() - started


@contextmanager
def service(args: argparse.Namespace) -> Iterator[tuple[int, str]]:
    with (
        (args.scratch / "log").open("w") as log,
        as_program("--gallery", args.scratch / "people.db", "--model", args.model, stderr=log) as (process, url),
    ):
        yield process.pid, url.split("/")[2]


def clips(args: argparse.Namespace, condition: str) -> list[Path]:
    return sorted((args.sets / condition).glob("*/*/*.flac"))


def encoded(samples: np.ndarray, kind: str = "WAV") -> bytes:
    soundfile.write(file := io.BytesIO(), samples, 16000, format=kind)
    return file.getvalue()


def five_seconds(args: argparse.Namespace, count: int) -> list[bytes]:
    long_enough = (samples for samples, _ in map(soundfile.read, clips(args, "clean")[::3]) if len(samples) >= 80000)
    return [encoded(samples[:80000]) for samples in islice(long_enough, count)]


def enrol_everybody(args: argparse.Namespace, address: str) -> None:
    people = {clip.parts[-3]: clip for clip in clips(args, "clean")}
    crowd(address, [call("/enroll", name=name, audio=clip) for name, clip in people.items()])


def megabytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def throughput(args: argparse.Namespace) -> None:
    model = earmark.load(args.model)
    with service(args) as (pid, address):
        for condition in "clean", "short":
            files = clips(args, condition)
            calls, rounds = [call("/embed", audio=file) for file in files], []
            crowd(address, calls[::3])
            model.embed_files(files[::6], root=args.sets)
            for _ in range(args.repeats):
                command = run(EARMARK, "embed", args.sets / condition, "-m", args.model, "-o", args.scratch / "x.npz")
                started = time.perf_counter()
                model.embed_files(args.sets / condition)
                rounds.append((command[0], time.perf_counter() - started, crowd(address, calls)))
            command, warm, served = np.median(rounds, axis=0)
            note = f"{served:.2f} s ({len(files) / served:.0f} a second) against {command:.2f} s"
            report(f"{condition}: % of `earmark embed`", 100 * command / served, least=80, note=note)
            report(f"{condition}: % of it without its start-up", 100 * warm / served, note=f"against {warm:.2f} s")
        report("MB at the end", megabytes(pid))


def spread(name: str, times: Sequence[float], most: float = np.inf) -> None:
    note = f"95% under {np.percentile(times, 95):.0f}, slowest {max(times):.0f}, of {len(times)}"
    report(f"{name}: median ms", np.median(times), most=most, note=note)


def latency(args: argparse.Namespace) -> None:
    short = five_seconds(args, 60)
    talks = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in sorted(args.sets.glob("talks/*.flac"))])
    half_hour = call("/diarize", audio=encoded(np.resize(talks, 1800 * 16000)))
    with service(args) as (_, address):
        enrol_everybody(args, address)
        queries = [call("/identify", audio=clip) for clip in short]
        spread("identify 5 s", send(address, iter(queries)), most=60)
        pairs = [call("/verify", a=a, b=b) for a, b in zip(short[::2], short[1::2], strict=True)]
        spread("verify 5 s and 5 s", send(address, iter(pairs)))
        spread("enrol 5 s", send(address, (call("/enroll", name="New", audio=clip) for clip in short[:20])))
        minutes = [call("/diarize", audio=encoded(talks[k * 960000 :][:960000])) for k in range(7)]
        spread("diarize a minute", send(address, iter(minutes)))
        with ThreadPoolExecutor(1) as pool:
            long = pool.submit(send, address, iter([half_hour]))
            times = []
            for query in cycle(queries):
                if long.done():
                    break
                times += send(address, iter([query]))
                time.sleep(0.1)
        report("diarize half an hour: seconds", long.result()[0] / 1000)
        spread("identify 5 s meanwhile", times, most=150)


def memory(args: argparse.Namespace) -> None:
    """Every route, with clips of many lengths and some bad files."""
    short, clean, calls = clips(args, "short"), clips(args, "clean"), []
    for place, clip in enumerate(short[:200]):
        calls += [call("/identify", audio=clip), call("/embed", audio=clip if place % 4 else clean[place])]
        calls += [call("/verify", a=clip, b=short[-place]) if place % 2 else call("/embed", audio=b"no sound")]
        if place % 4 == 0:
            calls += [call("/diarize", audio=clean[place]), call("/enroll", name=clip.parts[-3], audio=clip)]
    with service(args) as (pid, address):
        sizes = []
        for thousand in range(10):
            crowd(address, list(islice(cycle(calls), 1000 * thousand, 1000 * thousand + 1000)))
            sizes.append(megabytes(pid))
        files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    note = f"after each thousand: {', '.join(f'{size:.0f}' for size in sizes)} MB"
    report("% growth from 2,000 to 10,000 requests", 100 * (sizes[-1] / sizes[1] - 1), most=5, note=note)
    report("open files at the end", files, most=50)


def gallery(args: argparse.Namespace) -> None:
    """100,000 people of random voiceprints."""
    model, rng, short = earmark.load(args.model), np.random.default_rng(0), five_seconds(args, 20)
    like = model.embed(io.BytesIO(short[0]))
    vectors = rng.standard_normal((100_000, like.vector.size), np.float32) * like.vector.std()
    made = (replace(like, vector=vector, clip_hash=rng.bytes(16).hex()) for vector in vectors)
    with writing(args.scratch / "people.db", create=True) as tables:
        tables.add([Entry(f"Person {row}", f"{row}.wav", each) for row, each in enumerate(made)], model.source)
    with service(args) as (_, address):
        queries = [call("/identify", audio=clip) for clip in short]
        spread("identify", send(address, iter(queries)))
        writes = [call("/enroll", name=f"New {place}", audio=clip) for place, clip in enumerate(short)]
        times = send(address, (each for pair in zip(writes, queries, strict=True) for each in pair))
        spread("enrol", times[::2])
        spread("identify after an enrolment", times[1::2], most=150)
        spread("forget", send(address, (call("/people/forget", name=f"New {place}") for place in range(3))))


def main() -> None:
    parts = {part.__name__: part for part in (throughput, latency, memory, gallery)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sets", type=Path, required=True, help="A split with clean/, short/ and talks/.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.scratch = Path(folder)
        parts[args.part](args)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
