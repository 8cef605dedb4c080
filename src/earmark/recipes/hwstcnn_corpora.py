"""LibriSpeech and TIMIT as they are distributed, and any other folder of speakers."""

import re
from dataclasses import replace
from pathlib import Path

from earmark.errors import FormatError
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.text import absolute

LIBRISPEECH = re.compile(r"/(?P<speaker>\d+)/(?P<chapter>\d+)/(?P=speaker)-(?P=chapter)-\d+\.\w+$")
# Some copies are in lower case, and some have a converted SA1.WAV.wav beside each SA1.WAV.
TIMIT = re.compile(r"/(?P<part>[^/]*)/DR[1-8]/(?P<speaker>[FM][A-Z]{3}\d)/(?P<sentence>S[AIX]\d+)\.[^/]+$", re.I)
SPLITS = ("train", "dev", "eval")


def read_librispeech(path: Path) -> list[Clip]:
    """The whole corpus, or any of its subsets. A chapter is a session."""
    return _required(_librispeech(find_clips(path)), path, "LibriSpeech", "19/198/19-198-0000.flac")


def read_timit(path: Path) -> list[Clip]:
    """The 462 speakers of TRAIN, or those of TEST if it stands alone. Each has one session."""
    return _required(_timit(find_clips(path)), path, "TIMIT", "TRAIN/DR1/FCJF0/SA1.WAV")


def read_speakers(path: Path, allow_commands: bool = False) -> list[Clip]:
    """Either corpus, known by its files' names; the test data, whose splits are joined; or any labelled INPUT."""
    if splits := [path / "speech" / split for split in SPLITS if (path / "speech" / split).is_dir()]:
        return find_clips(splits, root=path / "speech")
    if all((path / split).is_dir() for split in SPLITS):
        return find_clips([path / split for split in SPLITS], root=path)
    clips = find_clips(path, allow_commands=allow_commands)
    if not path.is_dir() or (path / "wav.scp").exists():  # A list gives its own labels.
        return clips
    return _timit(clips) or (found if len(found := _librispeech(clips)) == len(clips) else clips)


def timit_sentence(clip: Clip) -> str | None:
    """Its name, such as SX127, if the clip is TIMIT's."""
    return match["sentence"].upper() if (match := _match(TIMIT, clip)) else None


def _librispeech(clips: list[Clip]) -> list[Clip]:
    matches = ((clip, _match(LIBRISPEECH, clip)) for clip in clips)
    return [replace(clip, speaker=match["speaker"], session=match["chapter"]) for clip, match in matches if match]


def _timit(clips: list[Clip]) -> list[Clip]:
    matches = [(clip, match) for clip in clips if (match := _match(TIMIT, clip))]
    sentences: dict[tuple[str, str], Clip] = {}
    for clip, match in [pair for pair in matches if pair[1]["part"].upper() == "TRAIN"] or matches:
        speaker = match["speaker"].upper()
        sentences.setdefault((speaker, match["sentence"].upper()), replace(clip, speaker=speaker, session=None))
    return list(sentences.values())


def _match(pattern: re.Pattern[str], clip: Clip) -> re.Match[str] | None:
    return pattern.search(absolute(clip.audio).as_posix()) if isinstance(clip.audio, Path) else None


def _required(clips: list[Clip], path: Path, corpus: str, example: str) -> list[Clip]:
    if not clips:
        raise FormatError(f"{path}: is not {corpus}, since it holds no file like {example}. Check the path.")
    return clips
