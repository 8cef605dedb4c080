"""Work on many clips: in threads, in parts for a cluster's workers, and in shards from which a stopped job resumes."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from earmark.errors import AudioError, FormatError
from earmark.formats.clip import Clip, Command
from earmark.formats.embeddings import read_embeddings, write_embeddings
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.tasks.fingerprints import fingerprint, stamp
from earmark.tasks.workers import chosen_workers, spreading, threads

# The bytes of the files stand for the work, since they are known without opening any.
SHARD_BYTES = 1 << 27  # Two hours of FLAC.
PART_BYTES = 1 << 22, 1 << 26  # The least and the most in a worker's job. A small one leaves its last tape half empty.
PARTS = 1000  # Enough to keep a large cluster evenly busy.
LEAST_BYTES = 1 << 15  # Of a clip, and of one second of it.
UNKNOWN_BYTES = 1 << 20

Progress = Callable[[int, int], None]  # Takes how many are done, and of how many.
Item = TypeVar("Item")
Result = TypeVar("Result")
Made = Voiceprint | AudioError


def counting_on(progress: Progress | None, before: int, total: int) -> Progress:
    """Report a part's progress as that of a whole job, of which `before` were done earlier."""

    def report(done: int, _: int) -> None:
        if progress:
            progress(before + done, total)

    return report


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int | None, progress: Progress | None = None
) -> Iterator[Result]:
    """Like `map`, on this machine's cores."""
    with threads(workers := chosen_workers(workers)) as spread:
        for done, result in enumerate(spread(work, items, 2 * workers), 1):
            if progress:
                progress(done, len(items))
            yield result


def over_clips(
    work: Callable[..., Iterable[Result]], clips: Sequence[Clip], cluster: str | None, progress: Progress | None
) -> Iterator[Result]:
    """Yield what `work(clips, progress=...)` gives, a result for each clip. On a cluster it is called on parts."""
    if cluster is None or not clips:
        yield from work(clips, progress=progress)
        return
    with spreading(1, cluster) as spread:
        done = 0
        for results in spread(partial(_listed, work), (list(map(portable, part)) for part in parts(clips)), 0):
            done += len(results)
            if progress:
                progress(done, len(clips))
            yield from results


def parts(clips: Sequence[Clip], size: int | None = None) -> list[Sequence[Clip]]:
    """Runs of clips that hold about `size` bytes each, by default as suits one worker."""
    weights = list(map(_weight, clips))
    size = size or min(max(sum(weights) // PARTS, PART_BYTES[0]), PART_BYTES[1])
    runs, first, total = [], 0, 0
    for end, weight in enumerate(weights, 1):
        total += weight
        if total >= size or end == len(clips):
            runs.append(clips[first:end])
            first, total = end, 0
    return runs


def in_shards(
    embed: Callable[..., Iterable[Made]],
    clips: Sequence[Clip],
    cluster: str | None,
    progress: Progress | None,
    folder: Path | None,
    how: object,
) -> list[Made]:
    """Like `over_clips`, but keep the voiceprints in `folder` as they come, and make none that is already there.

    A voiceprint is found by its audio and by `how` it was made, so the clips and the cluster may change between runs.
    A job of a single shard does not start a folder.
    """
    if folder is None or not (folder.exists() or parts(clips, SHARD_BYTES)[1:]):
        return list(over_clips(embed, clips, cluster, progress))
    keys = [fingerprint(how, stamp(clip.audio), clip.part) for clip in clips]
    known: dict[str, Made] = dict(_stored(folder, set(keys)))
    missing = {key: clip for key, clip in zip(keys, clips, strict=True) if key not in known}
    waiting, shards = iter(missing), parts(list(missing.values()), SHARD_BYTES)
    total = len(known) + len(missing)
    # One stream, so that no worker waits for a shard.
    remote = over_clips(embed, list(missing.values()), cluster, counting_on(progress, len(known), total))
    for shard in shards:
        report = counting_on(progress, len(known), total)
        results = embed(shard, progress=report) if cluster is None else islice(remote, len(shard))
        made = dict(zip(islice(waiting, len(shard)), results, strict=True))
        known |= made
        # A failure is not kept: its cause may be gone by the next run.
        if good := {key: each for key, each in made.items() if isinstance(each, Voiceprint)}:
            write_embeddings(folder / f"{fingerprint(list(good))}.npz", Voiceprints.stack(good, good.values()))
    return [known[key] for key in keys]


def _stored(folder: Path, wanted: set[str]) -> Iterator[tuple[str, Voiceprint]]:
    for path in sorted(folder.glob("*.npz")):
        with suppress(FormatError):  # What a damaged shard held is made again.
            shard = read_embeddings(path)
            yield from ((key, shard[row]) for row, key in enumerate(shard.ids) if key in wanted)


def _listed(work: Callable[..., Iterable[Result]], clips: Sequence[Clip]) -> list[Result]:
    return list(work(clips, progress=None))


def portable(clip: Clip) -> Clip:
    """A worker has a working folder of its own."""
    if isinstance(clip.audio, Command):
        return replace(clip, audio=Command(f"cd {shlex.quote(str(Path.cwd()))} && {clip.audio.line}"))
    return replace(clip, audio=Path(clip.audio).absolute()) if isinstance(clip.audio, str | Path) else clip


def _weight(clip: Clip) -> int:
    size = UNKNOWN_BYTES
    if isinstance(clip.audio, Path):
        with suppress(OSError, ValueError):
            size = clip.audio.stat().st_size
    if clip.part.end:
        size = min(size, int((clip.part.end - clip.part.start) * LEAST_BYTES))
    return max(size, LEAST_BYTES)
