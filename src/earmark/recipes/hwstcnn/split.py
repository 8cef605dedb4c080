"""Which clips of each speaker are learned from, and which are tests. No clip is on both sides."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.formats.clip import Clip
from earmark.recipes.corpora import timit_sentence

TRAINING_CLIPS, TEST_CLIPS = 7, 3  # As in the slides.


@dataclass(frozen=True)
class Share:
    """One speaker's clips."""

    train: Sequence[Clip]
    seen: Sequence[Clip]  # Tests from sessions that `train` has too.
    unseen: Sequence[Clip]  # Tests from a session that it lacks.
    spare: Sequence[Clip]  # Up to one more of either kind, to fit the probabilities on.


def share_out(clips: Sequence[Clip]) -> Share:
    """Keep the smallest session that can fill a test apart, and draw the rest at random, by the speaker's name."""
    if all(map(timit_sentence, clips)):  # Everybody reads the same two SA sentences, so they are neither side's.
        sx, si, sa = ([c for c in clips if str(timit_sentence(c)).startswith(kind)] for kind in ("SX", "SI", "SA"))
        return Share(sx, si, [], sa[:1])
    rng = np.random.default_rng(zlib.crc32(str(clips[0].speaker).encode(errors="replace")))
    shuffled, sessions = [clips[number] for number in rng.permutation(len(clips))], defaultdict(list)
    for clip in shuffled:
        sessions[clip.session].append(clip)
    affordable = [own for own in sessions.values() if TEST_CLIPS <= len(own) <= len(clips) - 2 * TEST_CLIPS]
    apart = min(affordable, key=len, default=[])
    firsts = [own[0] for own in sessions.values() if own is not apart][:TRAINING_CLIPS]
    heard = {clip.session for clip in firsts}
    rest = [clip for clip in shuffled if clip.session in heard and clip not in firsts]
    last = TEST_CLIPS + TRAINING_CLIPS - len(firsts)
    spare = rest[last:][:1] + apart[TEST_CLIPS:][:1]
    return Share(firsts + rest[TEST_CLIPS:last], rest[:TEST_CLIPS], apart[:TEST_CLIPS], spare)


def even_shares(lengths: Sequence[int], total: int) -> list[int]:
    """How much to take of each length: `total` in all if there is as much, in parts as equal as they can be."""
    counts = [0] * len(lengths)
    for place, number in enumerate(np.argsort(lengths)):
        counts[number] = min(lengths[number], total // (len(lengths) - place))
        total -= counts[number]
    return counts
