"""Name work by what it depends on, so that only the same work is ever resumed or reused."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from earmark.formats.clip import Clip


def fingerprint(*things: object) -> str:
    """`things` must be plain values whose `repr` shows all of them, which that of a large array does not."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]


def stamp(audio: object) -> object:
    """What changes when a recording does, found without reading it."""
    if isinstance(audio, tuple):
        return hashlib.sha256(audio[0].tobytes()).hexdigest(), audio[1]
    if isinstance(audio, Path) and os.access(audio, os.R_OK):
        return audio.resolve(), audio.stat().st_size, audio.stat().st_mtime_ns
    return audio


def clips_fingerprint(clips: Iterable[Clip]) -> str:
    """Of the clips' audio, ids and labels, in order."""
    digest = hashlib.sha256()
    for clip in clips:
        digest.update(fingerprint(clip.id, stamp(clip.audio), clip.part, clip.speaker, clip.session).encode())
    return digest.hexdigest()[:16]
