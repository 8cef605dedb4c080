"""Time and memory of reading, writing and evaluating long lists.

    python benchmarks/lists.py SCRATCH [TRIALS]

Makes a key and scores with VoxCeleb-style ids in the folder SCRATCH (1.5 GB for ten million trials).
Each step runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

from earmark.formats.embeddings import read_embeddings, write_embeddings
from earmark.formats.scores import read_scores, write_scores
from earmark.formats.trials import Trials, read_trials, write_trials
from earmark.formats.voiceprint import Voiceprints
from earmark.report.page import write_report
from earmark.tasks.evaluate import evaluate

SPEAKERS, CLIPS = 1250, 120  # About VoxCeleb1.


def make(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    clips = SPEAKERS * CLIPS
    ids = [f"id{10000 + i // CLIPS}/{i // 8 * 2654435761 % 16**11:011x}/{i % 8:05}.wav" for i in range(clips)]
    others = rng.choice(clips * clips, count - count // 20, replace=False)
    own = rng.choice(clips * CLIPS, count // 20, replace=False)
    own = own // CLIPS * clips + own // CLIPS**2 * CLIPS + own % CLIPS
    enrol, test = np.divmod(rng.permutation(np.union1d(own, others)), clips)
    key = Trials(ids, ids, enrol, test, enrol // CLIPS == test // CLIPS)
    scores = rng.normal(np.where(key.labels, 8, -8), 4).astype(np.float32)
    order = rng.permutation(len(key))
    write_trials(folder / "key", key)
    write_scores(folder / "scores", key.take(order), scores[order])  # Shuffled, which is the harder join.
    vectors = rng.normal(size=(164_000, 200))
    write_embeddings(folder / "x.ark", Voiceprints.from_vectors((f"utt{i}" for i in range(len(vectors))), vectors))


def run(step: str, folder: Path) -> None:
    loaded = read_scores(folder / "scores") if step == "write scores" else None
    start = time.perf_counter()
    match step:
        case "read key":
            read_trials(folder / "key")
        case "write scores":
            write_scores(folder / "copy", loaded.trials, loaded.values)
        case "evaluate without intervals":
            evaluate(folder / "key", folder / "scores", intervals=False)
        case "evaluate with a report":
            write_report(folder / "report.html", evaluate(folder / "key", folder / "scores"))
        case _:
            read_embeddings(folder / f"x.{step.split()[1]}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{step:28}{time.perf_counter() - start:7.2f} s{peak:7.0f} MB", flush=True)


def apart(function, *arguments) -> None:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(1)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    count = int(sys.argv[2]) if sys.argv[2:] else 1_000_000
    folder = Path(sys.argv[1], str(count))
    if not (folder / "x.ark").exists():
        apart(make, folder, count)
    for step in (
        "read key",
        "write scores",
        "evaluate without intervals",
        "evaluate with a report",
        "read ark",
        "read scp",
    ):
        apart(run, step, folder)
